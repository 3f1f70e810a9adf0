"""The one way that anything is timed: check the result, then let all runners take turns."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tilewright._arrays import is_torch
from tilewright.bench.limits import Limit

Runner = Callable[[], object]

ROUNDS = 10
FEW_ROUNDS = 3  # for --quick, and for a runner that takes longer than _LONG_SECONDS
_LONG_SECONDS = 0.5
# A short runner repeats for this long in each turn, so that its best call finds the caches and the
# threads as it would in a loop of its own, and not as the previous runner left them.
_TURN_SECONDS = 0.04


@dataclass(frozen=True)
class Timed:
    """What a runner returns if it keeps its own time, as a program with a set-up does."""

    seconds: float


@dataclass(frozen=True)
class Race:
    """One workload. A suite yields these one at a time, so that their data need not coexist."""

    workload: str
    dtype: str
    ours: Runner
    error: Callable[[], float]
    """Of our result, against an independent one."""
    tolerance: float
    peers: Mapping[str, Runner] = field(default_factory=dict)
    flops: float | None = None
    """Useful ones only."""
    limits: Mapping[str, Limit] = field(default_factory=dict)
    calls: int = 1
    """That each runner makes in one run. Flops, limits and results are for a single call."""
    rest_seconds: float = 0
    """A pause after each turn of `ours`, if its threads go on spinning and would slow the next."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """For a suite's own report. `error` may add to them. A "note" is shown below the table."""


@dataclass(frozen=True)
class Result:
    op: str
    workload: str
    dtype: str
    error: float
    seconds: float
    median_seconds: float
    """Of the turns' bests: its distance from `seconds` shows how noisy the machine was."""
    gflops: float | None
    share_of: dict[str, float]
    """For each limit, the least possible time divided by ours."""
    speedup_over: dict[str, float]
    """For each peer, its time divided by ours."""
    peer_seconds: dict[str, float]
    details: dict[str, Any]


def relative_error(got: Any, expected: Any) -> float:
    """max|got - expected| / max|expected|."""
    got, expected = (
        x.detach().double().numpy() if is_torch(x) else np.asarray(x, np.float64)
        for x in (got, expected)
    )
    return float(np.abs(got - expected).max() / np.abs(expected).max())


def worst_error(got: Any, expected: Any) -> float:
    """The largest relative error among pairs of arrays; NaN if any is."""
    return float(np.max([relative_error(*pair) for pair in zip(got, expected, strict=True)]))


def _own_time(result: object) -> float | None:
    return result.seconds if isinstance(result, Timed) else None


def take_turn(runner: Runner) -> float:
    """The best time of one call, in seconds."""
    best, turn_start = float("inf"), time.perf_counter()
    while True:
        start = time.perf_counter()
        own_time = _own_time(runner())
        end = time.perf_counter()
        best = min(best, own_time or end - start)
        if end - turn_start >= _TURN_SECONDS:
            return best


def run_race(op: str, race: Race, rounds: int) -> Result:
    return run_together(op, [race], rounds)[0]


def run_together(op: str, races: Sequence[Race], rounds: int) -> list[Result]:
    """The runners of all races take turns. One that several races share is timed once."""
    errors = [_checked_error(op, race) for race in races]
    loads = {x.name: x for race in races for limit in race.limits.values() for x in limit.loads}
    runners = [race.ours for race in races] + [load.run for load in loads.values()]
    runners += [peer for race in races for peer in race.peers.values()]
    times: dict[Runner, list[float]] = {runner: [] for runner in runners}
    rests = {race.ours: race.rest_seconds for race in races}
    for done in range(rounds):
        for runner, turns in times.items():
            if done < FEW_ROUNDS or min(turns) < _LONG_SECONDS:
                turns.append(take_turn(runner))
                time.sleep(rests.get(runner, 0))
    rates = {name: load.amount / min(times[load.run]) for name, load in loads.items()}
    return [_result(op, *pair, times, rates) for pair in zip(races, errors, strict=True)]


def _checked_error(op: str, race: Race) -> float:
    error = race.error()
    if not error <= race.tolerance:
        raise RuntimeError(
            f"{op} {race.workload} {race.dtype}: the result's error is {error:.2g}, "
            f"over the limit of {race.tolerance:g}"
        )
    return error


def _result(
    op: str, race: Race, error: float, times: Mapping[Runner, list[float]], rates: dict[str, float]
) -> Result:
    seconds = min(times[race.ours]) / race.calls
    peer_seconds = {name: min(times[peer]) / race.calls for name, peer in race.peers.items()}
    return Result(
        op=op,
        workload=race.workload,
        dtype=race.dtype,
        error=error,
        seconds=seconds,
        median_seconds=float(np.median(times[race.ours])) / race.calls,
        gflops=race.flops / seconds / 1e9 if race.flops else None,
        share_of={name: limit.seconds(rates) / seconds for name, limit in race.limits.items()},
        speedup_over={name: peer / seconds for name, peer in peer_seconds.items()},
        peer_seconds=peer_seconds,
        details=dict(race.details),
    )
