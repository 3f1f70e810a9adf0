"""Drawn masks, lengths and strides against the formula."""

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from support.arrays import DTYPES, KINDS, as_float32, assert_close, assert_same_bits
from support.core import LEVELS, core_options
from support.hstu_calls import converted, draw, run, run_numpy
from support.hstu_formula import formula

seeded = settings(derandomize=True, deadline=None, max_examples=120)

# Either side of vector widths and tile sides, or anything.
LENGTHS = st.lists(
    st.sampled_from([0, 1, 15, 16, 17, 47, 48, 49, 63, 64, 65, 128, 129, 257])
    | st.integers(0, 300),
    min_size=1,
    max_size=3,
)
SPANS = st.just(0) | st.integers(1, 5) | st.integers(1, 320)


def up_to(limits):
    return st.tuples(*(st.integers(0, limit) | st.just(limit) for limit in limits)).map(list)


def meta_masks(lengths):
    spans = dict.fromkeys(("max_attn_len", "contextual_seq_len", "min_full_attn_seq_len"), SPANS)
    return st.fixed_dictionaries({"causal": st.booleans(), "num_targets": up_to(lengths), **spans})


def fbgemm_masks(lengths):
    side = st.just(-1) | SPANS
    groups = {
        "window_size": st.just((-1, 0)),
        "num_targets": up_to(lengths),
        "num_contexts": up_to(lengths),
        "target_group_size": SPANS.map(lambda span: span + 1),
    }
    windows = {"window_size": st.tuples(side, side)}
    return st.fixed_dictionaries(groups) | st.fixed_dictionaries(windows)


@st.composite
def calls(pick, masks):
    lengths = pick(LENGTHS)
    queries = pick(st.none() | up_to(lengths))
    heads = pick(st.integers(1, 3))
    call = draw(
        lengths,
        queries=queries,
        heads=heads,
        # From 4, as the relative error of a result of one or two numbers has no bound.
        dims=pick(st.tuples(st.integers(4, 70), st.integers(4, 70))),
        max_seq_len=max(lengths) + pick(st.integers(1, 3)),
        rab_heads=pick(st.sampled_from([0, 0, 1, heads])),
        buckets=pick(st.sampled_from([0, 0, 12, 128])),
        **pick(masks(lengths)),
    )
    if bounds := pick(st.sampled_from([0, 0, 1, 3, 5])):
        random = np.random.default_rng(pick(st.integers(0, 99)))
        func = random.integers(max(lengths) + 2, size=(1, bounds, len(call["q"]) + 256))
        call["func"] = np.sort(func, axis=1) if pick(st.booleans()) else func
    return call


def with_tables_joined(results):
    """Under a diagonal mask d_pos_w is one sum, which may cancel; d_ts_w then gives the scale."""
    if "d_pos_w" in results:
        tables = [as_float32(results.pop(name)) for name in ("d_ts_w", "d_pos_w")]
        results["d_ts_w and d_pos_w"] = np.concatenate(tables)
    return results


def check(call, kind, dtype, level):
    expected = formula(call)
    # With only a few visible pairs, one dot product that cancels would set the relative error.
    assume(expected["out"][:, 0, 0].count_nonzero() >= 8)
    with core_options(max_isa=level):
        got = run(call, kind, dtype)
    assert_close(with_tables_joined(got), with_tables_joined(expected), dtype)


SETTINGS = {
    "kind": st.sampled_from(KINDS),
    "dtype": st.sampled_from(DTYPES),
    "level": st.sampled_from(LEVELS[::-1]),
}


@seeded
@given(call=calls(meta_masks), **SETTINGS)
def test_metas_masks(call, kind, dtype, level):
    check(call, kind, dtype, level)


@seeded
@given(call=calls(fbgemm_masks), **SETTINGS)
def test_fbgemms_masks(call, kind, dtype, level):
    check(call, kind, dtype, level)


def scattered(array, random):
    """The same values in a view with shuffled, stretched and reversed axes, amid other values."""
    order = [*random.permutation(array.ndim - 1), array.ndim - 1]
    steps = [*random.choice([-2, -1, 1, 3], array.ndim - 1), 1 if array.ndim > 1 else -2]
    shape = [array.shape[axis] * abs(step) + 1 for axis, step in zip(order, steps, strict=True)]
    filler = -7 if array.dtype.kind == "i" else np.nan
    view = np.full(shape, filler, array.dtype)[tuple(slice(None, None, step) for step in steps)]
    view = view.transpose(np.argsort(order))[tuple(slice(size) for size in array.shape)]
    view[...] = array
    return view


@settings(seeded, max_examples=50)
@given(calls(meta_masks), SETTINGS["dtype"], SETTINGS["level"], st.integers(0, 999))
def test_strides_change_no_bit(call, dtype, level, seed):
    random = np.random.default_rng(seed)
    dense = converted(call, "numpy", dtype)
    views = {n: scattered(x, random) for n, x in dense.items() if isinstance(x, np.ndarray)}
    with core_options(max_isa=level):
        assert_same_bits(run_numpy(dense | views), run_numpy(dense))
