"""tilewright::emulated_gemm, and emulated_gemm_out, which writes to the caller's tensor.

What a call chose depends on the data, so it leaves an operator as a tensor of four numbers.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tilewright._torch import register, register_writer
from tilewright._torch.inference import forbid_backward
from tilewright.gemm import kernels
from tilewright.gemm.kernels import Info, Options

_OPTIONS = "int scheme, int? terms, bool prune, float alpha, float beta, bool info"


def _new_info(a: Tensor, options: Sequence[Any]) -> Tensor:
    """Empty unless it is wanted: sending the numbers to a GPU would wait for its stream."""
    return a.new_empty(4 if Options(*options).info else 0, dtype=torch.float64)


def _fill(chosen: Tensor, info: Info) -> Tensor:
    if chosen.numel():
        chosen.copy_(torch.tensor(info, dtype=torch.float64, device="cpu"))
    return chosen


def _run(a: Tensor, b: Tensor, *options: Any) -> tuple[Tensor, Tensor]:
    c, info = kernels.multiply(a, b, None, Options(*options))
    return c, _fill(_new_info(a, options), info)


def _write(a: Tensor, b: Tensor, c: Tensor, chosen: Tensor, *options: Any) -> None:
    _, info = kernels.multiply(a, b, c, Options(*options))
    _fill(chosen, info)


def _save(ctx: Any, inputs: Sequence[Any], output: tuple[Tensor, Tensor]) -> None:
    a, b, *options = inputs
    ctx.save_for_backward(a, b)
    ctx.mark_non_differentiable(output[1])
    ctx.options = Options(*options)._replace(info=False)


def _backward(ctx: Any, dc: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    a, b = ctx.saved_tensors
    da = _product_op(dc, b.T, *ctx.options)[0] if ctx.needs_input_grad[0] else None
    db = _product_op(a.T, dc, *ctx.options)[0] if ctx.needs_input_grad[1] else None
    return da, db, *(None for _ in ctx.options)


_product_op = register(
    f"emulated_gemm(Tensor a, Tensor b, {_OPTIONS}) -> (Tensor, Tensor)",
    run=_run,
    allocate=lambda a, b, *options: (kernels.new_product(a, b), _new_info(a, options)),
    backward=_backward,
    save=_save,
)
_out_op = register_writer(
    f"emulated_gemm_out(Tensor a, Tensor b, Tensor(a!) c, Tensor(b!) chosen, {_OPTIONS}) -> ()",
    run=_write,
)


def multiply(a: Tensor, b: Tensor, out: Tensor | None, options: Options) -> tuple[Tensor, Info]:
    """As `kernels.multiply`, through torch's dispatcher."""
    if out is None:
        c, chosen = _product_op(a, b, *options)
    else:
        c, chosen = out, _new_info(a, options)
        # First, so that torch refuses to overwrite a leaf while it still has its values.
        forbid_backward("emulated_gemm with out=", (c,), (a, b, c))
        with torch.no_grad():
            _out_op(a, b, c, chosen, *options)
    if not options.info:
        return c, (0, 0, 0, 0.0)
    terms, products, fp64_entries = chosen[:3].long().tolist()
    return c, (terms, products, fp64_entries, chosen[3].item())
