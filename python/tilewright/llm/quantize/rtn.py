"""Round-to-nearest: the method that needs no calibration. src/llm/gptq/grid.h has its grids."""

from collections.abc import Iterator

import numpy as np

from tilewright import _core
from tilewright._arrays import Front
from tilewright.llm.description import Linear
from tilewright.llm.quantize.plan import Plan
from tilewright.llm.tensors import Array
from tilewright.llm.weights import CODES_PER_WORD, Weights, ceil_div

_FRONT = Front("round_to_nearest")


def round_to_nearest(matrix: Array, group_size: int, *, symmetric: bool = True) -> Weights:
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
    arrays = {"weights": matrix, **rounded.by_row()}
    _FRONT.call(_core.round_to_nearest, arrays, {"group_size": group_size})
    return rounded


def round_model(plan: Plan) -> Iterator[tuple[Linear, Weights]]:
    for source in plan.sources:
        stored = source.tensors["matrix"]
        try:
            rounded = round_to_nearest(stored.read(), plan.group_size, symmetric=plan.symmetric)
        except ValueError as error:
            raise ValueError(f"{stored.path}: {stored.name}: {error}") from None
        yield source.linear, rounded
