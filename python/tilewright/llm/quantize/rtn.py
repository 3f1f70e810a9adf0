"""Rounding one matrix, and the method that does nothing else. See src/llm/gptq/rounding.h."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from tilewright import _core
from tilewright._arrays import Front
from tilewright.llm.description import Linear
from tilewright.llm.device import CPU, Device
from tilewright.llm.quantize.plan import Plan
from tilewright.llm.sources import Source
from tilewright.llm.tensors import Array
from tilewright.llm.weights import CODES_PER_WORD, Weights, ceil_div

_FRONT = Front("round_weights")


def round_weights(
    matrix: Array,
    group_size: int,
    *,
    symmetric: bool = True,
    clips: bool = False,
    factor: "_core.Factor | None" = None,
    device: Device = CPU,
) -> Weights:
    """The scales have the matrix's type, to which vLLM would convert them anyway."""
    outputs, inputs = matrix.shape
    by_group = (outputs, inputs // group_size)
    rounded = Weights(
        matrix=np.empty((outputs, ceil_div(inputs, CODES_PER_WORD)), np.int32),
        inputs=inputs,
        scales=np.empty(by_group, matrix.dtype),
        group_size=group_size,
        zeros=None if symmetric else np.empty(by_group, np.int8),
    )
    options: dict[str, object] = {"group_size": group_size, "clips": clips, "device": device.index}
    options |= {"factor": factor} if factor else {}
    _FRONT.call(_core.round_weights, {"weights": matrix, **rounded.by_row()}, options)
    return rounded


def round_source(
    plan: Plan, source: Source, *, clips: bool = False, factor: "_core.Factor | None" = None
) -> Weights:
    stored, floats = source.tensors["matrix"], source.read()
    try:
        rounded = round_weights(
            floats.matrix,
            plan.group_size,
            symmetric=plan.symmetric,
            clips=clips,
            factor=factor,
            device=plan.device,
        )
    except ValueError as error:
        raise ValueError(f"{stored.path}: {stored.name}: {error}") from None
    return replace(rounded, bias=floats.bias)


def round_model(
    plan: Plan, progress: Callable[[int, int], None], *, clips: bool
) -> Iterator[tuple[Linear, Weights]]:
    sources = plan.sources
    for done, source in enumerate(sources):
        progress(done, len(sources))
        yield source.linear, round_source(plan, source, clips=clips)
