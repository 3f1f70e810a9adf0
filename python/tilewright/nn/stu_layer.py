"""The HSTU layer that Meta runs in production, with its parameter names and its KV cache.

    [u v q k] = LN(x) @ uvqk_weight + uvqk_beta,   u = SiLU(u)
    a         = HSTU attention of q, k, v
    y         = x + dropout([u, a, u * LN(a)]) @ output_weight

`tilewright.patch` runs `STULayer.forward` and `cached_forward` on instances of Meta's own class. So
they call no other method, and read only attributes that both classes have.
"""

from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from tilewright._arrays import Front
from tilewright._torch.linear import linear
from tilewright.hstu import hstu_attention
from tilewright.nn.hstu_layer import drop
from tilewright.nn.kv_cache import KeyValues

_FRONT = Front("STULayer")
_NORM_EPS = 1e-6  # Meta's, so that its checkpoints carry over
_TYPES = (torch.float32, torch.bfloat16, torch.float16)
_LEAST = {
    **dict.fromkeys(["embedding_dim", "num_heads", "hidden_dim", "attention_dim"], 1),
    "max_attn_len": 0,
    "contextual_seq_len": 0,
    "scaling_seqlen": 1,
}


@dataclass
class STULayerConfig:
    """Meta's fields, in its order, and `scaling_seqlen`."""

    embedding_dim: int
    num_heads: int
    hidden_dim: int
    """The size of a head's u and v."""
    attention_dim: int
    """The size of a head's q and k."""
    output_dropout_ratio: float = 0.3
    causal: bool = True
    target_aware: bool = True
    """If false, `num_targets` is ignored."""
    max_attn_len: int | None = None
    attn_alpha: float | None = None
    """None or 0 means 1 / sqrt(attention_dim)."""
    use_group_norm: bool = False
    """Normalise each head of the attention's output alone, with one weight and bias a head."""
    # Hints to Meta's GPU kernels, without effect here.
    recompute_normed_x: bool = True
    recompute_uvqk: bool = True
    recompute_y: bool = True
    sort_by_length: bool = True
    contextual_seq_len: int = 0
    scaling_seqlen: int | None = None
    """Divides the scores in place of `max_seq_len`, so that batching and caching change none."""

    def __post_init__(self) -> None:
        """Leaves Python numbers in the fields: torch.compile would trace NumPy's as tensors."""
        for name, least in _LEAST.items():
            value = getattr(self, name)
            if value is None and name in ("max_attn_len", "scaling_seqlen"):
                continue
            setattr(self, name, _FRONT.integer(name, value))
            if value < least:
                raise ValueError(f"STULayer: {name} must be at least {least}, got {value}")
        ratio = _FRONT.real("output_dropout_ratio", self.output_dropout_ratio)
        if not 0 <= ratio <= 1:
            raise ValueError(f"STULayer: output_dropout_ratio must be between 0 and 1, got {ratio}")
        self.output_dropout_ratio = ratio
        if self.attn_alpha is not None:
            self.attn_alpha = _FRONT.real("attn_alpha", self.attn_alpha)


