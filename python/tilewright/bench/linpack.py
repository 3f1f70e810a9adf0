"""`tilewright linpack` on a 1 x 2 grid, beside HPL, its own `--mixed`, and Debian's BLASes.

Each runner is a whole program under Open MPI's mpirun, and its time is the one that it reports.
The error is the scaled residual.
"""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tilewright import _programs
from tilewright.bench.hpcc_peer import Hpl
from tilewright.bench.race import Race, Runner, Timed

_RANKS = 2
_SIZES, _BLAS_SIZE, _QUICK_SIZE = (8000, 16000), 4000, 1000
_THRESHOLD = 16
# These would change OpenBLAS's kernels, and with them the peer.
_UNSET = ["env", "-u", "OPENBLAS_CORETYPE", "-u", "OPENBLAS_L2_SIZE", "OMP_NUM_THREADS=1"]
LAUNCHER = [*_UNSET, "mpirun", "--allow-run-as-root", "--oversubscribe", "-n", str(_RANKS)]
_BLAS_FOLDERS = {"reference BLAS": "blas", "BLIS": "blis-*", "OpenBLAS": "openblas-*"}


def races(quick: bool) -> Iterator[Race]:
    _programs.path("linpack")
    if not shutil.which("mpirun"):
        raise RuntimeError("bench linpack needs Open MPI's mpirun: apt-get install openmpi-bin")
    blases = installed_blases()
    n = _QUICK_SIZE if quick else _BLAS_SIZE
    on_blas = partial(timed, n, "--gemm", "blas")
    yield race(n, {f"on {name}": partial(on_blas, blas=blas) for name, blas in blases.items()})
    for n in (_QUICK_SIZE,) if quick else _SIZES:
        peers: dict[str, Runner] = {"--mixed": partial(timed, n, "--mixed")}
        if Hpl.installed() and "OpenBLAS" in blases:
            yield _race_with_hpl(n, peers, blases["OpenBLAS"])
        else:
            yield race(n, peers)


def installed_blases() -> dict[str, dict[str, str]]:
    """For each, the environment that chooses it."""
    return {
        name: {"LD_PRELOAD": str(library)}
        for name, folder in _BLAS_FOLDERS.items()
        for library in sorted(Path("/usr/lib").glob(f"*/{folder}/libblas.so.3"))
    }


def report(n: int, *options: str, blas: Mapping[str, str] | None = None) -> dict[str, Any]:
    command = [*LAUNCHER, str(_programs.path("linpack")), "--json", "--size", str(n), *options]
    environment = {**os.environ, **(blas or {})}
    with TemporaryDirectory() as folder:  # which has no HPL.dat
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"linpack failed at N = {n}:\n{done.stderr}")
    return dict(json.loads(done.stdout))


def timed(n: int, *options: str, blas: Mapping[str, str] | None = None) -> Timed:
    return Timed(report(n, *options, blas=blas)["best"]["seconds"])


def race(n: int, peers: Mapping[str, Runner], note: str = "") -> Race:
    # Runs are long, so the one that is checked also serves as the first round.
    first = report(n)["best"]
    unused = [Timed(first["seconds"])]
    return Race(
        f"N {n}, NB {first['nb']}{note}",
        "float64",
        ours=lambda: unused.pop() if unused else timed(n),
        error=lambda: first["residual"],
        tolerance=_THRESHOLD,
        peers=peers,
        flops=2 / 3 * n**3 + 1.5 * n**2,
    )


def _race_with_hpl(n: int, peers: Mapping[str, Runner], openblas: Mapping[str, str]) -> Race:
    # OpenBLAS's description ends with its kernels' name and then its limit on threads.
    core = report(0, "--gemm", "blas", blas=openblas)["products"].split()[-2]
    hpl = Hpl(LAUNCHER, _RANKS, openblas)
    best = hpl.best_setting(n)
    peers = {f"HPL on OpenBLAS {core}": lambda: Timed(hpl.seconds(n, best)), **peers}
    return race(n, peers, f" (HPL: {best.block}, depth {best.depth})")
