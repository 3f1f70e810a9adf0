"""The forward planner's view of a batch: the tile model's ranking, and the four schedules."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tilewright import _core
from tilewright.hstu.arguments import SCHEDULERS

# A plan lists every task and counts every tile, so these keep it to a second or two.
MAX_LENGTH = 1 << 19
MAX_HEAD_TOKENS = 1 << 26


@dataclass(frozen=True)
class Rates:
    """A machine's peak in flops a second, and its bandwidths in bytes a second."""

    peak: float
    cache: float
    memory: float


ASCEND_910B = Rates(peak=352e12, cache=7.8e12, memory=1.6e12)


def plan(
    lengths: Sequence[int], targets: Sequence[int], rates: Rates, **request: Any
) -> dict[str, Any]:
    """`request` has heads, head_dim, workers, causal, max_attn_len, dtype and ascend."""
    if max(lengths) > MAX_LENGTH or sum(lengths) * request["heads"] > MAX_HEAD_TOKENS:
        raise ValueError(
            f"plan: lengths may be at most {MAX_LENGTH} each, and {MAX_HEAD_TOKENS} in all "
            f"over all heads; got up to {max(lengths)}, and {sum(lengths) * request['heads']}"
        )
    found = _core.hstu_plan({"lengths": list(lengths), "targets": list(targets), **request})
    loads = dict(zip(SCHEDULERS, found.pop("loads"), strict=True))
    found["candidates"] = [_rated(rates, *tile) for tile in found["candidates"]]
    found["schedules"] = {name: _summary(own, found["largest_task"]) for name, own in loads.items()}
    return found


def _rated(rates: Rates, queries: int, keys: int, size: int, intensity: float) -> dict[str, float]:
    needed = rates.peak / intensity
    return {
        "queries": queries,
        "keys": keys,
        "bytes": size,
        "intensity": intensity,
        "needed_bandwidth": needed,
        "needed_hit_rate": max(0.0, (needed - rates.memory) / (rates.cache - rates.memory)),
    }


def _summary(loads: list[int], largest_task: int) -> dict[str, Any]:
    mean = sum(loads) / len(loads)
    return {
        "loads": loads,
        "makespan": max(loads),
        "over_mean": max(loads) / mean if mean else 1.0,
        # No schedule beats the larger of the mean load and the largest task.
        "over_bound": max(loads) / max(mean, largest_task) if mean else 1.0,
    }
