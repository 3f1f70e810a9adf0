"""Stand-ins for Meta's two layers: its names and interfaces, and the formulas in plain loops.

They share no code with Tilewright, so they are also the reference for its STULayer.
"""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional


def offsets_of(lengths):
    return torch.tensor([0, *lengths]).cumsum(0)


def sequences(rows, offsets):
    return [rows[start:end] for start, end in pairwise(offsets.tolist())]


def meta_mask(length, targets=0, window=0, context=0, full=0, causal=True):
    extra = max(context - 1, 0)
    last = length - targets - extra
    place = (torch.arange(length) - extra).clamp(min=0).clamp(max=last)
    distance = place[:, None] - place
    distance = distance if causal else distance.abs()
    mask = torch.eye(length, dtype=torch.bool) | (distance > 0)
    if window:
        mask &= (distance <= window) | ((place[:, None] >= last - full) & (full > 0))
    if context:
        mask |= (place[:, None] == 0) & (place < last)
    return mask


def attend(q, k, v, mask, alpha=1.0, bias=0):
    """One sequence, unscaled, as [queries, H, V]."""
    z = alpha * (torch.einsum("ihd,jhd->hij", q, k) + bias)
    return torch.einsum("hij,jhv->ihv", functional.silu(z) * mask, v)


def _random(*shape):
    return nn.Parameter(0.5 * torch.randn(shape))  # large enough for every term to matter


def _normalize(x, eps=1e-6):
    return (x - x.mean(-1, keepdim=True)) / (x.var(-1, correction=0, keepdim=True) + eps).sqrt()


class STULayer(nn.Module):
    def __init__(self, embedding_dim, num_heads, hidden_dim, attention_dim, **config):
        super().__init__()
        self._embedding_dim, self._num_heads = embedding_dim, num_heads
        self._hidden_dim, self._attention_dim = hidden_dim, attention_dim
        self._output_dropout_ratio = config.get("output_dropout_ratio", 0.3)
        self._causal = config.get("causal", True)
        self._target_aware = config.get("target_aware", True)
        self._max_attn_len = config.get("max_attn_len", 0)
        self._attn_alpha = config.get("attn_alpha", attention_dim**-0.5)
        self._use_group_norm = config.get("use_group_norm", False)
        self._contextual_seq_len = config.get("contextual_seq_len", 0)
        self.k_cache = self.v_cache = self.kv_caching_offsets = None
        self.max_kv_caching_len = 0

        values, columns = num_heads * hidden_dim, 2 * num_heads * (hidden_dim + attention_dim)
        norm_size = num_heads if self._use_group_norm else values
        self._uvqk_weight, self._uvqk_beta = _random(embedding_dim, columns), _random(columns)
        self._input_norm_weight = _random(embedding_dim)
        self._input_norm_bias = _random(embedding_dim)
        self._output_weight = _random(3 * values, embedding_dim)
        self._output_norm_weight, self._output_norm_bias = _random(norm_size), _random(norm_size)

    def forward(
        self,
        x,
        x_lengths,
        x_offsets,
        max_seq_len,
        num_targets,
        max_kv_caching_len=0,
        kv_caching_lengths=None,
    ):
        heads = self._num_heads
        widths = [heads * size for size in (self._hidden_dim, self._attention_dim) for _ in "12"]
        normed = _normalize(x) * self._input_norm_weight + self._input_norm_bias
        u, *vqk = (normed @ self._uvqk_weight + self._uvqk_beta).split(widths, dim=1)
        u = functional.silu(u)
        vqk = [sequences(part.unflatten(1, (heads, -1)), x_offsets) for part in vqk]
        parts = []
        for b, (v, q, k) in enumerate(zip(*vqk, strict=True)):
            targets = int(num_targets[b]) if self._target_aware and num_targets is not None else 0
            mask = meta_mask(
                len(q), targets, self._max_attn_len, self._contextual_seq_len, causal=self._causal
            )
            parts.append(attend(q, k, v, mask, self._attn_alpha) / max_seq_len)
        a = torch.cat(parts)
        weight, bias = self._output_norm_weight, self._output_norm_bias
        if self._use_group_norm:
            n = (_normalize(a) * weight[:, None] + bias[:, None]).flatten(1)
        else:
            n = _normalize(a.flatten(1)) * weight + bias
        gated = torch.cat([u, a.flatten(1), u * n], dim=1)
        gated = functional.dropout(gated, self._output_dropout_ratio, self.training)
        return x + gated @ self._output_weight

    def cached_forward(self, delta_x, num_targets, max_kv_caching_len=0, kv_caching_lengths=None):
        raise NotImplementedError("the stand-in keeps no cache")


