"""tilewright::rmsnorm, its backward, and rmsnorm_out, which writes to the caller's tensors.

One operator serves both functions: it returns [y], or with a residual [y, residual_out].
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tilewright._torch import register, register_writer
from tilewright._torch.inference import forbid_backward
from tilewright.norm import kernels

_INPUTS = "Tensor x, Tensor? residual, Tensor? weight, Tensor? gate"
_OPTIONS = "float eps, float weight_offset"


def _present(tensors: Sequence[Tensor | None]) -> list[Tensor]:
    return [tensor for tensor in tensors if tensor is not None]


def _run(x: Tensor, residual: Any, weight: Any, gate: Any, *options: Any) -> list[Tensor]:
    return _present(kernels.forward(x, residual, weight, gate, None, None, options))


def _write(x: Tensor, residual: Any, weight: Any, gate: Any, *rest: Any) -> None:
    y, residual_out, *options = rest
    kernels.forward(x, residual, weight, gate, y, residual_out, tuple(options))


def _save(ctx: Any, inputs: Sequence[Any], output: list[Tensor]) -> None:
    *tensors, eps, weight_offset, _ = inputs
    ctx.save_for_backward(*tensors)
    ctx.set_materialize_grads(False)  # the last layer's residual_out is never used
    ctx.options = (eps, weight_offset)


def _backward(ctx: Any, by_outputs: Sequence[Tensor | None]) -> tuple[Tensor | None, ...]:
    needs_x, needs_residual, needs_weight, needs_gate = ctx.needs_input_grad[:4]
    dy, dresidual_out = (*by_outputs, None)[:2]
    dx, dweight, dgate = dresidual_out, None, None
    if dy is not None:
        wanted = (needs_x or needs_residual, needs_weight, needs_gate)
        found = iter(_backward_op(wanted, dy, dresidual_out, *ctx.saved_tensors, *ctx.options))
        dx, dweight, dgate = (next(found) if want else None for want in wanted)
    return dx if needs_x else None, dx if needs_residual else None, dweight, dgate, None, None, None


_forward_op = register(
    f"rmsnorm({_INPUTS}, {_OPTIONS}, int rounding) -> Tensor[]",
    run=_run,
    allocate=lambda x, residual, *_: _present(kernels.new_outputs(x, residual)),
    backward=_backward,
    save=_save,
)
_out_op = register_writer(
    f"rmsnorm_out({_INPUTS}, Tensor(a!) y, Tensor(b!)? residual_out, {_OPTIONS}, int rounding)"
    " -> ()",
    run=_write,
)
_backward_op = register(
    f"rmsnorm_backward(bool[] wanted, Tensor dy, Tensor? dresidual_out, {_INPUTS}, {_OPTIONS})"
    " -> Tensor[]",
    run=kernels.backward,
    allocate=lambda wanted, _dy, _dsum, x, _residual, weight, gate, *_: kernels.new_gradients(
        wanted, x, weight, gate
    ),
)


def forward(
    x: Any, residual: Any, weight: Any, gate: Any, y: Any, residual_out: Any, options: Any
) -> tuple[Any, Any]:
    """As `kernels.forward`, through torch's dispatcher."""
    if y is None:
        outputs = _forward_op(x, residual, weight, gate, *options)
        return outputs[0], None if residual is None else outputs[1]
    tensors = (x, residual, weight, gate, y, residual_out)
    # First, so that torch refuses to overwrite a leaf while it still has its values. The outputs
    # count as sources too: their history is that of values which are about to go.
    op = f"{kernels.front_for(residual).op} with out="
    forbid_backward(op, _present((y, residual_out)), tensors)
    with torch.no_grad():
        _out_op(*tensors, *options)
    return y, residual_out