class STULayer(nn.Module):
    """One layer over a jagged batch. It computes in its input's type, whatever its parameters'.

    Takes the fields of `STULayerConfig` as keywords or, as Meta's class does, a config (Meta's own
    will do) and `is_inference`, which has no effect.
    """

    k_cache: Tensor | None
    v_cache: Tensor | None
    kv_caching_offsets: Tensor | None
    max_kv_caching_len: int

    def __init__(self, config: Any = None, is_inference: bool = False, **fields: Any) -> None:
        super().__init__()
        config = STULayerConfig(**({} if config is None else asdict(config)) | fields)
        self._embedding_dim: int = config.embedding_dim
        self._num_heads: int = config.num_heads
        self._hidden_dim: int = config.hidden_dim
        self._attention_dim: int = config.attention_dim
        self._output_dropout_ratio: float = config.output_dropout_ratio
        self._causal: bool = config.causal
        self._target_aware: bool = config.target_aware
        self._max_attn_len: int = config.max_attn_len or 0
        self._attn_alpha: float = config.attn_alpha or config.attention_dim**-0.5
        self._use_group_norm: bool = config.use_group_norm
        self._contextual_seq_len: int = config.contextual_seq_len
        self._scaling_seqlen: int | None = config.scaling_seqlen

        # In Meta's order, by which an optimiser's checkpoint finds its parameters.
        width, widths = self._embedding_dim, _widths(self)
        norm_size = self._num_heads if self._use_group_norm else widths[0]
        self._uvqk_weight = nn.Parameter(torch.empty(width, sum(widths)))
        self._uvqk_beta = nn.Parameter(torch.empty(sum(widths)))
        self._input_norm_weight = nn.Parameter(torch.empty(width))
        self._input_norm_bias = nn.Parameter(torch.empty(width))
        self._output_weight = nn.Parameter(torch.empty(3 * widths[0], width))
        self._output_norm_weight = nn.Parameter(torch.empty(norm_size))
        self._output_norm_bias = nn.Parameter(torch.empty(norm_size))
        self.reset_parameters()
        self.reset_kv_cache()

    def reset_parameters(self) -> None:
        for matrix in (self._uvqk_weight, self._output_weight):
            nn.init.xavier_uniform_(matrix)
        for weight in (self._input_norm_weight, self._output_norm_weight):
            nn.init.ones_(weight)
        for bias in (self._uvqk_beta, self._input_norm_bias, self._output_norm_bias):
            nn.init.zeros_(bias)

    def reset_kv_cache(self) -> None:
        self.k_cache = self.v_cache = self.kv_caching_offsets = None
        self.max_kv_caching_len = 0

    def forward(
        self,
        x: Tensor,
        x_lengths: Tensor,
        x_offsets: Tensor,
        max_seq_len: int,
        num_targets: Tensor | None,
        max_kv_caching_len: int = 0,
        kv_caching_lengths: Tensor | None = None,
    ) -> Tensor:
        """Maps x [T, embedding_dim] to the same shape. `x_offsets` alone gives the lengths.

        With `kv_caching_lengths`, the cache becomes the keys and values of that many first tokens
        of each sequence. `max_kv_caching_len` bounds those lengths; 0 means the longest of them.
        """
        u, v, q, k = _project_in(self, "x", x)
        keys = KeyValues(k, v, x_offsets, max_seq_len)
        a = _attend(self, q, None, keys, num_targets)
        _remember(self, keys, kv_caching_lengths, max_kv_caching_len)
        return _project_out(self, x, u, a)

    def cached_forward(
        self,
        delta_x: Tensor,
        num_targets: Tensor | None,
        max_kv_caching_len: int = 0,
        kv_caching_lengths: Tensor | None = None,
    ) -> Tensor:
        """Maps n tokens after each cached sequence, [B n, embedding_dim], to the same shape.

        The result is that of `forward` with `max_seq_len` = the cache's `max_kv_caching_len` + n.
        The cache changes only with `kv_caching_lengths`, which counts cached and new tokens.
        """
        cache = _recall(self)
        u, v, q, k = _project_in(self, "delta_x", delta_x)
        keys, query_offsets = cache.extended(k, v)
        a = _attend(self, q, query_offsets, keys, num_targets)
        _remember(self, keys, kv_caching_lengths, max_kv_caching_len)
        return _project_out(self, delta_x, u, a)

    def extra_repr(self) -> str:
        names = ("embedding_dim", "num_heads", "hidden_dim", "attention_dim")
        return ", ".join(f"{name}={getattr(self, f'_{name}')}" for name in names)


def _widths(layer: STULayer) -> list[int]:
    """Of u, v, q and k, in the order of the projection's columns."""
    values, keys = layer._num_heads * layer._hidden_dim, layer._num_heads * layer._attention_dim
    return [values, values, keys, keys]


