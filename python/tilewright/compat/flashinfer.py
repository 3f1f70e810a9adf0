"""FlashInfer's norms (`flashinfer.norm`), for NumPy arrays or torch tensors.

`enable_pdl` concerns the launch of a GPU kernel: any value is accepted, and has no effect.
"""

from tilewright._arrays import ArrayT
from tilewright.norm import add_rmsnorm
from tilewright.norm import rmsnorm as _rmsnorm

__all__ = ["fused_add_rmsnorm", "gemma_fused_add_rmsnorm", "gemma_rmsnorm", "rmsnorm"]


def rmsnorm(
    input: ArrayT,
    weight: ArrayT,
    eps: float = 1e-6,
    out: ArrayT | None = None,
    enable_pdl: bool | None = None,
) -> ArrayT:
    """`tilewright.rmsnorm`."""
    return _rmsnorm(input, weight, eps, out=out)


def gemma_rmsnorm(
    input: ArrayT,
    weight: ArrayT,
    eps: float = 1e-6,
    out: ArrayT | None = None,
    enable_pdl: bool | None = None,
) -> ArrayT:
    """`rmsnorm`, scaling by 1 + weight."""
    return _rmsnorm(input, weight, eps, weight_offset=1.0, out=out)


def fused_add_rmsnorm(
    input: ArrayT,
    residual: ArrayT,
    weight: ArrayT,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
) -> None:
    """In place: `residual` becomes input + residual, and `input` becomes its norm."""
    add_rmsnorm(input, residual, weight, eps, out=(input, residual))


def gemma_fused_add_rmsnorm(
    input: ArrayT,
    residual: ArrayT,
    weight: ArrayT,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
) -> None:
    """`fused_add_rmsnorm`, scaling by 1 + weight."""
    add_rmsnorm(input, residual, weight, eps, weight_offset=1.0, out=(input, residual))
