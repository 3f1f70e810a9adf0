"""Linpack's time on a P x Q grid, from one rank's rate and the network's latency and bandwidth.

A message of b bytes takes latency + b / bandwidth, each rank has a link of its own, and the switch
is never the limit. Time is summed over the panels, for the rank with the most rows and columns.
Nothing overlaps, except that look-ahead spreads the panels' arithmetic over the process columns.
"""

from dataclasses import dataclass
from math import ceil, log2

Grid = tuple[int, int]
MAX_PANELS = 10**6  # a second's work


@dataclass(frozen=True)
class Hardware:
    gflops: float  # of one rank, in a Linpack run of its own
    latency_us: float
    gbit_per_s: float


@dataclass(frozen=True)
class Time:
    """In seconds."""

    compute: float
    bandwidth: float
    latency: float

    @property
    def total(self) -> float:
        return self.compute + self.bandwidth + self.latency


def flops(n: int) -> float:
    """As HPL counts them."""
    return 2 / 3 * n**3 + 3 / 2 * n**2


def predict(n: int, nb: int, grid: Grid, hardware: Hardware) -> Time:
    if n > nb * MAX_PANELS:
        raise ValueError(f"N / NB must be at most {MAX_PANELS}, got {n} / {nb}")
    p, q = grid
    tree = ceil(log2(p))  # steps of an all-reduce in a process column
    work = words = messages = 0.0
    for first in range(0, n, nb):
        width = min(nb, n - first)
        rows, columns = (_most(n - first - width, nb, ranks) for ranks in grid)
        # The panel, with one all-reduce of two rows for each pivot.
        work += width**2 * (rows + 2 / 3 * width) / q
        messages += width * tree
        words += width * tree * 2 * width
        # Its broadcast along process rows. In a ring, a rank forwards one panel as the next comes.
        if q > 1:
            messages += 1
            words += width * (rows + width)
        # The swap: the top rows leave for their new owners, and then all gather U.
        messages += tree + p - 1
        words += 2 * (p - 1) / p * width * columns
        # The triangular solve, which every process row repeats, and the update.
        work += width**2 * columns + 2 * width * rows * columns
    return Time(
        compute=work / (hardware.gflops * 1e9),
        bandwidth=64 * words / (hardware.gbit_per_s * 1e9),
        latency=messages * hardware.latency_us * 1e-6,
    )


def _most(length: int, nb: int, ranks: int) -> int:
    """The first rank's share of `length` rows or columns, dealt out in blocks."""
    rounds, rest = divmod(length, nb * ranks)
    return rounds * nb + min(rest, nb)
