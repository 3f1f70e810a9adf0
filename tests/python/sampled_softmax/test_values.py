"""The loss and its gradients against the formula, on every level."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilewright as tw
from support.arrays import DTYPES, KINDS, assert_close, assert_same_bits, type_name
from support.core import LEVELS, core_options
from support.loss_calls import converted, draw, formula, run, run_numpy, run_torch


def assert_follows_the_formula(call, dtypes=DTYPES):
    expected = formula(call)
    for level in LEVELS:
        with core_options(max_isa=level):
            for dtype in dtypes:
                got = run(call, "numpy", dtype)
                assert_close(got, expected, dtype)
                # The inputs are exact in every type, and the loss is never rounded to theirs.
                assert_close({"loss": got["loss"]}, {"loss": expected["loss"]}, "float32")
    assert_close(run(call, "torch"), expected)


@pytest.mark.parametrize("negatives", [1, 14, 15, 16, 17, 128])
@pytest.mark.parametrize("dim", [2, 15, 16, 17, 50, 130])
def test_sizes_around_the_vector_width(dim, negatives):
    assert_follows_the_formula(draw(dim=dim, negatives=negatives))


CALLS = {
    "no positions": draw(positions=0),
    "no negatives": draw(negatives=0),
    "one item": draw(items=1),
    "most negatives equal the positive": draw(items=2, negatives=3),
    "most items unused": draw(items=5000),
    "many positions": draw(positions=3000, items=700),
    "dot products": draw(normalize=False, temperature=3.0),
    "one feature": draw(dim=1, normalize=False, temperature=1.0),
    "scores over 1000": draw(dim=16, normalize=False, temperature=2.0**-8),
}


@pytest.mark.parametrize("name", CALLS)
def test_follows_the_formula(name):
    assert_follows_the_formula(CALLS[name])


@pytest.mark.parametrize("length", [0, 2.0**-26])
def test_rows_shorter_than_the_floor(length):
    call = draw()
    call["h"][3] *= length
    call["table"][call["positives"][5]] *= length
    # Their gradients are a million times the others, and beyond float16.
    assert_follows_the_formula(call, ["float32", "bfloat16"])
    got, expected = run(call), formula(call)
    assert_close({"dh": got["dh"][4:]}, {"dh": expected["dh"][4:]})


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("where", ["h", "positive", "negative"])
def test_a_used_row_that_is_not_finite_gives_nan(where, value, level):
    call = draw(items=5000)
    rows = {"positive": call["positives"][3], "negative": call["negatives"][3, -1]}
    (call["h"][3] if where == "h" else call["table"][rows[where]])[5] = value
    with core_options(max_isa=level):
        got = run(call)
    assert np.isnan(got["loss"])
    assert np.isnan(got["dh"][3]).all()
    assert np.isnan(got["dtable"][call["positives"][3]]).all()


def test_nan_in_unused_rows_reaches_no_other():
    call = draw(items=5000)
    used = np.isin(np.arange(5000), np.c_[call["positives"], call["negatives"]])
    spoiled = call | {"table": np.where(used[:, None], call["table"], np.nan)}
    assert_same_bits(*(r | {"dtable": r["dtable"][used]} for r in (run(spoiled), run(call))))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("h_type", "table_type"), [("bfloat16", "float32"), ("float32", "float16")]
)
def test_each_gradient_has_its_inputs_type(h_type, table_type, kind):
    call = draw()
    mixed = converted(call, kind, h_type) | {"table": converted(call, kind, table_type)["table"]}
    got = (run_numpy if kind == "numpy" else run_torch)(mixed)
    assert [type_name(x) for x in got.values()] == ["float32", h_type, table_type]
    assert all(isinstance(x, type(mixed["h"])) for x in got.values())
    assert_close(got, formula(call), "bfloat16")


def test_the_loss_is_the_same_with_gradients_or_without():
    call = draw()
    assert tw.sampled_softmax_loss_backward(**call)[0] == tw.sampled_softmax_loss(**call)


@pytest.mark.parametrize("dtype", DTYPES)
def test_views_and_int32_ids_change_no_bit(dtype):
    call = converted(draw(), "numpy", dtype)
    call["negatives"] = np.broadcast_to(call["negatives"][0], call["negatives"].shape)
    views = {
        "h": np.hstack([call["h"], call["h"]])[:, 24:],
        "table": call["table"][::-1].copy()[::-1],
        "positives": call["positives"].astype(np.int32).repeat(2)[::2],
    }
    dense = call | {"negatives": call["negatives"].astype(np.int32)}
    assert_same_bits(run_numpy(call | views), run_numpy(dense))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("negatives", [0, 3])
def test_ids_as_lists(negatives, kind):
    call = draw(negatives=negatives)
    lists = {name: call[name].tolist() for name in ("positives", "negatives")}
    assert_same_bits(run(call | lists, kind), run(call, kind))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("items", [30, 20_000])
def test_any_thread_count_gives_the_same_bits(items, dtype):
    call = draw(positions=3001, negatives=40, items=items)
    with core_options(threads=1):
        expected = run(call, dtype=dtype)
    for threads in (2, 3, 7):
        with core_options(threads=threads):
            assert_same_bits(run(call, dtype=dtype), expected)


def test_calls_at_once():
    calls = [draw(positions=3000), draw(positions=2000, dim=40, items=900)]
    alone = [run(call) for call in calls]
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(run, calls * 6))
    for got, expected in zip(together, alone * 6, strict=True):
        assert_same_bits(got, expected)
