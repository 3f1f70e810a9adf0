"""The operators of Zhejiang University's HPC101 labs, for NumPy arrays or torch tensors."""

from tilewright._arrays import ArrayT
from tilewright.norm import add_rmsnorm

__all__ = ["fused_add_rmsnorm"]


def fused_add_rmsnorm(
    x: ArrayT, residual: ArrayT, weight: ArrayT, eps: float = 1e-6
) -> tuple[ArrayT, ArrayT]:
    """(y, residual_out). Unlike FlashInfer's function of this name, it leaves its inputs alone."""
    return add_rmsnorm(x, residual, weight, eps)