def log_buckets(gaps):
    return (gaps.abs().clamp(min=1).log() / 0.301).long()  # in float32, as Meta's is


class BucketedBias(nn.Module):
    def __init__(self, max_seq_len, num_buckets=128, bucketization_fn=log_buckets):
        super().__init__()
        self._ts_w, self._pos_w = _random(num_buckets + 1), _random(2 * max_seq_len - 1)
        self._bucketization_fn = bucketization_fn

    def forward(self, timestamps):
        n = timestamps.shape[1]
        i = torch.arange(n)
        gaps = timestamps[:, (i + 1).clamp(max=n - 1), None] - timestamps[:, None]
        buckets = self._bucketization_fn(gaps).clamp(0, len(self._ts_w) - 1)
        return self._ts_w[buckets] + self._pos_w[n - 1 + i - i[:, None]]


class SequentialTransductionUnitJagged(nn.Module):
    def __init__(self, embedding_dim, num_heads, hidden_dim, attention_dim, bias, **settings):
        super().__init__()
        self._embedding_dim, self._num_heads = embedding_dim, num_heads
        self._linear_dim, self._attention_dim = hidden_dim, attention_dim
        self._dropout_ratio = settings.get("dropout_ratio", 0.0)
        self._concat_ua = settings.get("concat_ua", False)
        self._eps = settings.get("eps", 1e-6)
        self._linear_activation = settings.get("linear_activation", "silu")
        self._normalization = settings.get("normalization", "rel_bias")
        self._rel_attn_bias = bias
        self._uvqk = _random(embedding_dim, 2 * num_heads * (hidden_dim + attention_dim))
        self._o = nn.Linear(num_heads * hidden_dim * (3 if self._concat_ua else 1), embedding_dim)

    def forward(
        self,
        x,
        x_offsets,
        all_timestamps,
        invalid_attn_mask,
        delta_x_offsets=None,
        cache=None,
        return_cache_states=False,
    ):
        heads, n = self._num_heads, invalid_attn_mask.shape[-1]
        widths = [heads * size for size in (self._linear_dim, self._attention_dim) for _ in "12"]
        projected = _normalize(x, self._eps) @ self._uvqk
        if self._linear_activation == "silu":
            projected = functional.silu(projected)
        u, v, q, k = projected.split(widths, dim=1)
        padded_q, padded_k, padded_v = (
            torch.stack([functional.pad(s, (0, 0, 0, n - len(s))) for s in sequences(p, x_offsets)])
            for p in (q, k, v)
        )
        bias = None if all_timestamps is None else self._rel_attn_bias(all_timestamps)
        parts = []
        for b, length in enumerate(x_offsets.diff()):
            qkv = (p[b].unflatten(1, (heads, -1)) for p in (padded_q, padded_k, padded_v))
            whole = attend(*qkv, invalid_attn_mask, bias=0 if bias is None else bias[b])
            parts.append(whole[:length].flatten(1) / n)
        a = _normalize(torch.cat(parts), self._eps)
        gated = torch.cat([u, a, u * a], dim=1) if self._concat_ua else u * a
        y = x + self._o(functional.dropout(gated, self._dropout_ratio, self.training))
        return y, (v, padded_q, padded_k, y)
