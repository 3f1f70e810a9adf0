"""The drop-in under an unchanged NumPy, and what it does to the process."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw
from support.blas import count_line, preloaded
from tilewright._machine import BLAS_LIBRARY

PRELUDE = """
import os, numpy as np
a, b = np.random.default_rng(0).standard_normal((2, 90, 90))
"""
A, B = np.random.default_rng(0).standard_normal((2, 90, 90))


def python(source, *arguments, **settings):
    settings["PYTHONPATH"] = str(Path(__file__).parents[1])
    done = preloaded(sys.executable, "-c", PRELUDE + source, *arguments, **settings)
    assert done.returncode == 0, done.stderr
    return done


def test_info_gives_the_path(command):
    assert json.loads(command("info", "--json").out)["blas_library"] == str(BLAS_LIBRARY)
    assert BLAS_LIBRARY.is_file()


@pytest.mark.parametrize(("moduli", "terms"), [("auto", None), ("8", 8)])
def test_forced_products_have_the_operators_bits(tmp_path, moduli, terms):
    source = "np.seterr(all='raise'); np.save('c', [a @ b, a.T @ a, (a * 1e-300) @ (b * 1e300)])"
    done = python(source, moduli=moduli, cwd=tmp_path)
    assert done.stderr == count_line("dgemm", emulated=2) + count_line("dsyrk", emulated=1)
    pairs = (A, B), (A.T, A), (A * 1e-300, B * 1e300)
    expected = [tw.emulated_gemm(*pair, terms=terms) for pair in pairs]
    np.testing.assert_array_equal(np.load(tmp_path / "c.npy"), expected)


def test_small_products_stay_with_numpys_blas_and_load_nothing(tmp_path):
    source = "np.save('c', [a @ b, a.T @ a]); print(open('/proc/self/maps').read())"
    done = python(source, cwd=tmp_path)
    assert done.stderr == count_line("dgemm", host=1) + count_line("dsyrk", host=1)
    assert "blas_engine" not in done.stdout
    np.testing.assert_allclose(np.load(tmp_path / "c.npy"), [A @ B, A.T @ A], rtol=0, atol=1e-13)


@pytest.mark.parametrize(("moduli", "route"), [("", "native"), ("auto", "emulated")])
def test_eight_threads_at_once(moduli, route):
    source = """
import ctypes, threading
from concurrent.futures import ThreadPoolExecutor
from support.blas import COLUMN_MAJOR, SPELLINGS

together, program = threading.Barrier(8), ctypes.CDLL(None)

def work(seed):
    n = 60 + 10 * seed
    x, y = np.random.default_rng(seed).integers(-999, 999, (2, n, n))
    operands, c = (y.astype(float), n, x.astype(float), n), np.empty((n, n))
    for alpha in (1.0, 2.0, 3.0):
        together.wait(60)
        arguments = "N", "N", n, n, n, alpha, *operands, 0.0, c, n
        SPELLINGS[0].call(program, "dgemm", COLUMN_MAJOR, *arguments)
        assert np.array_equal(c, alpha * (x @ y))

list(ThreadPoolExecutor(8).map(work, range(8)))
"""
    done = python(source, moduli=moduli, OMP_WAIT_POLICY="passive")
    assert done.stderr == count_line("dgemm", **{route: 24})


def test_a_process_that_multiplies_nothing_is_left_alone():
    command = "cat", "/proc/self/maps", "/proc/self/status"
    done = preloaded(*command, moduli="bad", OMP_PROC_BIND="true")
    assert (done.returncode, done.stderr) == (0, "")
    assert BLAS_LIBRARY.name in done.stdout
    assert not any(name in done.stdout for name in ("libgomp", "libomp", "libstdc++", "libc++"))


def test_a_child_forked_after_openmp_has_run_multiplies_and_counts_for_itself():
    source = """
import sys, tilewright as tw
expected = tw.emulated_gemm(a, b)
if sys.argv[1] == "opened":
    a.T @ a
if os.fork() == 0:
    sys.exit(not np.array_equal(a @ b, expected))
assert os.wait()[1] == 0
"""
    child = count_line("dgemm", emulated=1)
    assert python(source, "unopened", moduli="auto", OMP_NUM_THREADS="2").stderr == child
    done = python(source, "opened", moduli="auto", OMP_NUM_THREADS="2")
    assert done.stderr == child + count_line("dsyrk", emulated=1)
