import runpy
from dataclasses import make_dataclass
from pathlib import Path

import numpy as np
import pytest
import torch

from support import meta_modules
from support.layer_vectors import TOLERANCE, layer_call
from support.meta_modules import offsets_of, sequences
from support.vectors import cases, relative_error
from tilewright.nn import STULayer

SIZES = {"embedding_dim": 12, "num_heads": 2, "hidden_dim": 7, "attention_dim": 5}
LENGTHS, TARGETS = torch.tensor([9, 4, 60]), torch.tensor([3, 3, 5])
OFFSETS, N = offsets_of(LENGTHS), 64
BATCH = LENGTHS, OFFSETS, N, TARGETS
CONFIGS = [
    {},
    {"use_group_norm": True, "attn_alpha": -0.7},
    {"max_attn_len": 3, "contextual_seq_len": 2},
    {"target_aware": False},
]


def make(**config):
    """Our layer, the reference in f64 with the same parameters, and an input."""
    torch.manual_seed(0)
    reference = meta_modules.STULayer(**SIZES, **config).eval()
    layer = STULayer(**SIZES, **config).eval()
    layer.load_state_dict(reference.state_dict())
    return layer, reference.double(), torch.randn(OFFSETS[-1], 12, requires_grad=True)


def cut(x, start, stop):
    return torch.cat([rows[start:stop] for rows in sequences(x, OFFSETS)])


def prefill(layer, x, n, **caching):
    """Caches all but each sequence's last n tokens, which it never shows the layer."""
    lengths = LENGTHS - n
    targets = (TARGETS - n).clamp(min=0)
    batch = lengths, offsets_of(lengths), N, targets
    layer(cut(x, 0, -n), *batch, kv_caching_lengths=lengths, **caching)


@pytest.mark.parametrize("dtype", TOLERANCE, ids=str)
@pytest.mark.parametrize("case", cases("hstu", "stu_layer"))
def test_conforms_to_metas_code(case, dtype):
    layer, (x, *arguments), given = layer_call(case, dtype)

    out = layer(x, *arguments)
    out.backward(given["dout"].to(dtype))

    got = {"out": out, "dx": x.grad} | {f"d{n}": p.grad for n, p in layer.named_parameters()}
    for name, expected in given.items():
        if expected.dtype == torch.float64:
            assert relative_error(got[name], expected) <= TOLERANCE[dtype], name


@pytest.mark.parametrize("config", [*CONFIGS, {"causal": False}], ids=str)
def test_result_and_gradients_follow_the_formula(config):
    layer, reference, x = make(**config)
    got, expected = layer(x, *BATCH), reference(x.double(), *BATCH)
    assert relative_error(got, expected) < 1e-4
    dout = torch.randn_like(x)
    ours = torch.autograd.grad(got, [x, *layer.parameters()], dout)
    theirs = torch.autograd.grad(expected, [x, *reference.parameters()], dout.double())
    assert max(map(relative_error, ours, theirs)) < 1e-4


def test_starts_as_metas_does():
    state = STULayer(**SIZES).state_dict()
    assert list(state) == list(meta_modules.STULayer(**SIZES).state_dict())
    for name, value in state.items():
        if value.ndim == 2:
            assert 0.9 < value.abs().max() / (6 / sum(value.shape)) ** 0.5 <= 1
        else:
            assert (value == name.endswith("weight")).all()


def test_takes_another_packages_config():
    config = make_dataclass("STULayerConfig", [*SIZES, "use_group_norm"])(*SIZES.values(), True)
    assert STULayer(config=config, is_inference=True)._output_norm_bias.shape == (2,)


def test_dropout_applies_only_in_training():
    layer, _, x = make(output_dropout_ratio=1.0)
    assert not torch.equal(layer(x, *BATCH), x)
    assert torch.equal(layer.train()(x, *BATCH), x)


