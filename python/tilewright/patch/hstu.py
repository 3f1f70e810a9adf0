"""Rules for the two HSTU layers of Meta's generative-recommenders."""

from typing import Any

import torch
from torch import Tensor

from tilewright.hstu import TimeBias, hstu_attention
from tilewright.nn import hstu_layer
from tilewright.nn.kv_cache import spread
from tilewright.nn.stu_layer import STULayer
from tilewright.patch.calls import served
from tilewright.patch.rule import Rule

_BUCKET_WIDTH = 0.301  # in the natural logarithm of a time difference; the kernel's and the paper's
_WIDEST_GPU_HEAD = 128


def _served(x: Tensor, *head_sizes: int) -> bool:
    fits = max(head_sizes) <= _WIDEST_GPU_HEAD
    return served(x, (torch.bfloat16, torch.float16) if fits else ())


def _stu_objection(layer: Any) -> str | None:
    return None if layer._causal else "it is not causal"


def stu_forward(layer: Any, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    kind = STULayer if _served(x, layer._attention_dim, layer._hidden_dim) else type(layer)
    return kind.forward(layer, x, *args, **kwargs)


def stu_cached_forward(layer: Any, delta_x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    ours = _served(delta_x, layer._attention_dim, layer._hidden_dim)
    kind = STULayer if ours else type(layer)
    return kind.cached_forward(layer, delta_x, *args, **kwargs)


def _research_objection(unit: Any) -> str | None:
    if unit._normalization not in ("rel_bias", "hstu_rel_bias"):
        return f"its normalization is {unit._normalization!r}, not 'rel_bias' or 'hstu_rel_bias'"
    if unit._linear_activation not in ("silu", "none"):
        return f"its linear_activation is {unit._linear_activation!r}, not 'silu' or 'none'"
    bias = unit._rel_attn_bias
    if not (hasattr(bias, "_ts_w") and hasattr(bias, "_pos_w")):
        return f"its bias is {type(bias).__name__}, not the bucketed one of time and position"
    if hasattr(bias, "_bucketization_fn") and not _has_our_buckets(bias):
        return f"its time buckets are not floor(ln(max(|t|, 1)) / {_BUCKET_WIDTH})"
    return None


def _has_our_buckets(bias: Any) -> bool:
    """Tries the module's function on 0 and on times in the middle of each bucket, of both signs.

    Not at the edges, where Meta's float32 logarithm may fall on either side.
    """
    middles = torch.arange(0.5, 140, dtype=torch.float64)  # the last that int64 holds is 144
    gaps = (middles * _BUCKET_WIDTH).exp().round().long()
    gaps = torch.cat([gaps, -gaps, gaps.new_zeros(1)])
    ours = (gaps.abs().clamp(min=1).double().log() / _BUCKET_WIDTH).long()
    last = len(bias._ts_w) - 1
    return torch.equal(bias._bucketization_fn(gaps).long().clamp(0, last), ours.clamp(0, last))


def research_forward(
    unit: Any,
    x: Tensor,
    x_offsets: Tensor,
    all_timestamps: Tensor | None,
    invalid_attn_mask: Tensor,
    delta_x_offsets: Any = None,
    cache: Any = None,
    return_cache_states: bool = False,
) -> Any:
    """Returns y and the state (v, padded q, padded k, y). The mask is 1 where a key is visible."""
    n, tables = invalid_attn_mask.shape[-1], unit._rel_attn_bias
    caching = delta_x_offsets is not None or cache is not None or return_cache_states
    bias_fits = all_timestamps is None or (
        all_timestamps.shape[-1] == n and tables._pos_w.shape[0] == 2 * n - 1
    )
    key_dim = unit._uvqk.shape[1] // (2 * unit._num_heads) - unit._linear_dim
    fits = _served(x, key_dim, unit._linear_dim) and bias_fits
    if caching or not (fits and _is_causal(invalid_attn_mask)):
        arguments = x, x_offsets, all_timestamps, invalid_attn_mask, delta_x_offsets, cache
        return type(unit).forward(unit, *arguments, return_cache_states)

    activated = unit._linear_activation == "silu"
    u, v, q, k = hstu_layer.project(
        x, unit._uvqk, unit._num_heads, unit._linear_dim, eps=unit._eps, activated=activated
    )
    bias = None if all_timestamps is None else TimeBias(all_timestamps, tables._ts_w, tables._pos_w)
    a = hstu_attention(q, k, v, x_offsets, max_seq_len=n, time_bias=bias)
    dropout = unit._dropout_ratio if unit.training else 0.0
    # Through the submodule, whose hooks and adapters must still run.
    y = x + unit._o(hstu_layer.gate(u, a, unit._concat_ua, dropout, eps=unit._eps))
    return y, (v.flatten(1), _padded(q, x_offsets, n), _padded(k, x_offsets, n), y)


def _is_causal(mask: Tensor) -> bool:
    """The answer chooses the code that runs, so on a GPU this waits for the stream."""
    n = mask.shape[-1]
    return mask.shape == (n, n) and torch.equal(mask, mask.new_ones(n, n).tril_())


def _padded(x: Tensor, offsets: Tensor, n: int) -> Tensor:
    """Jagged [T, H, D] as [B, n, H D], with zeros after each sequence."""
    batch, width = offsets.shape[0] - 1, x.shape[1] * x.shape[2]
    slots = spread(offsets, x.shape[0], n * torch.arange(batch, device=x.device))
    return x.new_zeros(batch * n, width).index_copy_(0, slots, x.flatten(1)).view(batch, n, width)


RULES = (
    Rule(
        "STULayer",
        attributes=(
            *("_uvqk_weight", "_uvqk_beta", "_input_norm_weight", "_input_norm_bias"),
            *("_output_weight", "_output_norm_weight", "_output_norm_bias"),
            *("_embedding_dim", "_num_heads", "_hidden_dim", "_attention_dim"),
            *("_causal", "_target_aware", "_max_attn_len", "_contextual_seq_len", "_attn_alpha"),
            *("_use_group_norm", "_output_dropout_ratio"),
        ),
        objection=_stu_objection,
        methods={"forward": stu_forward, "cached_forward": stu_cached_forward},
    ),
    Rule(
        "SequentialTransductionUnitJagged",
        attributes=(
            *("_uvqk", "_o", "_rel_attn_bias", "_num_heads", "_linear_dim"),
            *("_dropout_ratio", "_concat_ua", "_eps", "_linear_activation", "_normalization"),
        ),
        objection=_research_objection,
        methods={"forward": research_forward},
    ),
)