def _project(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ weight + bias, in x's type."""
    return linear(x, weight.to(x.dtype), None if bias is None else bias.to(x.dtype))


def _normalize(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    weight, bias = weight.to(x.dtype), bias.to(x.dtype)
    if x.is_cpu and x.dtype != torch.float32:
        # There layer_norm sums its parameters' gradients in x's type: 10% off over 8000 tokens.
        return torch.addcmul(bias, functional.layer_norm(x, x.shape[-1:], eps=_NORM_EPS), weight)
    return functional.layer_norm(x, x.shape[-1:], weight, bias, _NORM_EPS)


def _project_in(layer: STULayer, name: str, x: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """u, v, q and k. The last three are views of one buffer, which the kernel reads in place."""
    if not isinstance(x, Tensor) or x.dtype not in _TYPES:
        got = x.dtype if isinstance(x, Tensor) else type(x).__name__
        raise TypeError(
            f"STULayer: {name} must be a torch tensor of float32, bfloat16 or float16, got {got}"
        )
    if x.ndim != 2 or x.shape[1] != layer._embedding_dim:
        raise ValueError(
            f"STULayer: {name} must be [tokens, {layer._embedding_dim}], the sequences joined "
            f"without padding, got {list(x.shape)}"
        )
    normed = _normalize(x, layer._input_norm_weight, layer._input_norm_bias)
    u, v, q, k = _project(normed, layer._uvqk_weight, layer._uvqk_beta).split(_widths(layer), 1)
    return functional.silu(u), v, q, k


def _attend(
    layer: STULayer,
    q: Tensor,
    query_offsets: Tensor | None,
    keys: KeyValues,
    num_targets: Tensor | None,
) -> Tensor:
    """[Tq, H, V]."""
    q, k, v = (part.unflatten(1, (layer._num_heads, -1)) for part in (q, keys.k, keys.v))
    return hstu_attention(
        q,
        k,
        v,
        keys.offsets,
        seq_offsets_q=query_offsets,
        max_seq_len=keys.max_len,
        scaling_seqlen=getattr(layer, "_scaling_seqlen", None),  # Meta's class has none
        alpha=layer._attn_alpha,
        causal=layer._causal,
        num_targets=num_targets if layer._target_aware else None,
        max_attn_len=layer._max_attn_len,
        contextual_seq_len=layer._contextual_seq_len,
    )


def _project_out(layer: STULayer, x: Tensor, u: Tensor, a: Tensor) -> Tensor:
    weight, bias = layer._output_norm_weight, layer._output_norm_bias
    if layer._use_group_norm:
        heads = functional.layer_norm(a, a.shape[-1:], eps=_NORM_EPS)
        normed = torch.addcmul(bias[:, None], heads, weight[:, None]).to(a.dtype).flatten(1)
    else:
        normed = _normalize(a.flatten(1), weight, bias)
    gated = torch.cat([u, a.flatten(1), u * normed], dim=1)
    if layer.training:
        gated = drop(gated, layer._output_dropout_ratio)
    return x + _project(gated, layer._output_weight)


def _remember(layer: STULayer, keys: KeyValues, lengths: Tensor | None, max_len: int) -> None:
    """Called after the attention has checked `keys`, so that a bad call leaves the cache alone."""
    if lengths is not None:
        kept = keys.prefixes(lengths, _FRONT.integer("max_kv_caching_len", max_len))
        layer.k_cache, layer.v_cache, layer.kv_caching_offsets, layer.max_kv_caching_len = kept


def _recall(layer: STULayer) -> KeyValues:
    if not layer._causal:
        raise ValueError("STULayer: cached_forward needs a causal layer, got causal=False")
    if layer.k_cache is None or layer.v_cache is None or layer.kv_caching_offsets is None:
        raise ValueError(
            "STULayer: cached_forward needs a cache: first call forward with kv_caching_lengths"
        )
    return KeyValues(
        layer.k_cache, layer.v_cache, layer.kv_caching_offsets, layer.max_kv_caching_len
    )