@pytest.mark.parametrize("config", CONFIGS[:2], ids=str)
@pytest.mark.parametrize("cast", ["layer", "input", "autocast"])
def test_runs_in_bfloat16(cast, config):
    layer, reference, x = make(**config)
    layer.to(torch.bfloat16 if cast == "layer" else torch.float32)
    given = x if cast == "autocast" else x.bfloat16()
    with torch.autocast("cpu", enabled=cast == "autocast"):
        out = layer(given, *BATCH)
    assert out.dtype == given.dtype
    assert relative_error(out, reference(x.double(), *BATCH)) < 0.15


@pytest.mark.parametrize("config", CONFIGS[:2], ids=str)
def test_bfloat16_gradients_keep_their_precision_over_many_tokens(config):
    layer, _, _ = make(**config)
    lengths = torch.full((1000,), 16)
    x, dy = torch.randn(2, 16000, 12).bfloat16()

    def gradients(dtype):
        y = layer(x.to(dtype), lengths, offsets_of(lengths), 16, None)
        return torch.autograd.grad(y, [*layer.parameters()], dy.abs().to(dtype))

    for got, expected in zip(gradients(torch.bfloat16), gradients(torch.float32), strict=True):
        assert relative_error(got, expected) < 0.05


def test_an_empty_batch():
    layer, _, x = make()
    none = torch.zeros(2, dtype=torch.int32)
    assert layer(x[:0], none, offsets_of(none), N, none, kv_caching_lengths=none).shape == (0, 12)
    fresh = layer.cached_forward(x[:4], None)
    assert relative_error(fresh, layer(x[:4], none + 2, offsets_of([2, 2]), 2, None)) < 1e-6


@pytest.mark.parametrize("config", CONFIGS, ids=str)
def test_cached_equals_uncached(config):
    layer, _, x = make(**config)
    expected = cut(layer(x, *BATCH), -3, None)
    prefill(layer, x, 3, max_kv_caching_len=N - 3)
    for _ in range(2):  # the first call left the cache alone
        got = layer.cached_forward(cut(x, -3, None), TARGETS)
        assert relative_error(got, expected) < 1e-5
    gradients = (torch.autograd.grad(out.square().sum(), x)[0] for out in (got, expected))
    assert relative_error(*gradients) < 1e-4


def test_the_cache_is_laid_out_as_metas_and_is_not_saved():
    layer, _, x = make()
    keys = list(layer.state_dict())
    layer(x, *BATCH, kv_caching_lengths=torch.tensor([6, 0, 20]))
    assert (layer.k_cache.shape, layer.v_cache.shape) == ((26, 10), (26, 14))
    assert layer.kv_caching_offsets.tolist() == [0, 6, 6, 26]
    assert layer.max_kv_caching_len == 20
    assert list(layer.state_dict()) == keys


def test_the_default_divisor_is_the_longest_cached_length_plus_n():
    layer, _, x = make()
    layer(x, *BATCH, kv_caching_lengths=LENGTHS - 3)
    expected = layer(x, LENGTHS, OFFSETS, 60, TARGETS)
    got = layer.cached_forward(cut(x, -3, None), TARGETS)
    assert relative_error(got, cut(expected, -3, None)) < 1e-5


def test_a_cache_grows_and_follows_the_layers_type():
    layer, _, x = make(scaling_seqlen=10)
    expected = cut(layer(x, LENGTHS, OFFSETS, N, None), -1, None)
    layer(x, LENGTHS, OFFSETS, N, None, kv_caching_lengths=LENGTHS - 3)
    layer.cached_forward(cut(x, -3, -1), None, kv_caching_lengths=LENGTHS - 1)
    assert relative_error(layer.cached_forward(cut(x, -1, None), None), expected) < 1e-5
    assert (
        relative_error(layer.half().cached_forward(cut(x, -1, None).half(), None), expected) < 2e-2
    )


