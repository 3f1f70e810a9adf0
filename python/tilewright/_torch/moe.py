"""tilewright::moe, moe_route and moe_experts. Each takes the handle of a packed layer."""

from typing import Any, NoReturn

from torch import Tensor

from tilewright._arrays import empty
from tilewright._torch import register
from tilewright.moe.kernels import Packed, new_choices


def _refuse(gradient: Tensor, shape: list[int]) -> NoReturn:
    raise RuntimeError("MoE has no backward pass: it is for inference")


# An operator of its own, so that it raises when a backward pass runs, not when one is compiled.
_refusal = register(
    "moe_backward(Tensor gradient, SymInt[] shape) -> Tensor",
    run=_refuse,
    allocate=lambda gradient, shape: gradient.new_empty(shape),
)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.inputs = [(x.shape, x.dtype) if isinstance(x, Tensor) else None for x in inputs]


def _backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
    return tuple(
        _refusal(gradients[-1], like[0]).to(like[1]) if needed else None
        for like, needed in zip(ctx.inputs, ctx.needs_input_grad, strict=True)
    )


forward = register(
    "moe(SymInt layer, Tensor x) -> Tensor",
    run=lambda layer, x: Packed.by_handle[layer].forward(x),
    allocate=lambda layer, x: empty(x, x.shape),
    backward=_backward,
    save=_save,
)
route = register(
    "moe_route(SymInt layer, Tensor x, SymInt top_k) -> (Tensor, Tensor)",
    run=lambda layer, x, top_k: Packed.by_handle[layer].route(x),
    allocate=lambda layer, x, top_k: new_choices(x, top_k),
    backward=_backward,
    save=_save,
)
experts = register(
    "moe_experts(SymInt layer, Tensor x, Tensor ids, Tensor weights) -> Tensor",
    run=lambda layer, *arrays: Packed.by_handle[layer].experts(*arrays),
    allocate=lambda layer, x, *choices: empty(x, x.shape),
    backward=_backward,
    save=_save,
)
