"""The native MPI programs, which pip builds beside the module where their packages exist."""

import os
import signal
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn

from tilewright._extras import MissingExtraError

# Read before any OpenMP runtime is loaded: under OMP_PROC_BIND that pins this thread to one core,
# and a program would inherit the pinning.
CPUS_AT_START = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None


@dataclass(frozen=True)
class Program:
    summary: str
    apt: str = "libopenmpi-dev libcli11-dev nlohmann-json3-dev"
    conda: str = "openmpi cli11 nlohmann_json"


PROGRAMS = {
    "linpack": Program("Run the Linpack benchmark from an HPL.dat, alone or under mpirun."),
    "bbh": Program(
        "Evolve two black holes through their merger, alone or under mpirun.",
        apt=f"{Program.apt} libtomlplusplus-dev libopenblas-dev",
        conda=f"{Program.conda} tomlplusplus openblas",
    ),
}


def location(name: str) -> Path:
    """Where an executable is, if it was built."""
    module = find_spec("tilewright._core")
    assert module is not None
    return Path(str(module.origin)).parent / "bin" / f"tilewright-{name}"


def path(name: str) -> Path:
    """The executable of a program. If it was not built, the error says what to install."""
    executable = location(name)
    if not executable.exists():
        program = PROGRAMS[name]
        raise MissingExtraError(
            f"{name} was not built, because it needs system packages. Get them with\n"
            f"  sudo apt-get install {program.apt}\n"
            f"or\n  conda install -c conda-forge {program.conda}\n"
            "and install tilewright again, with pip's --force-reinstall --no-cache-dir"
        )
    return executable


def execute(name: str, arguments: Sequence[str]) -> NoReturn:
    """Becomes the program, so that a launcher's signals and its exit status need no relay."""
    executable = path(name)
    if CPUS_AT_START:
        os.sched_setaffinity(0, CPUS_AT_START)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(executable, [str(executable), *arguments])
