"""tilewright::moe, moe_route and moe_experts, which take a layer's handle, and quantize_int8."""

from typing import Any

import torch
from torch import Tensor

from tilewright._arrays import empty
from tilewright._torch import register
from tilewright._torch.inference import refuse_backward
from tilewright.moe import kernels
from tilewright.moe.kernels import Packed, Registered, new_choices


def _save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.inputs = [(x.shape, x.dtype) if isinstance(x, Tensor) else None for x in inputs]


def _backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
    return tuple(
        refuse_backward("MoE", gradients[-1], like[0]).to(like[1]) if needed else None
        for like, needed in zip(ctx.inputs, ctx.needs_input_grad, strict=True)
    )


_forward = register(
    "moe(Tensor layer, Tensor x) -> Tensor",
    run=lambda layer, x: Registered.by_handle[int(layer)].forward(x),
    allocate=lambda layer, x: empty(x, x.shape),
    backward=_backward,
    save=_save,
)
_route = register(
    "moe_route(Tensor layer, Tensor x, SymInt top_k) -> (Tensor, Tensor)",
    run=lambda layer, x, top_k: Registered.by_handle[int(layer)].route(x),
    allocate=lambda layer, x, top_k: new_choices(x, top_k),
    backward=_backward,
    save=_save,
)
_experts = register(
    "moe_experts(Tensor layer, Tensor x, Tensor ids, Tensor weights) -> Tensor",
    run=lambda layer, *arrays: Registered.by_handle[int(layer)].experts(*arrays),
    allocate=lambda layer, x, *choices: empty(x, x.shape),
    backward=_backward,
    save=_save,
)
_quantize = register(
    "quantize_int8(Tensor w) -> (Tensor, Tensor)",
    run=kernels.quantize,
    allocate=kernels.new_quantized,
)


def forward(layer: Packed, x: Any) -> Any:
    return _forward(torch.from_numpy(layer.handle), x)


def route(layer: Packed, x: Any) -> Any:
    return _route(torch.from_numpy(layer.handle), x, layer.top_k)


def experts(layer: Registered, x: Tensor, ids: Tensor, weights: Tensor) -> Any:
    return _experts(torch.from_numpy(layer.handle), x, ids, weights)


def quantize(w: Any) -> Any:
    return _quantize(w.detach())
