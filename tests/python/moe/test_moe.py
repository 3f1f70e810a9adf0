"""The layer from Python. The C++ tests cover its arithmetic, on modelled levels too."""

import copy
import gc
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

import tilewright as tw
from support.core import LEVELS, core_options
from support.vectors import cases
from tilewright import _core
from tilewright.bench.moe import formula, peers, suite
from tilewright.bench.moe.workloads import WORKLOADS, Workload

SMALL = Workload(9, 70, 40, 6, 2)
OPTIONS = ("top_k", "scoring", "activation", "n_group", "topk_group", "norm_topk_prob")
OPTIONS += ("routed_scaling_factor", "residual")


def as_torch(array):
    if array.dtype == "bfloat16":
        return torch.from_numpy(array.astype(np.float32)).bfloat16()
    return torch.from_numpy(array)


def as_f64(array):
    return array.double().numpy() if isinstance(array, torch.Tensor) else array.astype(np.float64)


def make(workload=SMALL, **changes):
    return tw.MoE(**workload.weights() | workload.options() | changes)


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("kind", [np.asarray, as_torch])
@pytest.mark.parametrize("case", cases("moe", "moe"))
def test_vectors(case, kind, level):
    arrays = case.load()
    x, expected = kind(arrays.pop("x")), arrays.pop("y")
    ids, weights = arrays.pop("topk_ids", None), arrays.pop("topk_weights", None)
    options = {name: case.params[name] for name in OPTIONS if name in case.params}
    with core_options(max_isa=level):
        layer = tw.MoE(**{name: kind(array) for name, array in arrays.items()}, **options)
    y = layer(x)
    assert (type(y), y.dtype) == (type(x), x.dtype)
    errors, squares = ((as_f64(y) - expected) ** 2).sum(1), (expected**2).sum(1)
    assert np.sqrt(errors / (squares + 1e-12)).max() <= case.params["tol_token"]
    assert np.sqrt(errors.sum() / (squares.sum() + 1e-12)) <= case.params["tol_global"]
    if ids is not None:
        got_ids, got_weights = map(np.asarray, layer.route(x))
        order = got_ids.argsort(1)
        np.testing.assert_array_equal(np.take_along_axis(got_ids, order, 1), ids)
        np.testing.assert_allclose(np.take_along_axis(got_weights, order, 1), weights, rtol=1e-4)


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(
    ("dtype", "limit"), [("int8", 2e-3), ("bfloat16", 1e-2), ("float32", 1e-5)]
)
def test_formula(dtype, limit, level):
    workload = replace(SMALL, dtype=dtype, lab=dtype == "int8")
    with core_options(max_isa=level):
        layer = make(workload)
    x = workload.batch(0)
    assert formula.error(workload, workload.weights(), x, layer(x)) <= limit


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_route_then_experts_is_the_layer_for_either_kind(dtype):
    layer, x = make(), SMALL.batch(0).astype(dtype)
    y = layer(x)
    for rows in (x, as_torch(x)):
        ids, weights = layer.route(rows)
        assert (type(ids), tuple(ids.shape)) == (type(rows), (9, 2))
        np.testing.assert_array_equal(as_f64(layer.experts(rows, ids, weights)), as_f64(y))
        assert tuple(layer(rows[:0]).shape) == (0, 70)


def test_a_token_is_the_same_alone_strided_and_on_any_threads():
    workload = WORKLOADS["S3"]
    layer, x = make(workload), torch.from_numpy(workload.batch(0))
    y = layer(x)
    assert torch.equal(layer(x[5:6]), y[5:6])
    assert torch.equal(layer(x[::3]), y[::3])

    def with_threads(count):
        torch.set_num_threads(count)
        return layer(x)

    before = torch.get_num_threads()
    with ThreadPoolExecutor(3) as pool:
        assert all(torch.equal(other, y) for other in pool.map(with_threads, (1, 3, before)))
    torch.set_num_threads(before)


def test_the_layer_neither_changes_nor_keeps_the_originals():
    weights = WORKLOADS["S1"].weights()
    layer, x = make(WORKLOADS["S1"], **weights), WORKLOADS["S1"].batch(0)
    y = layer(x)
    for name, array in WORKLOADS["S1"].weights().items():
        np.testing.assert_array_equal(weights[name], array)
        weights[name].fill(0)
    np.testing.assert_array_equal(layer(x), y)
    assert layer.nbytes <= 1.1 * sum(array.nbytes for array in weights.values())


@pytest.mark.parametrize("kind", [np.asarray, as_torch])
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_unpack_gives_float_weights_back(dtype, kind):
    workload = replace(SMALL, dtype=dtype)
    originals = [workload.weights()[name] for name in ("w_gate", "w_up", "w_down")]
    gate, up, down = targets = [kind(np.zeros_like(array)) for array in originals]
    with pytest.raises(ValueError, match="w_down must have shape"):
        make(workload).unpack(gate, up, up)
    with pytest.raises(ValueError, match="unpack needs float weights"):
        make().unpack(gate, up, down)
    assert not any(target.any() for target in targets)
    make(workload).unpack(gate, up, down)
    for target, original in zip(targets, originals, strict=True):
        np.testing.assert_array_equal(as_f64(target), as_f64(original))


