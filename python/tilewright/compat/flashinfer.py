"""FlashInfer's norms and its delta rule for prefill, for NumPy arrays or torch tensors.

`enable_pdl` concerns the launch of a GPU kernel: any value is accepted, and has no effect.
"""

from typing import Any

import numpy as np

from tilewright._arrays import Array, ArrayT, Indices, empty_like, is_torch
from tilewright.compat._states import k_first, new_v_first
from tilewright.gdn.rule import FRONT, gated_delta_rule
from tilewright.norm import add_rmsnorm
from tilewright.norm import rmsnorm as _rmsnorm

__all__ = [
    "chunk_gated_delta_rule",
    "fused_add_rmsnorm",
    "gemma_fused_add_rmsnorm",
    "gemma_rmsnorm",
    "rmsnorm",
]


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


def chunk_gated_delta_rule(
    q: ArrayT,
    k: ArrayT,
    v: ArrayT,
    g: "Array | None" = None,
    beta: "Array | None" = None,
    scale: float | None = None,
    initial_state: "ArrayT | None" = None,
    output_final_state: bool = False,
    cu_seqlens: "Indices | None" = None,
    use_qk_l2norm_in_kernel: bool = False,
    output: "ArrayT | None" = None,
    output_state: "ArrayT | None" = None,
) -> "ArrayT | tuple[ArrayT, ArrayT]":
    """o, or (o, final state). There is no batch axis, g is the decay itself and not its log, and
    states are [n, Hv, dv, dk]. q must not have more heads than v.
    """

    def batched(name: str, array: Any) -> Any:
        return None if array is None else FRONT.operand(name, array, q)[None]

    log_decay = batched("g", g)
    if log_decay is not None:
        log_decay = _log(log_decay)
    operands = batched("q", q), batched("k", k), batched("v", v)
    state = new_v_first(operands[0], v, cu_seqlens) if output_state is None else output_state
    o = empty_like(v) if output is None else output
    gated_delta_rule(
        *operands,
        log_decay,
        batched("beta", beta),
        scale=scale,
        initial_state=k_first("initial_state", initial_state, q),
        cu_seqlens=cu_seqlens,
        use_qk_l2norm_in_kernel=use_qk_l2norm_in_kernel,
        out=(batched("output", o), k_first("output_state", state, q)),
    )
    return (o, state) if output_final_state else o


def _log(decay: Any) -> Any:
    if is_torch(decay):
        return decay.float().log()
    with np.errstate(divide="ignore"):  # a decay of 0 wipes the state
        return np.log(decay.astype(np.float32))
