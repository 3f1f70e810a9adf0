"""The layers' projections on the matrix core.

They are most of a layer's flops, and torch's float32 product runs far below peak on AMD cores.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tilewright._matmul import matmul, new_product
from tilewright._torch import register

# With fewer rows, packing the weights costs more than the faster product saves.
_MIN_ROWS = 64


def _save(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.transposed = inputs[2:]


def _backward(ctx: Any, dc: Tensor) -> tuple[Tensor | None, ...]:
    (a, b), (ta, tb) = ctx.saved_tensors, ctx.transposed
    da = db = None
    if ctx.needs_input_grad[0]:
        da = _matmul(b, dc, tb, True) if ta else _matmul(dc, b, False, not tb)
    if ctx.needs_input_grad[1]:
        db = _matmul(dc, a, True, ta) if tb else _matmul(a, dc, not ta, False)
    return da, db, None, None


_matmul = register(
    "_matmul(Tensor a, Tensor b, bool transpose_a, bool transpose_b) -> Tensor",
    run=matmul,
    allocate=new_product,
    backward=_backward,
    save=_save,
)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x [T, in] @ weight [in, out] + bias. A transposed view of a weight is used in place."""
    ours = x.is_cpu and x.dtype in (torch.float32, torch.bfloat16, torch.float16)
    if not ours or x.shape[0] < _MIN_ROWS or torch.is_autocast_enabled("cpu"):
        return x @ weight if bias is None else torch.addmm(bias, x, weight)
    transposed = weight.stride(1) != 1
    y: Tensor = _matmul(x, weight.T if transposed else weight, False, transposed)
    return y if bias is None else y.add_(bias)
