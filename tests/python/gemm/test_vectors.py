"""Against exact products, the reference BLAS and the HPC101 lab's own code."""

import numpy as np
import pytest

import tilewright as tw
from support.exact_products import guarantee
from support.vectors import cases
from tilewright.bench.gemm.workload import uniform

CASES = cases("gemm")


def having(name):
    return [case for case in CASES if case.values[0] is None or name in case.values[0].load()]


@pytest.mark.parametrize("case", having("C_exact"))
def test_automatic_precision_keeps_its_guarantee(case):
    arrays = case.load()
    a, b, exact = arrays["A"], arrays["B"], arrays["C_exact"]
    c, finite = tw.emulated_gemm(a, b), np.isfinite(exact)
    np.testing.assert_array_equal(c[~finite], exact[~finite])
    wide = np.longdouble  # for its range: |a| @ |b| may overflow a double
    low = arrays.get("C_exact_lo", np.zeros_like(exact))
    error = np.abs(c[finite].astype(wide) - exact[finite] - low[finite])
    magnitudes = np.abs(a).astype(wide) @ np.abs(b)
    assert (error <= guarantee(len(b)) * magnitudes[finite] + 2.0**-1074).all()


@pytest.mark.parametrize("case", having("C_netlib"))
def test_special_values_are_where_the_reference_blas_has_them(case):
    arrays = case.load()
    a, b, expected = arrays["A"], arrays["B"], arrays["C_netlib"]
    special = ~np.isfinite(a).all(1, keepdims=True) | ~np.isfinite(b).all(0)
    c = tw.emulated_gemm(a, b)
    for is_kind in (np.isnan, np.isposinf, np.isneginf):
        np.testing.assert_array_equal(is_kind(c[special]), is_kind(expected[special]))
    if special.any():
        np.testing.assert_allclose(c[~special], expected[~special], rtol=0, atol=1e-13)
    assert not np.isnan(c[~special]).any()


@pytest.mark.parametrize("splits", [1, 2, 4, 6, 8])
@pytest.mark.parametrize("case", having("C_splits1"))
def test_the_classic_scheme_is_the_labs(case, splits):
    arrays = case.load()
    expected = arrays[f"C_splits{splits}"]
    c = tw.emulated_gemm(arrays["A"], arrays["B"], scheme="classic", terms=splits)
    error = np.linalg.norm(c - expected) / np.linalg.norm(expected)
    assert error <= case.params["tolerance_rel_l2"]


@pytest.mark.parametrize("case", having("C_splits1"))
def test_the_benchmarks_inputs_are_the_labs(case):
    for name in "AB":
        expected = case.load()[name].T
        np.testing.assert_array_equal(
            uniform(case.params[f"seed{name}"], *expected.shape), expected
        )