def test_copies_share_the_weights_and_are_not_saved():
    layer, x = make(), SMALL.batch(0)
    y, twin = layer(x), copy.deepcopy(layer)
    with pytest.raises(TypeError, match="save the originals"):
        pickle.dumps(layer)
    del layer
    gc.collect()
    np.testing.assert_array_equal(twin(x), y)


@pytest.mark.parametrize("compiled", [False, True])
def test_only_the_backward_raises(compiled):
    layers = make(), make(top_k=3)

    def call(layer, x):
        return layer(x) + layer.experts(x, *layer.route(x))

    if compiled:
        call = torch.compile(call, fullgraph=True, backend="aot_eager")
    x = torch.from_numpy(SMALL.batch(0)).requires_grad_()
    for layer in layers:
        y = call(layer, x)
        assert torch.equal(y, 2 * layer(x.detach()))
        with pytest.raises(RuntimeError, match="no backward"):
            y.sum().backward()


def test_many_blocks_share_one_compiled_graph():
    class Block(torch.nn.Module):
        def __init__(self, factor):
            super().__init__()
            self.moe = make(routed_scaling_factor=factor)

        def forward(self, x):
            return x + self.moe(x)

    x = torch.from_numpy(SMALL.batch(0))
    for block in map(Block, range(12)):  # more than torch allows recompilations
        assert torch.equal(torch.compile(block, fullgraph=True, backend="aot_eager")(x), block(x))
    quantize = torch.compile(tw.quantize_int8, fullgraph=True, backend="aot_eager")
    assert all(map(torch.equal, quantize(x), tw.quantize_int8(x)))


def test_choices_may_be_lists():
    layer, x = make(), SMALL.batch(0)
    ids, weights = layer.route(x)
    np.testing.assert_array_equal(layer.experts(x, ids.tolist(), weights.tolist()), layer(x))


@pytest.mark.parametrize("kind", [np.asarray, as_torch])
@pytest.mark.parametrize("shape", [(5, 33), (3, 70, 17), (0, 4)])
def test_quantize_int8(shape, kind):
    w = np.random.default_rng(0).standard_normal(shape, np.float32)
    q, scales = map(np.asarray, tw.quantize_int8(kind(w)))
    np.testing.assert_array_equal(scales, np.abs(w).max(-1) / np.float32(127), strict=True)
    np.testing.assert_array_equal(q, np.rint(w / scales[..., None]).astype(np.int8), strict=True)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"top_k": 7}, ValueError, "top_k"),
        ({"top_k": 2.0}, TypeError, "top_k"),
        ({"n_group": 4}, ValueError, "n_group"),
        ({"scoring": "max"}, ValueError, "scoring must be one of softmax, sigmoid"),
        ({"activation": "relu"}, ValueError, "activation"),
        ({"w_up": None}, TypeError, "w_up"),
        ({"w_gate": np.zeros((6, 40, 70), np.float16)}, TypeError, "w_gate must be int8"),
        ({"w_down": np.zeros((6, 40, 70), np.int8)}, ValueError, "w_down"),
        ({"s_up": None}, ValueError, "s_up"),
    ],
)
def test_bad_layers(changes, error, message):
    with pytest.raises(error, match=message):
        make(**changes)


def test_bad_calls():
    layer, x = make(), SMALL.batch(0)
    ids, weights = layer.route(x)
    for call, error, message in [
        (lambda: layer(x[0]), ValueError, "x must have shape"),
        (lambda: layer(x[:, :5]), ValueError, "D = 70"),
        (lambda: layer(x.astype(np.float64)), TypeError, "x must be float32"),
        (lambda: layer(np.zeros(2, [("x", "f4", 70), ("b", "u1")])["x"]), ValueError, "aligned"),
        (lambda: layer(x.tolist()), TypeError, "x must be a NumPy array"),
        (lambda: layer.experts(x, ids - 9, weights), ValueError, "must not be negative"),
        (lambda: layer.experts(x, ids, weights[:, :1]), ValueError, "weights must have shape"),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.parametrize("lab", [True, False])
def test_the_benchmarks_peers_compute_the_same_layer(lab):
    workload = replace(SMALL, lab=lab)
    weights, x = workload.weights(), workload.batch(0)
    assert formula.error(workload, weights, x, suite.plain_loop(workload, weights, x)) < 2e-3
    if _core.describe()["isa"] in ("avx512-vnni", "avx512-bf16", "amx"):
        assert list(peers.INTEGER_FORMS) == ["_int_mm", "oneDNN int8"]
    # The float forms skip the quantisation of activations, which is worth a few per cent.
    for forms, limit in ((peers.INTEGER_FORMS, 2e-3), (peers.FLOAT_FORMS, 5e-2)):
        for form in forms.values():
            y = peers.grouped(workload, weights, form)(torch.from_numpy(x))
            assert formula.error(workload, weights, x, y.numpy()) < limit


def test_the_skewed_workload_gives_one_expert_half_the_tokens():
    workload = replace(WORKLOADS["S4 skewed"], hidden=1)
    assert 0.45 < (make(workload).route(workload.batch(0))[0] == 0).any(1).mean() < 0.55
