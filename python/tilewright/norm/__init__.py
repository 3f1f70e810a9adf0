"""RMSNorm, alone or fused with the residual add before it or the gate after it."""

from typing import Any, Literal, cast

from tilewright._arrays import ArrayT, Front, are_lendable, is_traced
from tilewright.norm import kernels
from tilewright.norm.kernels import FRONT, FRONT_OF_ADD

__all__ = ["add_rmsnorm", "rmsnorm"]

_ROUNDINGS = ("fused", "llama")


def add_rmsnorm(
    x: ArrayT,
    residual: ArrayT,
    weight: ArrayT | None,
    eps: float = 1e-6,
    *,
    weight_offset: float = 0.0,
    rounding: Literal["fused", "llama"] = "fused",
    out: tuple[ArrayT, ArrayT] | None = None,
) -> tuple[ArrayT, ArrayT]:
    """(rmsnorm(x + residual), x + residual), reading each input once.

    The sum is made in float32, and the second result is exactly that sum rounded to x's type. With
    `rounding="fused"` the norm is of the unrounded sum, and with "llama" of the rounded one.

    Args:
        x: [..., H], float32, bfloat16 or float16.
        residual: of x's shape and type.
        weight, eps, weight_offset, rounding: as in `rmsnorm`.
        out: the pair to write to, with no backward. `out=(x, residual)` works in place.
    """
    if residual is None:
        FRONT_OF_ADD.operand("residual", residual, x)
    if out is None:
        y = residual_out = None
    elif isinstance(out, tuple | list) and len(out) == 2 and not (out[0] is None or out[1] is None):
        y, residual_out = out
    else:
        raise TypeError(
            f"add_rmsnorm: out must be a pair of arrays, (y, residual_out), got {_describe(out)}"
        )
    options = _options(FRONT_OF_ADD, eps, weight_offset, rounding)
    return _run(FRONT_OF_ADD, (x, residual, weight, None, y, residual_out), options)


def rmsnorm(
    x: ArrayT,
    weight: ArrayT | None = None,
    eps: float = 1e-6,
    *,
    weight_offset: float = 0.0,
    rounding: Literal["fused", "llama"] = "fused",
    gate: ArrayT | None = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """x / sqrt(mean(x^2) + eps) * (weight_offset + weight) * silu(gate), over the last axis.

    It is computed in float32, and the result has x's type. With torch, it has a backward.

    Args:
        x: [..., H], float32, bfloat16 or float16.
        weight: [H], of any of those types. None leaves out the whole factor, with its offset.
        eps: added to the mean square.
        weight_offset: 1 for Gemma 1 to 3, Qwen3-Next and Qwen3.5.
        rounding: "fused" rounds only the result. "llama" also rounds to x's type on the way, where
            transformers' Llama and gated modules do.
        gate: of x's shape, and any of those types.
        out: the array to write to, with no backward. It may be x or gate.
    """
    options = _options(FRONT, eps, weight_offset, rounding)
    return cast(ArrayT, _run(FRONT, (x, None, weight, gate, out, None), options)[0])


def _describe(out: object) -> str:
    if isinstance(out, tuple | list):
        return f"({', '.join(type(item).__name__ for item in out)})"
    return type(out).__name__


def _options(front: Front, eps: Any, weight_offset: Any, rounding: Any) -> kernels.Options:
    return (
        front.real("eps", eps),
        front.real("weight_offset", weight_offset),
        front.choice("rounding", rounding, _ROUNDINGS),
    )


def _run(front: Front, arrays: tuple[Any, ...], options: kernels.Options) -> tuple[Any, Any]:
    """`arrays` are kernels.INPUTS, then kernels.OUTPUTS."""
    if are_lendable(arrays) and (results := kernels.try_forward(arrays, options)):
        return results
    x, residual, weight, gate, y, residual_out = arrays
    for name, array in zip(kernels.INPUTS, arrays, strict=False):
        if array is not None or name == "x":
            front.operand(name, array, x)
    for name, array in zip(kernels.OUTPUTS, (y, residual_out), strict=True):
        if array is not None:
            front.target(name, array, x)
    if is_traced(*arrays):
        from tilewright._torch.rmsnorm import forward

        return forward(x, residual, weight, gate, y, residual_out, options)
    return kernels.forward(x, residual, weight, gate, y, residual_out, options)
