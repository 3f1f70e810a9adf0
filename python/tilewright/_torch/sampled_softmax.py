"""tilewright::sampled_softmax_loss and its backward."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tilewright._torch import register
from tilewright.sampled_softmax import kernels

_PARAMETERS = (
    "Tensor h, Tensor table, Tensor positives, Tensor negatives, float temperature, bool normalize"
)


def _save(ctx: Any, inputs: Sequence[Any], output: tuple[Tensor, Tensor]) -> None:
    _, *arrays, temperature, normalize = inputs
    ctx.save_for_backward(output[1], *arrays)
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)
    ctx.options = (temperature, normalize)


def _backward(ctx: Any, dloss: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
    if dloss is None:  # autograd's zero, which _save has asked it not to materialise
        return (None,) * len(ctx.needs_input_grad)
    saved, *arrays = ctx.saved_tensors
    wanted = ctx.needs_input_grad[1:3]
    dh, dtable = _backward_op(dloss, saved, wanted, *arrays, *ctx.options)
    return None, dh if wanted[0] else None, dtable if wanted[1] else None, None, None, None, None


_forward_op = register(
    f"sampled_softmax_loss(bool save, {_PARAMETERS}) -> (Tensor, Tensor)",
    run=lambda save, *args: kernels.forward(*args, save=save),
    allocate=lambda save, *args: kernels.new_outputs(*args, save=save),
    backward=_backward,
    save=_save,
)
_backward_op = register(
    f"sampled_softmax_loss_backward(Tensor dloss, Tensor saved, bool[] wanted, {_PARAMETERS})"
    " -> Tensor[]",
    run=kernels.backward,
    allocate=lambda _dloss, _saved, wanted, *args: kernels.new_gradients(wanted, *args),
)


def loss(h: Tensor, table: Tensor, *rest: Any) -> Any:
    save = torch.is_grad_enabled() and (h.requires_grad or table.requires_grad)
    return _forward_op(save, h, table, *rest)[0]
