"""Seeded random operands, over the whole range of exponents, against exact arithmetic."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import tilewright as tw
from support.exact_products import assert_within, guarantee, operands

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
methods = st.one_of(
    st.fixed_dictionaries({"terms": st.integers(1, 32)}),
    st.fixed_dictionaries({"scheme": st.just("slices"), "terms": st.integers(1, 16)}),
    st.fixed_dictionaries(
        {"scheme": st.just("classic"), "terms": st.integers(1, 16), "prune": st.booleans()}
    ),
)


@seeded
@given(operands())
def test_automatic_precision_keeps_its_guarantee(pair):
    c, info = tw.emulated_gemm(*pair, return_info=True)
    assert info.error_bound <= guarantee(len(pair[1]))
    assert_within(c, *pair, info.error_bound)


@seeded
@given(operands(), methods)
def test_the_reported_bound_holds_for_every_scheme(pair, method):
    c, info = tw.emulated_gemm(*pair, **method, return_info=True)
    np.testing.assert_array_equal(c, tw.emulated_gemm(*pair, **method))
    assert not np.isnan(c).any()
    if info.error_bound != np.inf:
        assert_within(c, *pair, info.error_bound)


@seeded
@given(operands(), methods, st.randoms())
def test_fixed_terms_give_the_same_bits_in_any_order_of_k(pair, method, random):
    a, b = pair
    order = random.sample(range(len(b)), len(b))
    np.testing.assert_array_equal(
        tw.emulated_gemm(a[:, order], b[order], **method), tw.emulated_gemm(a, b, **method)
    )
