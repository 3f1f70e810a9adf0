"""The HSTU functions of FBGEMM's `hstu` package, which NVIDIA's recsys-examples calls.

They take NumPy arrays or torch tensors. FBGEMM's limits on types, head sizes and page sizes do not
apply. FP8 is refused.
"""

from typing import Any

from tilewright._arrays import Array, ArrayT, Front, Indices, is_torch
from tilewright.compat._fp8 import refuse_fp8
from tilewright.compat._names import attend
from tilewright.hstu import PagedCache

__all__ = ["hstu_attn_qkvpacked_func", "hstu_attn_varlen_func"]

_VARLEN = Front("hstu_attn_varlen_func")
_PACKED = Front("hstu_attn_qkvpacked_func")
_NAMES = {
    "seq_offsets": "cu_seqlens_k",
    "seq_offsets_q": "cu_seqlens_q",
    "max_seq_len": "max_seqlen_k",
}


def hstu_attn_varlen_func(
    q: ArrayT,
    k: ArrayT,
    v: ArrayT,
    cu_seqlens_q: Indices,
    cu_seqlens_k: Indices,
    seqused_q: "Indices | None",
    seqused_k: "Indices | None",
    max_seqlen_q: int,
    max_seqlen_k: int,
    scaling_seqlen: int,
    num_contexts: "Indices | None",
    num_targets: "Indices | None",
    target_group_size: int = 1,
    window_size: tuple[int, int] = (-1, -1),
    alpha: float = 1.0,
    rab: ArrayT | None = None,
    has_drab: bool = False,
    kv_cache: ArrayT | None = None,
    page_offsets: "Indices | None" = None,
    page_ids: "Indices | None" = None,
    last_page_lens: "Indices | None" = None,
    func: "Array | None" = None,
    quant_mode: int | None = -1,
) -> ArrayT:
    """`tilewright.hstu_attention` in FBGEMM's order, with no mask by default.

    Scores are divided by `scaling_seqlen`, or by `max_seqlen_q` if that is -1. `rab` gets a
    gradient only with `has_drab`.
    """
    refuse_fp8(_VARLEN.op, q=q, k=k, v=v, rab=rab, kv_cache=kv_cache)
    if quant_mode is not None and _VARLEN.integer("quant_mode", quant_mode) >= 0:
        raise ValueError(
            f"{_VARLEN.op}: FP8 is not supported: quant_mode must be -1, got {quant_mode}"
        )
    if window_size is None:  # which the operator would read as Meta's causal mask
        raise TypeError(f"{_VARLEN.op}: window_size must be a pair of integers, got None")
    out: ArrayT = attend(
        _NAMES,
        q,
        k,
        v,
        cu_seqlens_k,
        seq_offsets_q=cu_seqlens_q,
        seqused_q=seqused_q,
        seqused_k=seqused_k,
        max_seq_len=max_seqlen_k,
        max_seqlen_q=max_seqlen_q,
        scaling_seqlen=_divisor(scaling_seqlen, max_seqlen_q, max_seqlen_k),
        num_contexts=num_contexts,
        num_targets=num_targets,
        target_group_size=target_group_size,
        window_size=window_size,
        alpha=alpha,
        rab=_bias(rab, has_drab),
        paged_cache=_paged_cache(kv_cache, page_offsets, page_ids, last_page_lens),
        func=func,
    )
    return out


def hstu_attn_qkvpacked_func(
    qkv: ArrayT,
    cu_seqlens_q: Indices,
    cu_seqlens_k: Indices,
    seqused_q: "Indices | None",
    seqused_k: "Indices | None",
    max_seqlen_q: int,
    max_seqlen_k: int,
    scaling_seqlen: int = -1,
    num_contexts: "Indices | None" = None,
    num_targets: "Indices | None" = None,
    target_group_size: int = 1,
    window_size: tuple[int, int] = (-1, -1),
    alpha: float = 1.0,
    rab: ArrayT | None = None,
    has_drab: bool = False,
    func: "Array | None" = None,
) -> ArrayT:
    """`hstu_attn_varlen_func` on q, k and v that are read in place from `qkv`, [T, 3, H, D]."""
    refuse_fp8(_PACKED.op, qkv=qkv)
    if _PACKED.operand("qkv", qkv, qkv).ndim != 4 or qkv.shape[1] != 3:
        raise ValueError(f"{_PACKED.op}: qkv must be [T, 3, H, D], got {list(qkv.shape)}")
    # Unpacked, not indexed: autograd then builds one gradient of qkv's size, not three.
    q, k, v = qkv.swapaxes(0, 1)
    out: ArrayT = hstu_attn_varlen_func(
        q,
        k,
        v,
        cu_seqlens_q,
        cu_seqlens_k,
        seqused_q,
        seqused_k,
        max_seqlen_q,
        max_seqlen_k,
        scaling_seqlen,
        num_contexts,
        num_targets,
        target_group_size,
        window_size,
        alpha,
        rab,
        has_drab,
        func=func,
    )
    return out


def _divisor(scaling_seqlen: int, max_seqlen_q: int, max_seqlen_k: int) -> int:
    longest_q = _VARLEN.integer("max_seqlen_q", max_seqlen_q)
    if not 0 <= longest_q <= _VARLEN.integer("max_seqlen_k", max_seqlen_k):
        raise ValueError(
            f"{_VARLEN.op}: max_seqlen_q must be between 0 and max_seqlen_k, {max_seqlen_k}, "
            f"got {max_seqlen_q}"
        )
    if _VARLEN.integer("scaling_seqlen", scaling_seqlen) == -1:
        return max(longest_q, 1)  # a batch may have no queries at all
    return scaling_seqlen


def _bias(rab: Any, has_drab: bool) -> Any:
    if has_drab and rab is None:
        raise ValueError(f"{_VARLEN.op}: has_drab needs rab, got None")
    return rab.detach() if is_torch(rab) and not has_drab else rab


def _paged_cache(*parts: Any) -> PagedCache | None:
    missing = [name for name, part in zip(PagedCache._fields, parts, strict=True) if part is None]
    if len(missing) == len(parts):
        return None
    if missing:
        raise ValueError(
            f"{_VARLEN.op}: a paged cache needs {', '.join(PagedCache._fields)}, "
            f"got None for {', '.join(missing)}"
        )
    return PagedCache(*parts)
