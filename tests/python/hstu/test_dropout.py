import numpy as np
import pytest
import torch

import tilewright as tw
from support.arrays import DTYPES, KINDS, assert_close, assert_same_bits
from support.core import LEVELS, core_options
from support.hstu_calls import draw, keywords, run, without
from support.hstu_formula import formula

BATCH, HEADS, LENGTH = 2, 2, 150


def dropout_call(**options):
    return draw([LENGTH] * BATCH, dims=(8, LENGTH), window_size=(-1, -1), **options)


def factors(kind="numpy", **options):
    """[B, H, N, N]: what dropout multiplies each weight by, read off through one-hot values."""
    call = without(dropout_call(), "dout")
    one_hot = np.tile(np.eye(LENGTH)[:, None], (BATCH, HEADS, 1))
    call |= {"q": np.ones_like(call["q"]), "k": np.ones_like(call["k"]), "v": one_hot}
    ratio = np.asarray(run(call | options, kind)["out"]) / run(call)["out"]
    return ratio.reshape(BATCH, LENGTH, HEADS, LENGTH).transpose(0, 2, 1, 3)


def assert_rate(events, rate):
    assert abs(events.mean() - rate) < 5 * np.sqrt(rate * (1 - rate) / events.size)


@pytest.mark.parametrize("rate", [0.01, 0.3, 0.9])
def test_drops_at_the_rate_and_scales_the_survivors(rate):
    got = factors(dropout_p=rate, dropout_seed=1)
    assert_rate(got == 0, rate)
    np.testing.assert_allclose(got[got != 0], 1 / (1 - rate), rtol=1e-5)


def test_sequences_heads_rows_keys_and_seeds_are_independent():
    kept = factors(dropout_p=0.5, dropout_seed=1) != 0
    for axis in range(kept.ndim):
        assert_rate(np.diff(kept, axis=axis), 0.5)
    assert_rate(kept != (factors(dropout_p=0.5, dropout_seed=2) != 0), 0.5)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("one_pass", [True, False])
def test_both_passes_use_one_mask_on_every_level(dtype, one_pass):
    dropout = {"dropout_p": 0.25, "dropout_seed": -3}
    tuning = tw.HSTUTuning(reuse_operands=one_pass)
    call = dropout_call(rab_heads=1, buckets=32, tuning=tuning, **dropout)
    expected = formula(call, keep=(factors(**dropout) != 0) / 0.75)
    for level in LEVELS:
        with core_options(max_isa=level):
            assert_close(run(call, "numpy", dtype), expected, dtype)
    assert_close(run(call, "torch", dtype), expected, dtype)


def test_torch_draws_the_seed_from_its_generator_and_keeps_it_for_backward():
    torch.manual_seed(7)
    first, second = factors("torch", dropout_p=0.5), factors("torch", dropout_p=0.5)
    assert_rate((first != 0) != (second != 0), 0.5)
    torch.manual_seed(7)
    call = dropout_call(dropout_p=0.5)
    assert_close(run(call, "torch"), formula(call, keep=first))


def test_no_dropout_leaves_torchs_generator_alone():
    state = torch.get_rng_state()
    run(draw([9]), "torch")
    assert torch.equal(torch.get_rng_state(), state)


def test_numpy_draws_a_new_seed_and_so_needs_one_for_backward():
    assert not np.array_equal(factors(dropout_p=0.5), factors(dropout_p=0.5))
    call = draw([9], dropout_p=0.5)
    with pytest.raises(ValueError, match="dropout_seed"):
        tw.hstu_attention_backward(call["dout"], **keywords(call))


@pytest.mark.parametrize("kind", KINDS)
def test_rates_0_and_1(kind):
    call = draw([40, 9])
    assert_same_bits(run(call | {"dropout_p": 0, "dropout_seed": 1}, kind), run(call, kind))
    assert not any(x.any() for x in run(call | {"dropout_p": 1, "dropout_seed": 1}, kind).values())
