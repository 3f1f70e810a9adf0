"""Results of operators that have no backward pass: using them is fine, and `backward()` raises."""

from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from tilewright._torch import register


def _refuse(op: str, gradient: Tensor, shape: list[int]) -> NoReturn:
    raise RuntimeError(f"{op} has no backward pass: it is for inference")


# An operator of its own, so that it raises when a backward pass runs, not when one is compiled.
refuse_backward = register(
    "refuse_backward(str op, Tensor gradient, SymInt[] shape) -> Tensor",
    run=_refuse,
    allocate=lambda op, gradient, shape: gradient.new_empty(shape),
)


def _save(ctx: Any, inputs: tuple[str, Tensor], output: Tensor) -> None:
    ctx.op, ctx.shape = inputs[0], inputs[1].shape


# Adding -0 changes no value, but ties the sum to `source`.
_tether = register(
    "tether(str op, Tensor source) -> Tensor",
    run=lambda op, source: source.new_full((), -0.0),
    allocate=lambda op, source: source.new_empty(()),
    backward=lambda ctx, gradient: (None, refuse_backward(ctx.op, gradient, ctx.shape)),
    save=_save,
)


def forbid_backward(op: str, outputs: Sequence[Tensor], inputs: Sequence[Tensor | None]) -> None:
    """Without this, results that were written outside autograd would pass for constants."""
    if not torch.is_grad_enabled():
        return
    tethers = [_tether(op, x) for x in inputs if x is not None and x.requires_grad]
    if tethers:
        zero = sum(tethers[1:], tethers[0])
        for output in outputs:
            output.add_(zero)
