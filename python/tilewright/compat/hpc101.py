"""The operators of Zhejiang University's HPC101 labs, for NumPy arrays or torch tensors."""

from tilewright._arrays import ArrayT, empty_like
from tilewright.gdn.rule import FRONT, gated_delta_rule
from tilewright.norm import add_rmsnorm

__all__ = ["fused_add_rmsnorm", "gdn_prefill_forward"]

_CHUNK = 64  # the lab's sums of g start again this often


def fused_add_rmsnorm(
    x: ArrayT, residual: ArrayT, weight: ArrayT, eps: float = 1e-6
) -> tuple[ArrayT, ArrayT]:
    """(y, residual_out). Unlike FlashInfer's function of this name, it leaves its inputs alone."""
    return add_rmsnorm(x, residual, weight, eps)


def gdn_prefill_forward(
    q: ArrayT,
    k: ArrayT,
    v: ArrayT,
    g_cumsum: ArrayT,
    beta: ArrayT,
    A: "ArrayT | None",
    initial_state: "ArrayT | None" = None,
) -> tuple[ArrayT, ArrayT]:
    """(o, final state). `A` is not read: it follows from the others, and the kernel needs none."""
    if FRONT.operand("g_cumsum", g_cumsum, q).ndim != 3:
        raise ValueError(f"{FRONT.op}: g_cumsum must be [B, T, Hv], got {list(g_cumsum.shape)}")
    g = empty_like(g_cumsum)
    g[:, 1:] = g_cumsum[:, 1:] - g_cumsum[:, :-1]
    g[:, ::_CHUNK] = g_cumsum[:, ::_CHUNK]
    return gated_delta_rule(q, k, v, g, beta, initial_state=initial_state)
