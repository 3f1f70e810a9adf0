"""The drop-in under C programs: whose BLAS gets a call, error handlers, and the settings."""

import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from support.blas import count_line, preloaded
from tilewright._machine import BLAS_LIBRARY

HERE = Path(__file__).parent
GOOD = "dgemm 0 N N 2 3 4 2 4 2"


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")

    @cache
    def compile_(source, *flags):
        output = folder / f"{len(list(folder.iterdir()))}.so"
        subprocess.run(["cc", HERE / source, *flags, "-o", output], check=True)
        return output

    return compile_


def mock(build, integer="int", mark=70, *flags):
    return build("mock_blas.c", "-shared", "-fPIC", f"-DINT={integer}", f"-DMARK={mark}", *flags)


def run(build, call, *, integer="int", handlers=2, blas=None, **settings):
    blas = blas or mock(build, integer)
    flags = f"-DINT={integer}", f"-DHANDLERS={handlers}", blas, f"-Wl,-rpath,{blas.parent}"
    return preloaded(build("caller.c", *flags), *call.split(), **settings)


@pytest.mark.parametrize(
    ("settings", "printed", "route"),
    [
        ({}, "70\n", "host"),
        ({"moduli": "AUTO"}, "4\n", "emulated"),
        ({"moduli": "12"}, "4\n", "emulated"),
        ({"blas": BLAS_LIBRARY}, "4\n", "native"),
    ],
)
@pytest.mark.parametrize("call", [GOOD, "cblas_dsyrk 101 121 111 0 3 4 4 0 3"])
def test_who_computes(build, call, settings, printed, route):
    done = run(build, call, **settings)
    assert (done.stdout, done.stderr) == (printed, count_line(call.split()[0][-5:], **{route: 1}))
    assert run(build, call, **settings, counts="").stderr == ""


def test_a_call_that_comes_back_from_the_host_is_counted_once(build):
    done = run(build, "cblas_dgemm 102 111 111 2 3 4 2 4 2")
    assert (done.stdout, done.stderr) == ("72\n", count_line("dgemm", host=1))


def test_a_blas_with_wide_integers_may_have_the_plain_names(build):
    sizes = f"1 1 1 {2**32} 1 {2**32}"  # whose low halves would be refused
    assert run(build, f"dgemm 0 N N {sizes}", integer="long", moduli="auto").stdout == "1\n"
    assert (
        run(build, f"cblas_dgemm 102 111 111 {sizes}", integer="long").stdout == f"{70 + 2**32}\n"
    )


def test_each_module_keeps_its_private_blas(build):
    source = """
import ctypes, sys
modules = [ctypes.CDLL(path) for path in sys.argv[1:]]
for module in modules * 2:
    module.product_of_module.restype = ctypes.c_double
    print(int(module.product_of_module()))
"""
    done = preloaded(sys.executable, "-Sc", source, mock(build), mock(build, "long", 80))
    assert (done.stdout.split(), done.stderr) == (["70", "80"] * 2, count_line("dgemm", host=4))


