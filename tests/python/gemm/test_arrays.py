"""The Python front: kinds, strides, out=, what a call reports, and bad arguments."""

import dataclasses
import tracemalloc

import numpy as np
import pytest
import torch

import tilewright as tw
from support.arrays import KINDS, convert
from support.core import LEVELS, core_options
from support.exact_products import assert_within, guarantee

RANDOM = np.random.default_rng(0)
A, B, C = (RANDOM.standard_normal(shape) for shape in ((7, 68), (68, 61), (7, 61)))
LAYOUTS = {
    "fortran": np.asfortranarray,
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "gaps": lambda x: np.repeat(np.repeat(x, 2, 0), 3, 1)[::2, ::3],
    "odd leading dimension": lambda x: np.pad(x, ((0, 0), (1, 2)))[:, 1:-2],
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_result_is_of_the_kind_given(kind):
    a, b = (convert(x, kind, "float64") for x in (A, B))
    c = tw.emulated_gemm(a, b)
    assert (type(c), c.dtype) == (type(a), a.dtype)
    assert_within(np.asarray(c), A, B, guarantee(68))


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_strides_change_no_bit(layout):
    out = layout(np.full_like(C, np.nan))
    assert tw.emulated_gemm(layout(A), layout(B), out=out) is out
    np.testing.assert_array_equal(out, tw.emulated_gemm(A, B))


def test_broadcast_and_reversed_operands_are_not_copied():
    a, b = np.broadcast_to(0.5, (3, 100_000)), np.arange(200_000.0).reshape(2, -1).T[::-1]
    tracemalloc.start()
    c = tw.emulated_gemm(a, b)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < b.nbytes / 10
    np.testing.assert_array_equal(c, np.tile(b.sum(0) / 2, (3, 1)))


@pytest.mark.parametrize("level", LEVELS)
def test_levels_and_threads_change_no_bit(level):
    a, b = np.exp(3 * RANDOM.standard_normal((2, 130, 130)))
    expected, info = tw.emulated_gemm(a, b, return_info=True)
    with core_options(max_isa=level, threads=3):
        got, same_info = tw.emulated_gemm(a, b, return_info=True)
    np.testing.assert_array_equal(got, expected)
    assert same_info == info


@pytest.mark.parametrize("kind", KINDS)
def test_alpha_and_beta_follow_blas(kind):
    a, b, out = (convert(x, kind, "float64") for x in (A, B, C))
    tw.emulated_gemm(a, b, alpha=2, beta=-0.5, out=out)
    np.testing.assert_array_equal(out, 2 * tw.emulated_gemm(A, B) - C / 2)
    before = np.asarray(out).copy()
    tw.emulated_gemm(a * np.nan, b, alpha=0, beta=2, out=out)
    np.testing.assert_array_equal(out, 2 * before)


@pytest.mark.parametrize(("m", "k", "n"), [(0, 3, 2), (2, 0, 3), (2, 3, 0)])
def test_empty_products(m, k, n):
    c, info = tw.emulated_gemm(np.ones((m, k)), np.ones((k, n)), return_info=True)
    np.testing.assert_array_equal(c, np.zeros((m, n)), strict=True)
    assert info == tw.EmulatedGemmInfo("crt", 0, 0, 0, 0.0)


@pytest.mark.parametrize(
    ("method", "products"),
    [
        ({"scheme": "crt", "terms": 9}, 9),
        ({"scheme": "slices", "terms": 4}, 10),
        ({"scheme": "classic", "terms": 4}, 16),
        ({"scheme": "classic", "terms": 4, "prune": True}, 10),
    ],
)
def test_info_counts_products_and_has_a_useful_bound(method, products):
    c, info = tw.emulated_gemm(A, B, **method, return_info=True)
    assert dataclasses.astuple(info)[:4] == (method["scheme"], method["terms"], products, 0)
    assert 1e-12 < info.error_bound < 1e-6
    assert_within(c, A, B, info.error_bound)
    with pytest.raises(dataclasses.FrozenInstanceError):
        info.terms = 1


def test_special_values_stay_in_their_lines():
    a, b = A.copy(), B.copy()
    a[2, 5], b[5, 0], b[9, 4] = np.inf, 0, np.nan
    c, info = tw.emulated_gemm(a, b, return_info=True)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(c, a @ b, rtol=0, atol=1e-13)
    assert info.fp64_entries == 61 + 7 - 1


def read_only(x):
    return np.broadcast_to(x, x.shape)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"a": A.tolist()}, TypeError, "a must be a NumPy array or a torch tensor, got list"),
        ({"b": torch.tensor(B)}, TypeError, "b must be a NumPy array"),
        ({"a": A.astype("float32")}, TypeError, "a must be float64, got float32"),
        ({"b": B.astype(complex)}, TypeError, "b must be float64, got complex128"),
        ({"b": B.astype(">f8")}, TypeError, "b must be float64"),
        ({"out": C.astype("int64")}, TypeError, "out must be float64"),
        ({"a": A[0]}, ValueError, "a must have shape"),
        ({"a": np.array(1.0), "out": None}, ValueError, "a must have shape"),
        ({"b": B[None], "out": None}, ValueError, "b must have shape"),
        ({"b": B[1:]}, ValueError, "b must have shape"),
        ({"out": C[1:]}, ValueError, "out must have shape"),
        ({"out": read_only(C)}, ValueError, "read-only"),
        ({"out": B[:7]}, ValueError, "out must not overlap b"),
        ({"out": None, "beta": 1}, ValueError, "beta scales out"),
        ({"scheme": "ozaki"}, ValueError, "crt, slices, classic"),
        ({"scheme": "slices"}, ValueError, "terms must be given"),
        ({"terms": 0}, ValueError, "from 1 to 32"),
        ({"terms": 33}, ValueError, "from 1 to 32"),
        ({"terms": 2**32 + 5}, ValueError, "terms must be"),
        ({"terms": 2.5}, TypeError, "terms must be an integer"),
        ({"scheme": "classic", "terms": 17}, ValueError, "from 1 to 16"),
        ({"prune": True}, ValueError, "prune needs"),
        ({"alpha": "2"}, TypeError, "alpha must be a number"),
        ({"return_info": "yes"}, TypeError, "return_info must be True or False"),
    ],
)
def test_bad_arguments_are_named_and_nothing_is_written(changes, error, message):
    out = C.copy()
    with pytest.raises(error, match=f"emulated_gemm: .*({message})"):
        tw.emulated_gemm(**{"a": A, "b": B, "out": out} | changes)
    np.testing.assert_array_equal(out, C)
