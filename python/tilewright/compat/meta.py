"""The attention functions of Meta's generative-recommenders (`ops.hstu_attention`).

They take NumPy arrays or torch tensors. `sort_by_length`, `kernel` and `enable_tma` choose among
Meta's GPU kernels: any value is accepted, and none changes the result.
"""

from enum import Enum

import numpy as np

from tilewright._arrays import Array, ArrayT, Front, Indices, is_torch
from tilewright.compat._fp8 import refuse_fp8
from tilewright.compat._names import attend

__all__ = ["HammerKernel", "delta_hstu_mha", "hstu_mha"]


class HammerKernel(Enum):
    """The names of Meta's back ends, for callers that pass one."""

    PYTORCH = "PYTORCH"
    CUDA = "CUDA"
    CUTEDSL = "CUTEDSL"
    TLX = "TLX"
    TRITON = "TRITON"
    TRITON_CC = "TRITON_CC"
    TRITON_INFERENCE = "TRITON_INFERENCE"


def hstu_mha(
    max_seq_len: int,
    alpha: float,
    q: ArrayT,
    k: ArrayT,
    v: ArrayT,
    seq_offsets: Indices,
    causal: bool = True,
    dropout_pr: float = 0.0,
    training: bool = True,
    num_targets: "Indices | None" = None,
    attn_scale: "Array | float | None" = None,
    max_attn_len: int = 0,
    contextual_seq_len: int = 0,
    min_full_attn_seq_len: int = 0,
    sort_by_length: bool = False,
    kernel: object = HammerKernel.PYTORCH,
    enable_tma: bool = False,
) -> ArrayT:
    """`tilewright.hstu_attention` in Meta's order. Dropout applies only when `training`.

    Scores are divided by `max_seq_len`, which costs nothing to overstate. Pass a constant there,
    or `attn_scale`, and no user's result depends on the rest of the batch.
    """
    refuse_fp8("hstu_mha", q=q, k=k, v=v)
    out: ArrayT = attend(
        {"dropout_p": "dropout_pr"},
        q,
        k,
        v,
        seq_offsets,
        max_seq_len=max_seq_len,
        alpha=alpha,
        causal=causal,
        num_targets=num_targets,
        attn_scale=attn_scale,
        max_attn_len=max_attn_len,
        contextual_seq_len=contextual_seq_len,
        min_full_attn_seq_len=min_full_attn_seq_len,
        dropout_p=dropout_pr if training else 0.0,
    )
    return out


def delta_hstu_mha(
    max_seq_len: int,
    alpha: float,
    delta_q: ArrayT,
    k: ArrayT,
    v: ArrayT,
    seq_offsets: Indices,
    num_targets: "Indices | None" = None,
    max_attn_len: int = 0,
    contextual_seq_len: int = 0,
    kernel: object = HammerKernel.PYTORCH,
    enable_tma: bool = False,
) -> ArrayT:
    """The last n rows of each sequence of a causal `hstu_mha`, for `delta_q` of [B n, H, D]."""
    refuse_fp8("delta_hstu_mha", delta_q=delta_q, k=k, v=v)
    out: ArrayT = attend(
        {"q": "delta_q", "seq_offsets_q": "the equal split of delta_q"},
        delta_q,
        k,
        v,
        seq_offsets,
        seq_offsets_q=_even_offsets(delta_q, seq_offsets),
        max_seq_len=max_seq_len,
        alpha=alpha,
        num_targets=num_targets,
        max_attn_len=max_attn_len,
        contextual_seq_len=contextual_seq_len,
    )
    return out


def _even_offsets(delta_q: Array, seq_offsets: Indices) -> Array:
    """The offsets that give every sequence the same share of `delta_q`."""
    front = Front("delta_hstu_mha")
    shape = front.operand("delta_q", delta_q, delta_q).shape
    offsets = front.small("seq_offsets", seq_offsets, delta_q)
    if offsets.ndim != 1 or offsets.shape[0] == 0:
        raise ValueError(f"delta_hstu_mha: seq_offsets must be [B + 1], got {list(offsets.shape)}")
    batch = offsets.shape[0] - 1
    if len(shape) != 3 or (shape[0] % batch if batch else shape[0]) != 0:
        raise ValueError(
            f"delta_hstu_mha: delta_q must be [B n, H, D], the same n rows for each of the "
            f"B = {batch} sequences, got {list(shape)}"
        )
    rows: int = shape[0] // batch if batch else 0
    if is_torch(delta_q):
        import torch

        return torch.arange(batch + 1, device=offsets.device) * rows
    return np.arange(batch + 1) * rows