def test_a_fixed_divisor_frees_a_user_from_the_batch():
    layer, reference, x = make(scaling_seqlen=20)
    alone = layer(x[:6], None, offsets_of([6]), 6, None)
    beside = layer(x[:66], None, offsets_of([6, 60]), 60, None)
    assert relative_error(beside[:6], alone) < 1e-5
    assert relative_error(alone, reference(x[:6].double(), None, offsets_of([6]), 20, None)) < 1e-4


def test_numpy_numbers_in_the_config_do_not_break_the_graph():
    layer, _, x = make(attn_alpha=1 / np.sqrt(3), max_attn_len=np.int64(4))
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    assert relative_error(compiled(x, *BATCH), layer(x, *BATCH)) < 1e-6


def test_compiles_whole():
    layer, _, x = make()
    prefill(layer, x.detach(), 3)
    layer.k_cache, layer.v_cache = layer.k_cache.detach(), layer.v_cache.detach()
    delta = cut(x, -3, None).detach()
    for method, arguments in (layer, (x, *BATCH)), (layer.cached_forward, (delta, TARGETS)):
        compiled = torch.compile(method, fullgraph=True, backend="aot_eager")
        assert relative_error(compiled(*arguments), method(*arguments)) < 1e-6


@pytest.mark.parametrize(
    ("lengths", "longest", "error", "message"),
    [
        ([9, 5, 60], 0, ValueError, r"kv_caching_lengths\[1\] must be in \[0, 4\]"),
        ([-1, 0, 0], 0, ValueError, r"kv_caching_lengths\[0\]"),
        ([1, 1], 0, ValueError, "one for each sequence"),
        ([1.0, 1.0, 1.0], 0, TypeError, "int32 or int64"),
        ([1, 1, 8], 7, ValueError, "max_kv_caching_len must be 0 or at least 8"),
    ],
)
def test_bad_caching_lengths_leave_the_cache_alone(lengths, longest, error, message):
    layer, _, x = make()
    prefill(layer, x, 3)
    before = layer.k_cache
    with pytest.raises(error, match=message):
        layer(x, *BATCH, longest, torch.tensor(lengths))
    assert layer.k_cache is before


def test_bad_calls_are_named():
    layer, _, x = make()
    with pytest.raises(ValueError, match=r"x must be \[tokens, 12\]"):
        layer(x[None], *BATCH)
    with pytest.raises(TypeError, match=r"x must be .* got torch\.float64"):
        layer(x.double(), *BATCH)
    prefill(layer, x, 3)
    with pytest.raises(ValueError, match="same number of rows for each of the 3"):
        layer.cached_forward(x[:4], None)
    layer.reset_kv_cache()
    with pytest.raises(ValueError, match="needs a cache"):
        layer.cached_forward(x[:3], None)
    with pytest.raises(ValueError, match="needs a causal layer"):
        make(causal=False)[0].cached_forward(x[:3], None)


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("num_heads", 0, ValueError),
        ("hidden_dim", 1.5, TypeError),
        ("max_attn_len", -1, ValueError),
        ("scaling_seqlen", 0, ValueError),
        ("output_dropout_ratio", 1.1, ValueError),
        ("attn_alpha", "0.5", TypeError),
        ("heads", 2, TypeError),
    ],
)
def test_bad_config_is_named(name, value, error):
    with pytest.raises(error, match=name):
        STULayer(**SIZES | {name: value})


def test_the_ranking_example(capsys, monkeypatch):
    main = runpy.run_path(Path(__file__).parents[3] / "examples" / "rank_candidates.py")["main"]
    small = ["--history", "40", "--micro-batch", "300", "--layers", "2", "--width", "32"]
    main(small)
    assert "2048 candidates" in capsys.readouterr().out
    monkeypatch.setattr(STULayer, "cached_forward", lambda self, delta_x, num_targets: delta_x)
    with pytest.raises(SystemExit, match="differ"):
        main(small)
