"""The model of time, against Linpack on the mini cluster with its links slowed.

No constant is fitted: the rate comes from a run on one rank, and the link from a ping-pong.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tilewright import _programs
from tilewright.cluster import host, model, network, sweep
from tilewright.cluster.model import Grid, Hardware
from tilewright.cluster.nodes import NODES, Cluster, ClusterError

_JOB_SECONDS = 600


@dataclass(frozen=True)
class Comparison:
    p: int
    q: int
    link_limit: float | None  # Gbit/s
    hardware: Hardware  # as measured, and as given to the model
    measured_seconds: float
    model_seconds: float


def compare(
    cluster: Cluster, n: int, nb: int, grids: Sequence[Grid], limits: Sequence[float], rounds: int
) -> Iterator[Comparison]:
    """Each time is the best of `rounds`. Links are as fast as they can be, and then each limit."""
    if any(p * q > len(NODES) for p, q in grids):
        raise ValueError(
            f"--grid may have {len(NODES)} ranks at most, since each needs its own link"
        )
    _programs.path("linpack")

    def best_gflops(grid: Grid) -> float:
        plan = sweep.Sweep([n] * rounds, [nb], [grid], ["core"])
        runs = sweep.run(cluster, plan, _JOB_SECONDS, lambda _: None, lambda _: None)
        if not all(run.passed for run in runs):
            raise ClusterError(f"Linpack failed its check on {grid[0]}x{grid[1]}")
        return max(run.gflops for run in runs)

    rate = best_gflops((1, 1))
    try:
        for limit in (None, *limits):
            network.limit_rate(cluster, limit)
            launch = ("srun", "-I10", "-N2", "pin-rank", _programs.location("mpi-probe"), "--link")
            link = json.loads(cluster.machine().run(*launch, root=False, seconds=_JOB_SECONDS))
            for p, q in grids:
                share = min(1, len(host.cores()) / (p * q))  # of a core, for each rank
                hardware = Hardware(rate * share, link["latency_us"], link["gbit_per_s"])
                measured = model.flops(n) / (best_gflops((p, q)) * 1e9)
                predicted = model.predict(n, nb, (p, q), hardware).total
                yield Comparison(p, q, limit, hardware, measured, predicted)
    finally:
        network.limit_rate(cluster, None)
