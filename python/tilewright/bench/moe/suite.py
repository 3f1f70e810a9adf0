"""The layer beside its floor, a plain loop and the best grouped PyTorch.

The inputs rotate, and the result is the time per call.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import cycle, islice
from typing import Any

import numpy as np

import tilewright as tw
from tilewright import _core
from tilewright.bench import limits
from tilewright.bench.data import HAS_TORCH
from tilewright.bench.limits import Limit, Load
from tilewright.bench.moe import formula
from tilewright.bench.moe.workloads import BATCHES, WORKLOADS, Workload
from tilewright.bench.race import Race, Runner, take_turn

_QUICK = ("S1", "S3")
_TOLERANCE = {"int8": 2e-3, "bfloat16": 1e-2}
_READ_SIZES = (1 << 20, 26 << 20, 1 << 30)  # for weights that stay in L2, in L3, and in neither
_MANY_TOKENS = 256  # from here every call uses all experts, so any one call stands for the others


def races(quick: bool) -> Iterator[Race]:
    read_rate = cache(limits.read_rate)
    for name in _QUICK if quick else WORKLOADS:
        yield _race(name, WORKLOADS[name], read_rate)


def _calls(tokens: int) -> int:
    return 1 if tokens >= _MANY_TOKENS else BATCHES


def _over(inputs: Sequence[Any], call: Callable[[Any], object]) -> Runner:
    rotation, count = cycle(inputs), _calls(len(inputs[0]))

    def run() -> None:
        for x in islice(rotation, count):
            call(x)

    return run


def _race(name: str, workload: Workload, read_rate: Callable[[int], Load]) -> Race:
    weights = workload.weights()
    layer = tw.MoE(**weights, **workload.options())
    inputs = [workload.batch(seed) for seed in range(BATCHES)]
    fresh = workload.batch(BATCHES)

    peers = {}
    if workload.dtype == "int8":
        plain = partial(plain_loop, workload, weights)
        peers["plain loop"] = _over(inputs, plain)
    if HAS_TORCH:
        peers["PyTorch"] = _best_torch(workload, weights, inputs)
    else:
        peers["NumPy"] = _over(inputs, partial(formula.layer, workload, weights))
    used = [np.unique(layer.route(x)[0]) for x in inputs]
    return Race(
        name.removesuffix(" bf16"),
        workload.dtype,
        ours=_over(inputs, layer),
        error=lambda: formula.error(workload, weights, fresh, layer(fresh)),
        tolerance=_TOLERANCE[workload.dtype],
        peers=peers,
        limits={"floor": _floor(name, workload, used, read_rate)},
        calls=_calls(workload.tokens),
    )


def plain_loop(workload: Workload, weights: dict[str, Any], x: Any) -> Any:
    y = np.empty_like(x)
    _core.moe_plain_loop({**weights, "x": x, "y": y}, workload.options())
    return y


def _best_torch(workload: Workload, weights: dict[str, Any], inputs: Sequence[Any]) -> Runner:
    """Tries each form in turn, and keeps only the fastest: together they could fill the memory."""
    import torch

    from tilewright.bench.moe import peers

    tensors = [torch.from_numpy(x) for x in inputs]
    forms = peers.FLOAT_FORMS | (peers.INTEGER_FORMS if workload.dtype == "int8" else {})
    runners = (_over(tensors, peers.grouped(workload, weights, form)) for form in forms.values())
    return min(runners, key=lambda runner: min(take_turn(runner), take_turn(runner)))


def _floor(name: str, w: Workload, used: Sequence[Any], read_rate: Callable[[int], Load]) -> Limit:
    """For the router and then the experts, the longer of their arithmetic and their reading."""
    expert_bytes = 3 * w.dim * w.hidden * np.dtype(w.dtype).itemsize
    touched = (len(np.unique(np.concatenate(used))) + w.lab) * expert_bytes
    # The smallest buffer that is like the weights: at least half their size.
    read = read_rate(next((size for size in _READ_SIZES if 2 * size >= touched), _READ_SIZES[-1]))
    router = limits.vector_peak("float32")
    # S3's experts are too small for tiles to near their peak.
    experts = (name != "S3" and limits.tile_peak(w.dtype)) or limits.vector_peak(w.dtype)

    def seconds(rates: Mapping[str, float]) -> float:
        router_size = w.dim * w.experts
        routing = max(
            2 * w.tokens * router_size / rates[router.name], 4 * router_size / rates[read.name]
        )
        arithmetic = 6 * w.tokens * (w.top_k + w.lab) * w.dim * w.hidden / rates[experts.name]
        reading = [(len(ids) + w.lab) * expert_bytes / rates[read.name] for ids in used]
        return routing + float(np.maximum(arithmetic, reading).mean())

    return Limit((router, experts, read), seconds)
