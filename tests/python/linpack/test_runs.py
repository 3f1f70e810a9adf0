"""Whole runs of the program: their output, status and use of the machine."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.linpack import dat, linpack, result_lines, results
from tilewright import _programs


def test_a_sweep_runs_in_hpls_order_and_ends_with_its_best(tmp_path):
    changes = {6: "0 37", 9: "1", 10: "2", 11: "3 1", 12: "1 2", 22: "2", 23: "0 5"}
    done = linpack(tmp_path, dat(changes), ranks=3)
    assert (done.status, done.err) == (0, "")
    lines = result_lines(done.out)
    assert [line[:5] for line in lines] == [
        [f"WC1{bcast}C2R4", n, "4", p, q]
        for p, q in ("31", "12")
        for n in ("0", "37")
        for bcast in "05"
    ]
    assert done.out.count("PASSED") == 8
    assert "      8 tests completed and passed residual checks,\n" in done.out
    best = re.search(r"^Best run: (\S+) Gflops at N = 37", done.out, re.MULTILINE)
    assert float(best[1]) == pytest.approx(max(float(line[6]) for line in lines), abs=0.006)


def test_json_is_alone_on_stdout_and_agrees_with_the_text(tmp_path):
    done = linpack(tmp_path, dat(), "--json", "--size", 150, 90, "--block", 16)
    report = json.loads(done.out)
    assert (report["format"], report["official"], report["ranks"]) == (1, True, 1)
    assert report["best"] == max(report["runs"], key=lambda run: run["gflops"])
    for run, line in zip(report["runs"], result_lines(done.err), strict=True):
        n, norms = run["n"], run["norms"]
        assert line[:3] == [run["variant"], str(n), "16"]
        assert run["gflops"] == pytest.approx((2 / 3 * n**3 + 1.5 * n**2) / run["seconds"] / 1e9)
        scale = 2**-53 * (norms["a_max"] * norms["x_max"] + norms["b_max"]) * n
        assert 0 < run["residual"] == pytest.approx(norms["residual_max"] / scale)


def test_a_failed_run_prints_its_norms_and_exits_with_1(tmp_path):
    done = linpack(tmp_path, dat({6: "0 100", 11: "2", 13: "1e-6"}), ranks=2)
    assert done.status == 1
    assert done.err == "tilewright linpack: of 2 run(s), 1 failed and 0 could not allocate memory\n"
    assert (done.out.count("PASSED"), done.out.count("FAILED")) == (1, 1)
    norms = re.findall(r"\. = +(\S+)\n", done.out)
    assert norms == ["0.000000", "28.570778", "27.783704", "2.775421", "77.951231", "0.493970"]
    assert "Best run: 0.00 Gflops at N = 0," in done.out


def test_unchecked_runs_share_one_heading(tmp_path):
    done = linpack(tmp_path, dat({13: "-16.0"}))
    assert done.status == 0
    assert (done.out.count("Time                 Gflops"), len(result_lines(done.out))) == (1, 2)
    assert "PASSED" not in done.out
    assert "2 tests completed without checking," in done.out


def test_output_goes_where_the_file_says_and_replaces_nothing(tmp_path):
    assert linpack(tmp_path, dat({4: "7"})).err.count("PASSED") == 2
    (tmp_path / "HPL.out").write_text("yesterday's")
    refused = linpack(tmp_path, dat({4: "0"}))
    assert (refused.status, (tmp_path / "HPL.out").read_text()) == (2, "yesterday's")
    assert "--force" in refused.err
    assert linpack(tmp_path, None, "--force").out == ""
    assert (tmp_path / "HPL.out").read_text().count("PASSED") == 2
    assert (
        "would replace this file" in linpack(tmp_path, dat({3: "HPL.dat", 4: "0"}), "--force").err
    )
    full = linpack(tmp_path, dat({3: "/dev/full", 4: "0"}))
    assert full.status == 1
    assert "No space left" in full.err


def test_too_few_ranks_is_one_message(tmp_path):
    done = linpack(tmp_path, dat({11: "2", 12: "2"}), ranks=2)
    assert (done.status, done.out) == (2, "")
    assert done.err.count("Need at least 4 processes for these tests") == 1


@pytest.mark.parametrize("n", [3_000_000, 10**12])
def test_a_size_beyond_memory_is_refused_before_any_run(tmp_path, n):
    done = linpack(tmp_path, dat({6: f"10 {n}"}))
    assert (done.status, done.out) == (2, "")
    needed = float(re.search(r"needs (\S+) GiB", done.err)[1])
    assert needed == pytest.approx(8 * n * n / 2**30, rel=0.001)


def test_a_run_that_cannot_allocate_is_skipped(tmp_path):
    (tmp_path / "HPL.dat").write_text(dat({6: "12000 10"}))
    limited = ["sh", "-c", 'ulimit -v 1000000 && exec "$0"', _programs.path("linpack")]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(limited, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("PASSED")) == (1, 1)
    assert "1 tests skipped" in done.stdout


def test_a_dry_run_needs_neither_the_ranks_nor_the_memory(tmp_path):
    done = linpack(tmp_path, dat({4: "0", 6: "1e6 2e6", 11: "8", 12: "16"}), "--dry-run")
    assert done.status == 0
    for line, n in zip(result_lines(done.out), (1e6, 2e6), strict=True):
        assert line[0].isdigit()
        assert float(line[-2]) == pytest.approx(8 * n * n / 128 / 2**30, rel=0.01)
    assert not (tmp_path / "HPL.out").exists()


def test_memory_stays_near_the_matrix(tmp_path):
    run = results(tmp_path, None, "--size", 3000, ranks=2, env={"OMP_NUM_THREADS": 1})["best"]
    share = 8 * 3000**2 / 2
    assert share < run["peak_bytes_per_rank"] < run["bytes_per_rank"] < 1.15 * share + 200 * 2**20


def test_init_fills_a_share_of_memory_and_replaces_nothing(tmp_path):
    args = ["--init", "--ranks", 24, "--nodes", 2, "--memory", "50%"]
    wrote = linpack(tmp_path, None, *args)
    [run] = results(tmp_path, None, "--dry-run")["runs"]
    assert (run["p"], run["q"], run["n"] % run["nb"]) == (4, 6, 0)
    allowed = float(re.search(r"within (\S+) GiB", wrote.out)[1])
    assert 0.9 * allowed < 12 * run["bytes_per_rank"] / 2**30 <= allowed + 0.005
    before = (tmp_path / "HPL.dat").read_text()
    assert linpack(tmp_path, None, "--init").status == 2
    assert (tmp_path / "HPL.dat").read_text() == before
    assert linpack(tmp_path, None, "--init", "--force", "--size", 50).status == 0
    assert results(tmp_path, None)["best"]["n"] == 50


def test_without_a_file_it_picks_a_size_and_a_grid(tmp_path):
    [run] = results(tmp_path, None, "--dry-run", ranks=4)["runs"]
    assert (run["p"], run["q"], run["n"] % run["nb"]) == (2, 2, 0)
    assert run["n"] > run["nb"]
    assert not any(tmp_path.iterdir())


def test_ranks_share_the_cores_unless_told_otherwise(tmp_path):
    def threads(variable):
        report = results(tmp_path, dat({12: "2"}), ranks=2, env={"OMP_NUM_THREADS": variable})
        return report["best"]["threads"]

    assert threads(None) <= max(1, len(os.sched_getaffinity(0)) // 2)
    assert threads(3) == 3


def test_mixed_precision_is_labelled_and_falls_back_visibly(tmp_path):
    refined = linpack(tmp_path, dat({6: "10 300"}), "--mixed")
    assert refined.status == 0
    assert refined.out.count("Not an official HPL result: mixed precision, refined in") == 2
    # No refinement reaches this threshold, and nor does FP64.
    done = linpack(tmp_path, dat({13: "1e-9"}), "--mixed", "--json", "--size", 60)
    [run] = json.loads(done.out)["runs"]
    assert run["refinement"] == {"iterations": 50, "converged": False}
    assert run["residual"] == results(tmp_path, dat(), "--size", 60)["best"]["residual"]
    assert "solved again in FP64" in done.err


def test_emulated_updates_are_labelled_and_as_accurate(tmp_path):
    args = ["--size", 500, 600, 700, "--block", 96, "--grid", "2x1"]
    native = results(tmp_path, None, *args, ranks=2)
    done = linpack(tmp_path, None, *args, "--json", "--gemm", "emulated", ranks=2)
    emulated = json.loads(done.out)
    assert not emulated["official"]
    assert done.err.count("Not an official HPL result: updates emulated on INT8") == 3
    ours, theirs = ([run["residual"] for run in each["runs"]] for each in (emulated, native))
    assert ours != theirs
    assert sum(ours) <= 2 * sum(theirs)


BLASES = sorted(Path("/usr/lib").glob("*/*/libblas.so.3"))
NO_BLAS = pytest.param(None, marks=pytest.mark.skip(reason="no libblas.so.3 of Debian's"))


@pytest.mark.parametrize("library", BLASES or [NO_BLAS], ids=lambda path: path and path.parent.name)
@pytest.mark.parametrize("variable", ["LD_LIBRARY_PATH", "LD_PRELOAD"])
def test_the_environment_chooses_the_blas(tmp_path, library, variable):
    preloads = variable == "LD_PRELOAD"
    # BLIS's threads spin, which on shared cores takes seconds.
    environment = {variable: library if preloads else library.parent, "OMP_NUM_THREADS": 1}
    args = ["--gemm", "blas", "--size", 131, "--block", 24, *(["--mixed"] if preloads else [])]
    report = results(tmp_path, None, *args, env=environment)
    assert report["products"].startswith(f"{library.parent}/")
    assert (report["official"], report["best"]["status"]) == (False, "passed")
    assert not preloads or report["best"]["refinement"]["converged"]


def test_the_command_passes_arguments_and_status_through(tmp_path):
    def run(*args):
        command = [sys.executable, "-m", "tilewright", "linpack", *args]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert "--gemm" in run("--help").stdout
    missing = run("--", "--odd name")
    assert missing.returncode == 2
    assert missing.stderr.startswith("tilewright linpack: --odd name: No such file")


def test_the_list_of_commands_has_it(command):
    assert "linpack" in command("--help").out


def test_a_program_that_was_not_built_names_its_packages(command, monkeypatch):
    monkeypatch.setitem(_programs.PROGRAMS, "absent", _programs.PROGRAMS["linpack"])
    done = command("absent")
    assert done.status == 2
    assert "apt-get install libopenmpi-dev" in done.err
    assert "conda install" in done.err
