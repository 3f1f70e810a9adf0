"""vLLM's norms (`vllm._custom_ops`), for NumPy arrays or torch tensors. Both return nothing."""

from tilewright._arrays import ArrayT
from tilewright.norm import add_rmsnorm, rmsnorm
from tilewright.norm.kernels import FRONT

__all__ = ["fused_add_rms_norm", "rms_norm"]


def rms_norm(out: ArrayT, input: ArrayT, weight: ArrayT | None, epsilon: float) -> None:
    """Writes the norm of `input` to `out`."""
    if out is None:  # which `rmsnorm` would take as a wish for a new array
        FRONT.target("out", out, input)
    rmsnorm(input, weight, epsilon, out=out)


def fused_add_rms_norm(
    input: ArrayT, residual: ArrayT, weight: ArrayT | None, epsilon: float
) -> None:
    """In place: `residual` becomes input + residual, and `input` becomes its norm."""
    add_rmsnorm(input, residual, weight, epsilon, out=(input, residual))