@pytest.mark.parametrize(
    ("call", "position"),
    [
        ("dgemm 0 X X 2 3 4 2 4 2", 1),
        ("dgemm 0 N X 2 3 4 2 4 2", 2),
        ("dgemm 0 N N -1 -1 4 2 4 2", 3),
        ("dgemm 0 N N 2 -1 4 2 4 2", 4),
        ("dgemm 0 N N 2 3 -1 2 4 2", 5),
        ("dgemm 0 N N 2 3 4 1 4 2", 8),
        ("dgemm 0 T N 2 3 4 3 4 2", 8),
        ("dgemm 0 N N 0 0 0 -1 1 1", 8),
        ("dgemm 0 N N 2 3 4 2 3 2", 10),
        ("dgemm 0 N T 2 3 4 2 2 2", 10),
        ("dgemm 0 N N 2 3 4 2 4 1", 13),
        ("dsyrk 0 N N 0 3 4 3 0 3", 1),
        ("dsyrk 0 U U 0 3 4 3 0 3", 2),
        ("dsyrk 0 U N 0 -1 4 3 0 3", 3),
        ("dsyrk 0 U N 0 3 -1 3 0 3", 4),
        ("dsyrk 0 U T 0 3 4 3 0 3", 7),
        ("dsyrk 0 U T 0 3 0 0 0 3", 7),
        ("dsyrk 0 L N 0 3 4 3 0 2", 10),
        ("cblas_dgemm 0 111 111 2 3 4 4 4 4", 1),
        ("cblas_dgemm 101 110 111 2 3 4 4 4 4", 2),
        ("cblas_dgemm 101 111 115 2 3 4 4 4 4", 3),
        ("cblas_dgemm 101 111 111 -1 3 4 4 4 4", 4),
        ("cblas_dgemm 101 111 111 2 3 4 3 4 4", 9),
        ("cblas_dgemm 102 111 111 2 3 4 2 3 2", 11),
        ("cblas_dgemm 101 111 111 2 3 4 4 3 2", 14),
        ("cblas_dsyrk 103 121 111 0 3 4 4 0 3", 1),
        ("cblas_dsyrk 101 123 111 0 3 4 4 0 3", 2),
        ("cblas_dsyrk 101 121 111 0 3 4 3 0 3", 8),
        ("cblas_dsyrk 102 121 111 0 3 4 3 0 2", 11),
    ],
)
@pytest.mark.parametrize(
    "settings", [{"moduli": "auto"}, {"blas": BLAS_LIBRARY}], ids=["forced", "alone"]
)
def test_bad_arguments_reach_the_programs_handler(build, call, position, settings):
    routine = call.split()[0]
    told = f"cblas_xerbla '{routine}'" if "cblas" in routine else f"xerbla '{routine.upper()} '"
    assert run(build, call, **settings).stdout == f"{told} {position}\n-1\n"


def test_the_reference_cblas_reports_bad_arguments_itself(build):
    reference = mock(build, "int", 70, "-DREFERENCE")
    done = run(build, "cblas_dsyrk 101 121 111 0 3 4 3 0 3", blas=reference, moduli="auto")
    assert (done.stdout, done.stderr) == ("70\n", "")


def test_bad_arguments_in_a_program_with_fewer_handlers(build):
    call = "cblas_dgemm 101 111 111 2 3 4 3 4 4"
    assert run(build, call, handlers=1).stdout == "xerbla 'cblas_dgemm' 9\n-1\n"
    done = run(build, call, handlers=0, blas=BLAS_LIBRARY)
    assert (done.returncode, done.stdout) == (0, "-1\n")
    assert "cblas_dgemm, parameter number 9 had an illegal value" in done.stderr


@pytest.mark.parametrize(
    "setting", [{"moduli": x} for x in ("0", "33", "yes", "14.5")] + [{"counts": "2"}], ids=str
)
def test_a_bad_setting_ends_the_program_at_its_first_call(build, setting):
    done = run(build, GOOD, **setting)
    ((name, value),) = setting.items()
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert f"TILEWRIGHT_BLAS_{name.upper()} must be" in done.stderr
    assert f"got '{value}'" in done.stderr


def test_a_failure_is_reported_and_no_exception_escapes(build):
    done = run(build, GOOD, moduli="auto", TILEWRIGHT_ISA="sse9")
    assert (done.returncode, done.stdout) == (0, "70\n")
    assert "not emulated" in done.stderr
    assert "TILEWRIGHT_ISA must be one of" in done.stderr
    done = run(build, GOOD, blas=BLAS_LIBRARY, TILEWRIGHT_ISA="sse9")
    assert (done.returncode, done.stdout) == (1, "")
    assert "no other BLAS" in done.stderr


def test_a_link_to_the_library_works_and_a_lone_copy_says_what_it_lacks(build, tmp_path):
    (tmp_path / "link.so").symlink_to(BLAS_LIBRARY)
    assert run(build, GOOD, moduli="auto", library="./link.so", cwd=tmp_path).stdout == "4\n"
    done = run(build, GOOD, moduli="auto", library=shutil.copy(BLAS_LIBRARY, tmp_path))
    assert done.returncode == 1
    assert "libtilewright_blas_engine.so must lie beside" in done.stderr
