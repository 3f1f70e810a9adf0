"""`tilewright bench gemm`. Speed is never asserted."""

import csv
import json

import numpy as np
import pytest

from support.core import run_python
from tilewright.bench.gemm.workload import Workload, uniform
from tilewright.bench.race import Race, run_together


def test_the_generator_is_one_xorshift_stream():
    state, expected = 77, []
    for _ in range(15):
        state ^= state << 13 & 2**64 - 1
        state ^= state >> 7
        state ^= state << 17 & 2**64 - 1
        expected.append(2 * (state >> 11) * 2.0**-53 - 1)
    assert uniform(77, 3, 5).ravel().tolist() == expected


def test_errors_are_against_the_exact_product():
    work = Workload(20)
    rounded = (work.a.astype(np.longdouble) @ work.b).astype(np.float64)
    assert 2e-17 < work.errors(rounded)[0] < 8e-17
    assert work.errors(rounded + 1e-6)[1] == pytest.approx(1e-6)


def test_races_that_share_a_peer_share_its_time():
    races = [Race(name, "float64", lambda: 0, float, 1, {"peer": int}) for name in "ab"]
    first, second = run_together("op", races, 1)
    assert first.peer_seconds == second.peer_seconds


def test_the_table_the_plot_and_the_labs_csv(command, tmp_path):
    files = "--csv", tmp_path / "lab.csv", "--plot", tmp_path / "gemm.svg"
    done = command("bench", "gemm", "--quick", "--size", 48, *files)
    assert done.status == 0
    for text in (done.out, files[3].read_text()):
        assert all(name in text for name in ("automatic", "slices", "classic", "our DGEMM"))
    header, *rows = csv.reader(files[1].read_text().splitlines())
    columns = "size_M,size_N,size_K,method,splits,time_ms,gflops,max_abs_err,l2_rel_err"
    assert header == columns.split(",")
    row = next(row for row in rows if row[:5] == ["48", "48", "48", "classic", "4"])
    assert float(row[5]) * float(row[6]) == pytest.approx(2 * 48**3 / 1e6, rel=1e-4)
    assert 1e-10 < float(row[8]) < 8e-10
    assert "--force" in command("bench", "gemm", *files[:2]).err
    assert "only OP" in command("bench", "matmul", "--size", 48).err


def test_the_quick_run_needs_no_torch():
    source = """
    import sys
    sys.modules["torch"] = None
    sys.argv[1:] = ["bench", "gemm", "--quick", "--json"]
    from tilewright.cli import main
    main()
    """
    automatic = json.loads(run_python(source))["results"][0]
    assert set(automatic["speedup_over"]) == {"NumPy", "our DGEMM"}
    share = automatic["share_of"]
    assert automatic["details"]["products"] == automatic["details"]["terms"] > 0
    assert set(share) == {"int8 peak", "f64 peak"}
