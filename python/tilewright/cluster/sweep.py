"""Linpack over lists of N, NB, grid and binding: one batch job for each grid and binding."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from math import ceil

from tilewright import _programs
from tilewright.cluster import host, jobs, services
from tilewright.cluster.model import Grid
from tilewright.cluster.nodes import NODES, Cluster, ClusterError

BINDINGS = {"none": "", "core": "pin-rank "}  # what goes before the program
MAX_VALUES = 20  # in one of Linpack's lists
_MEMORY_SHARE = 0.7  # of a node's, for the matrix; ranks' buffers and the host need the rest
_RESULT = re.compile(
    r"^W[RC]\S+ +(\d+) +(\d+) +(\d+) +(\d+) +\S+ +(\S+)$.*?= *(\S+) \.+ (PASSED|FAILED)$",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Run:
    n: int
    nb: int
    p: int
    q: int
    binding: str
    gflops: float
    residual: float
    passed: bool


@dataclass(frozen=True)
class Sweep:
    sizes: Sequence[int]
    blocks: Sequence[int]
    grids: Sequence[Grid]
    bindings: Sequence[str] = ("none",)

    def __post_init__(self) -> None:
        """Refuses what could never run, before any job has."""
        for option, values in (("--n", self.sizes), ("--nb", self.blocks)):
            if len(values) > MAX_VALUES:
                raise ValueError(f"{option} may list {MAX_VALUES} values, got {len(values)}")
        n, slots = max(self.sizes), len(NODES) * services.cpus_per_node()
        memory = _MEMORY_SHARE * host.memory_bytes() / len(NODES)
        for p, q in self.grids:
            if p * q > slots:
                raise ValueError(f"--grid {p}x{q} needs {p * q} CPUs, but the nodes have {slots}")
            needed = 8 * n**2 / (p * q) * ceil(p * q / len(NODES))
            if needed > memory:
                raise ValueError(
                    f"N = {n} on {p}x{q} needs {needed / 2**30:.1f} GiB on a node, which has "
                    f"{memory / 2**30:.1f} GiB for it"
                )
        if unknown := [binding for binding in self.bindings if binding not in BINDINGS]:
            raise ValueError(f"--bind must list {' or '.join(BINDINGS)}, got {unknown[0]!r}")

    def script(self, grid: Grid, binding: str) -> bytes:
        p, q = grid
        return services.config(
            "linpack.sbatch",
            nodes=min(p * q, len(NODES)),
            ranks=p * q,
            sizes=" ".join(map(str, self.sizes)),
            blocks=" ".join(map(str, self.blocks)),
            grid=f"{p}x{q}",
            binder=BINDINGS[binding],
        ).encode()


def run(
    cluster: Cluster,
    sweep: Sweep,
    seconds: int,
    show: Callable[[bytes], None],
    say: Callable[[str], None],
) -> list[Run]:
    """The jobs run in turn, each for `seconds` at most, so that they do not slow each other."""
    _programs.path("linpack")

    def attempt(grid: Grid, binding: str) -> tuple[jobs.Outcome, list[Run]]:
        output = bytearray()

        def keep(news: bytes) -> None:
            output.extend(news)
            show(news)

        job = jobs.submit(cluster, "linpack.sbatch", sweep.script(grid, binding))
        say(f"Submitted job {job}: grid {grid[0]}x{grid[1]}, binding {binding}.")
        outcome = jobs.follow(cluster, job, seconds, keep)
        return outcome, results(output.decode(errors="replace"), binding)

    runs = []
    for grid, binding in product(sweep.grids, sweep.bindings):
        outcome, found = attempt(grid, binding)
        if outcome.state == "FAILED" and not found:
            # Open MPI's start across nodes has been seen to crash, about once in 70 times.
            say(f"{outcome}\nIt failed before any result, so it gets a second try.")
            outcome, found = attempt(grid, binding)
        complete = len(found) == len(sweep.sizes) * len(sweep.blocks)
        if not complete or (outcome.status != 0 and all(run.passed for run in found)):
            raise ClusterError(f"the sweep stopped. {outcome}")
        say(str(outcome))
        runs += found
    return runs


def results(output: str, binding: str) -> list[Run]:
    """From HPL's lines."""
    return [
        Run(int(n), int(nb), int(p), int(q), binding, float(rate), float(residual), end == "PASSED")
        for n, nb, p, q, rate, residual, end in _RESULT.findall(output)
    ]
