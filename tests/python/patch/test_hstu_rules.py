"""Meta's two layers give the same results when patched, and get back the calls we cannot serve."""

import copy
from unittest import mock

import pytest
import torch
from torch import nn

import tilewright as tw
from support.meta_modules import (
    BucketedBias,
    SequentialTransductionUnitJagged,
    STULayer,
    offsets_of,
)
from support.vectors import cases, relative_error

SIZES = 12, 2, 7, 5
LENGTHS, TARGETS, N = torch.tensor([6, 0, 9]), torch.tensor([2, 0, 3]), 9
OFFSETS = offsets_of(LENGTHS)
CAUSAL = torch.ones(N, N).tril()


def unit(bias=BucketedBias, **settings):
    torch.manual_seed(0)
    return SequentialTransductionUnitJagged(*SIZES, bias(N), **settings)


def unit_call(**changes):
    times = torch.randint(5000, (3, N)).cumsum(1)
    batch = {"x_offsets": OFFSETS, "all_timestamps": times, "invalid_attn_mask": CAUSAL}
    return {"x": torch.randn(15, 12)} | batch | changes


def stu_call(**changes):
    batch = {"x_lengths": LENGTHS, "x_offsets": OFFSETS, "max_seq_len": N, "num_targets": TARGETS}
    return {"x": torch.randn(15, 12)} | batch | changes


def original(module, name="forward"):
    """Stands in for the class's own method, to see whether and how it is called."""
    return mock.patch.object(type(module), name, autospec=True)


def assert_same_when_patched(module, call):
    def results(module):
        x = call["x"].clone().requires_grad_()
        out = module(**call | {"x": x})
        y, state = out if isinstance(out, tuple) else (out, ())
        y.square().sum().backward()
        return [y, *state, x.grad, *(p.grad for p in module.parameters() if p.grad is not None)]

    expected = results(copy.deepcopy(module))
    tw.patch(module)
    with original(module) as forward:
        got = results(module)
    forward.assert_not_called()
    assert max(relative_error(*pair) for pair in zip(got, expected, strict=True)) < 1e-4


@pytest.mark.parametrize(
    "config", [{}, {"use_group_norm": True, "max_attn_len": 2, "contextual_seq_len": 2}], ids=str
)
def test_stu_layer(config):
    torch.manual_seed(0)
    assert_same_when_patched(STULayer(*SIZES, **config).eval(), stu_call())


def test_stu_layer_caches_in_metas_attributes():
    torch.manual_seed(0)
    layer, call = STULayer(*SIZES).eval(), stu_call(x_offsets=offsets_of([6, 9]))
    call["num_targets"] = targets = torch.tensor([2, 2])
    last = [4, 5, 13, 14]
    expected = layer(**call)[last]
    tw.patch(layer)
    layer(**call, kv_caching_lengths=torch.tensor([4, 7]))
    assert (layer.k_cache.shape, layer.max_kv_caching_len) == ((11, 10), 7)
    got = layer.cached_forward(delta_x=call["x"][last], num_targets=targets)
    assert relative_error(got, expected) < 1e-4


@pytest.mark.parametrize("name", ["forward", "cached_forward"])
@pytest.mark.parametrize("to", [torch.float64, "meta"], ids=str)
def test_stu_layer_hands_back_other_types_and_devices(name, to):
    layer = STULayer(*SIZES)
    tw.patch(layer)
    arguments = (LENGTHS, OFFSETS, N, TARGETS) if name == "forward" else (TARGETS,)
    with original(layer, name) as method:
        assert getattr(layer, name)(torch.ones(15, 12).to(to), *arguments) is method.return_value


@pytest.mark.parametrize(
    ("settings", "changes"),
    [
        ({}, {}),
        ({"concat_ua": True, "eps": 0.1, "normalization": "hstu_rel_bias"}, {}),
        ({"linear_activation": "none", "bias": lambda n: BucketedBias(n, 20)}, {}),
        ({}, {"all_timestamps": None, "invalid_attn_mask": CAUSAL.bool()}),
    ],
)
def test_research_unit(settings, changes):
    assert_same_when_patched(unit(**settings), unit_call(**changes))


@pytest.mark.parametrize("case", cases("hstu", "research_layer"))
def test_research_unit_conforms(case):
    given = {name: torch.from_numpy(array) for name, array in case.load().items()}
    params, n = case.params, case.params["max_seq_len"]
    sizes = [params[name] for name in ("embedding_dim", "num_heads", "hidden_dim", "attention_dim")]
    bias = BucketedBias(n, params.get("num_buckets", 128))
    module = SequentialTransductionUnitJagged(*sizes, bias, concat_ua=params.get("concat_ua"))
    parameters = {"uvqk": module._uvqk, "o_weight": module._o.weight, "o_bias": module._o.bias}
    parameters |= {"ts_w": bias._ts_w, "pos_w": bias._pos_w}
    for name in parameters.keys() & given.keys():
        parameters[name].data = given[name]
    assert tw.patch(module).replaced == [""]

    x = given["x"].requires_grad_()
    out, _ = module(x, given["seq_offsets"], given.get("timestamps"), torch.ones(n, n).tril())
    out.backward(given["dout"])

    got = {"out": out, "dx": x.grad} | {f"d_{name}": p.grad for name, p in parameters.items()}
    for name, expected in given.items():
        if expected.dtype == torch.float64:
            assert relative_error(got[name], expected) <= 1e-4, name


def test_research_unit_keeps_its_dropout_and_its_submodules_hooks():
    module, call = unit(dropout_ratio=1.0), unit_call()
    inputs = []
    module._o.register_forward_pre_hook(lambda _, arguments: inputs.extend(arguments))
    tw.patch(module)
    module(**call)
    module.eval()(**call)
    assert [bool(x.any()) for x in inputs] == [False, True]


@pytest.mark.parametrize(
    "changes",
    [
        {"invalid_attn_mask": torch.ones(N, N)},
        {"invalid_attn_mask": CAUSAL.triu(-3)},
        {"invalid_attn_mask": CAUSAL.expand(3, N, N)},
        {"invalid_attn_mask": torch.ones(N + 1, N + 1).tril()},
        {"x": torch.ones(15, 12).double()},
        {"delta_x_offsets": (OFFSETS, LENGTHS)},
        {"cache": (None,) * 4},
        {"return_cache_states": True},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_research_unit_hands_back(changes):
    module, call = unit(), unit_call(**changes)
    tw.patch(module)
    with original(module) as forward:
        assert module(**call) is forward.return_value
    defaults = {"delta_x_offsets": None, "cache": None, "return_cache_states": False}
    expected = [module, *(dict.fromkeys(unit_call()) | defaults | call).values()]
    assert all(a is b for a, b in zip(forward.call_args.args, expected, strict=True))


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"normalization": "softmax_rel_bias"}, "softmax_rel_bias"),
        ({"linear_activation": "relu"}, "relu"),
        ({"bias": lambda n: None}, "its bias is NoneType"),
        ({"bias": nn.Identity}, "its bias is Identity"),
        ({"bias": lambda n: BucketedBias(n, 128, lambda t: t.abs().log1p().long())}, "buckets"),
    ],
)
def test_research_unit_is_skipped(settings, reason):
    report = tw.patch(nn.ModuleDict({"usual": unit(), "odd": unit(**settings)}))
    assert report.replaced == ["usual"]
    assert reason in report.skipped["odd"]
