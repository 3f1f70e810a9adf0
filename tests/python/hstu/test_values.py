"""Chosen cases against the formula, on every level."""

import numpy as np
import pytest

from support.arrays import DTYPES, KINDS, assert_close, assert_same_bits, convert, type_name
from support.core import LEVELS, core_options
from support.hstu_calls import converted, draw, run, run_numpy, run_torch, without
from support.hstu_formula import formula
from tilewright import HSTUTuning

CAUSAL = (-1, 0)
CALLS = {
    "non-causal": draw([70, 3, 130], causal=False, num_targets=[5, 1, 0]),
    "non-causal window": draw([150, 40], causal=False, max_attn_len=9, contextual_seq_len=3),
    "no mask": draw([70, 130], window_size=(-1, -1)),
    "every token a target": draw([70, 1, 33], num_targets=[70, 1, 33]),
    "shorter than context and targets": draw([9, 40], num_targets=[5, 38], contextual_seq_len=6),
    "empty sequences": draw([0, 0, 37, 0, 5, 0], rab_heads=1, buckets=8),
    "only empty sequences": draw([0, 0], rab_heads=2, buckets=8),
    "no sequences": draw([], rab_heads=1, buckets=8),
    "no queries": draw([20, 7], queries=[0, 0]),
    "several tiles": draw([700, 290], heads=1, dims=(64, 64), num_targets=[300, 2]),
    "head size 1": draw([50, 20], dims=(1, 1)),
    "wide odd heads": draw([50, 20], heads=1, dims=(259, 131)),
    "negative alpha": draw([50, 20], alpha=-0.3, rab_heads=2),
    "zero alpha": draw([50, 20], alpha=0.0, buckets=8),
    "one scale": draw([50, 20], attn_scale=np.array(0.375, np.float32)),
    "a scale per query": draw([50, 20], queries=[9, 20], attn_scale=np.arange(29.0) / 8 - 1),
    "rab with one head for three": draw([90, 33], heads=3, rab_heads=1),
    "both biases": draw([90, 33], queries=[40, 33], max_seq_len=100, rab_heads=2, buckets=128),
    "fewer buckets than the times need": draw([90, 33], buckets=5),
    "target groups": draw(
        [140, 50],
        window_size=CAUSAL,
        num_targets=[100, 7],
        num_contexts=[3, 40],
        target_group_size=3,
    ),
    "spare rows": draw(
        [90, 33, 5], queries=[40, 33, 5], seqused_q=[7, 20, 0], seqused_k=[70, 20, 0]
    ),
    "one pass for each side": draw(
        [300, 33], rab_heads=1, buckets=32, tuning=HSTUTuning(reuse_operands=False)
    ),
    "reordered tiles": draw([1100], heads=1, tuning=HSTUTuning(interleave=True, swizzle=True)),
}


def assert_follows_the_formula(call, dtypes=DTYPES):
    expected = formula(call)
    for level in LEVELS:
        with core_options(max_isa=level):
            for dtype in dtypes:
                assert_close(run(call, "numpy", dtype), expected, dtype)
    assert_close(run(call, "torch"), expected)


@pytest.mark.parametrize("name", CALLS)
def test_follows_the_formula(name):
    assert_follows_the_formula(CALLS[name])


def test_scores_far_over_1000():
    call = draw([70, 20], alpha=256.0)
    scores = call["alpha"] * np.einsum("ihd,ihd->ih", call["q"], call["k"])
    assert scores.min() < -1000 < 1000 < scores.max()
    assert_follows_the_formula(call)


def test_float16_weights_do_not_go_subnormal_under_a_small_scale():
    call = draw([70], max_seq_len=2**22)
    call |= {"v": call["v"] * 4096, "dout": call["dout"] * 4096}
    assert_follows_the_formula(call, ["float16"])


def test_times_in_any_order_and_beyond_32_bits():
    call = draw([60, 33], buckets=128)
    random = np.random.default_rng(1)
    call["timestamps"] = random.integers(-3, 4, (2, 60)) * 7 ** random.integers(21, size=(2, 60))
    assert_follows_the_formula(call)


def test_nan_in_masked_and_unused_bias_cells_is_never_used():
    call = draw([70, 20], rab_heads=1, max_seq_len=80)
    call["rab"][:, :, *np.triu_indices(80, 1)] = np.nan
    call["rab"][0, :, 70:] = call["rab"][1, :, 20:] = np.nan
    assert_follows_the_formula(call)


def test_nan_in_spare_rows_is_never_used():
    call = draw([70, 20], seqused_q=[33, 3], seqused_k=[33, 3])
    for name in ("q", "k", "v", "dout"):
        call[name][33:70] = call[name][73:] = np.nan
    assert_follows_the_formula(call)


@pytest.mark.parametrize("dtype", DTYPES)
def test_nan_stays_in_its_sequence(dtype):
    clean = draw([21, 30, 9])
    spoiled = clean | {name: clean[name].copy() for name in ("q", "k", "v", "dout")}
    for name in ("q", "k", "v", "dout"):
        spoiled[name][21:51] = np.nan
    others = np.r_[:21, 51:60]
    for level in LEVELS:
        with core_options(max_isa=level):
            got, expected = run(spoiled, dtype=dtype), run(clean, dtype=dtype)
        assert all(np.isnan(result[21:51]).all() for result in got.values())
        assert_same_bits(*({n: x[others] for n, x in r.items()} for r in (got, expected)))


def test_blind_rows_and_unseen_keys_get_zeros():
    func = np.full((1, 1, 40), 10)
    func[..., 25:] = 0
    call = draw([40], window_size=(-1, -1), func=func)
    got = run(call)
    assert_close(got, formula(call))
    assert not any(
        x.any() for x in (got["out"][25:], got["dq"][25:], got["dk"][10:], got["dv"][10:])
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_float32_tables_and_scale_go_with_16_bit_operands(kind, dtype):
    call = draw([70, 20], buckets=32, attn_scale=np.linspace(0.1, 1, 90, dtype=np.float32))
    wide = {name: convert(call[name], kind, "float32") for name in ("ts_w", "pos_w", "attn_scale")}
    runner = run_numpy if kind == "numpy" else run_torch
    got = runner(converted(without(call, *wide), kind, dtype) | wide)
    expected = formula(call)
    assert_close(got, expected, dtype)
    assert type_name(got["d_ts_w"]) == type_name(got["d_pos_w"]) == "float32"
    # These sum the unrounded gradient of the scores, so rounding to bf16 would show.
    assert_close(*({n: r[n] for n in ("d_ts_w", "d_pos_w")} for r in (got, expected)), "float16")
