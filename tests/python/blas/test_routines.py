"""What dgemm and dsyrk compute, in every spelling.

Unforced, NumPy's spellings reach its BLAS, and most others our own DGEMM.
"""

import ctypes
import shutil
import subprocess
from itertools import product

import numpy as np
import pytest

from support.blas import COLUMN_MAJOR, ROW_MAJOR, SPELLINGS
from tilewright._machine import BLAS_LIBRARY

RANDOM = np.random.default_rng(0)
every_spelling = pytest.mark.parametrize("spelling", SPELLINGS, ids=lambda x: x.pattern)


@pytest.fixture(scope="module", params=["", "auto"], ids=["unforced", "forced"])
def library(request, tmp_path_factory):
    """A copy of its own, since each reads the environment only once."""
    folder = tmp_path_factory.mktemp("blas")
    for file in BLAS_LIBRARY.parent.glob("libtilewright_blas*.so"):
        shutil.copy(file, folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILEWRIGHT_BLAS_MODULI", request.param)
        yield ctypes.CDLL(folder / BLAS_LIBRARY.name)


def integers(*shape):
    """Small ones, which every route multiplies exactly."""
    return RANDOM.integers(-99, 100, shape).astype(np.float64)


def stored(matrix, order, trans="N"):
    """op(X) as BLAS wants it, with NaN in the padding: its memory, and its leading dimension."""
    lines = matrix if (order == ROW_MAJOR) == (trans in "Nn") else matrix.T
    memory = np.full((len(lines), lines.shape[1] + 3), np.nan)
    memory[:, :-3] = lines
    return memory, memory.shape[1]


def orders(spelling):
    return (COLUMN_MAJOR, ROW_MAJOR) if spelling.is_cblas else (COLUMN_MAJOR,)


def test_nothing_else_is_exported():
    listing = subprocess.check_output(["nm", "-Dj", "--defined-only", BLAS_LIBRARY], text=True)
    names = {x.pattern.format(routine) for x in SPELLINGS for routine in ("dgemm", "dsyrk")}
    assert set(listing.split()) == names


@every_spelling
def test_dgemm(library, spelling):
    a, b, c = integers(7, 68), integers(68, 61), integers(7, 61)
    for order, trans_a, trans_b, beta in product(orders(spelling), "Nt", "nC", (0.0, -3.0)):
        out = stored(c if beta else c * np.nan, order)
        operands = *stored(a, order, trans_a), *stored(b, order, trans_b)
        spelling.call(
            library, "dgemm", order, trans_a, trans_b, 7, 61, 68, 2.0, *operands, beta, *out
        )
        np.testing.assert_array_equal(out[0], stored(2 * a @ b + beta * c, order)[0])


@every_spelling
def test_dsyrk_touches_only_its_triangle(library, spelling):
    n, k = 131, 5  # more than one block on the diagonal
    a, c = integers(n, k), integers(n, n)
    for order, uplo, trans, beta in product(orders(spelling), "Ul", "NT", (0.0, -3.0)):
        inside = np.tri(n, dtype=bool) if uplo == "l" else np.tri(n, dtype=bool).T
        out = stored(c if beta else np.where(inside, np.nan, c), order)
        operand = stored(a, order, trans)
        spelling.call(library, "dsyrk", order, uplo, trans, n, k, 2.0, *operand, beta, *out)
        expected = np.where(inside, 2 * a @ a.T + beta * c, c)
        np.testing.assert_array_equal(out[0], stored(expected, order)[0])


@pytest.mark.parametrize(("m", "k", "alpha"), [(2, 3, 0.0), (2, 0, 1.0), (0, 3, 1.0)])
def test_operands_that_are_not_needed_may_be_null(library, capfd, m, k, alpha):
    c = np.ones((2, 2))
    arguments = "N", "N", m, 2, k, alpha, None, 2, None, 3, 5.0, c, 2
    SPELLINGS[4].call(library, "dgemm", COLUMN_MAJOR, *arguments)
    SPELLINGS[4].call(library, "dsyrk", COLUMN_MAJOR, "U", "N", m, k, alpha, None, 2, 2.0, c, 2)
    assert c.tolist() == ([[10, 5], [10, 10]] if m else [[1, 1], [1, 1]])
    assert capfd.readouterr().err == ""


def test_dgemm_takes_a_leading_dimension_of_zero_for_an_empty_matrix(library, capfd):
    c, cblas = np.ones((2, 2)), SPELLINGS[-1]
    cblas.call(library, "dgemm", ROW_MAJOR, "N", "N", 2, 2, 0, 1.0, None, 0, None, 2, 5.0, c, 2)
    cblas.call(library, "dgemm", ROW_MAJOR, "N", "N", 2, 0, 2, 1.0, c, 2, None, 0, 0.0, None, 0)
    assert c.tolist() == [[5, 5], [5, 5]]
    assert capfd.readouterr() == ("", "")


def test_blocks_of_one_matrix_as_lapack_passes_them(library, capfd):
    x = np.asfortranarray(integers(20, 20))
    expected = x[8:, 8:] - x[8:, :8] @ x[:8, 8:]
    arguments = "N", "N", 12, 12, 8, -1.0, x[8:], 20, x[:, 8:], 20, 1.0, x[8:, 8:], 20
    SPELLINGS[4].call(library, "dgemm", COLUMN_MAJOR, *arguments)
    np.testing.assert_array_equal(x[8:, 8:], expected)
    assert capfd.readouterr().err == ""
