"""`tilewright bench linpack`. Speed is never asserted."""

import pytest

from support.mpi import ENVIRONMENT
from tilewright import bench
from tilewright.bench import linpack
from tilewright.bench.hpcc_peer import Hpl, Setting
from tilewright.bench.race import Timed, run_race


@pytest.fixture(autouse=True)
def _shared_cores(monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


def test_it_runs_only_when_named():
    assert "linpack" not in bench.choose([], quick=False, ablate=False)
    assert "linpack" in bench.choose(["linpack"], quick=True, ablate=False)


def test_a_race_takes_the_times_that_programs_report():
    result = run_race("linpack", linpack.race(200, {"peer": lambda: Timed(1000)}), rounds=1)
    assert 0 < result.error < 0.1
    assert result.peer_seconds == {"peer": 1000}


@pytest.mark.skipif(not Hpl.installed(), reason="Debian's hpcc is not installed")
def test_hpcc_solves_the_size_that_is_asked():
    assert Hpl(linpack.LAUNCHER, 2, {}).seconds(300, Setting(32)) > 0
