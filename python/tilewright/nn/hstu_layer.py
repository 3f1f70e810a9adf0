"""The layer behind the public results of HSTU (Zhai et al., 2024, arXiv 2402.17152).

    [u v q k] = SiLU(LN(x) @ uvqk)
    a         = causal HSTU attention of q, k, v, with the bucketed time and position bias
    y         = x + dropout(u * LN(a)) @ o_weight^T + o_bias

LN has no parameters. With `concat_ua` the last product's input is [u, LN(a), u * LN(a)].
"""

from numbers import Integral

import torch
from torch import Tensor, nn
from torch.nn import functional

from tilewright.hstu import TimeBias, hstu_attention

# Both are the paper's, so that its checkpoints and learning rates carry over.
_NORM_EPS = 1e-6
_INIT_STD = 0.02


class HSTULayer(nn.Module):
    """One HSTU layer over a jagged batch.

    `attention_dim` is the size of a head's q and k, and `hidden_dim` that of its u and v. No
    sequence may be longer than `max_seq_len`, which also divides the attention scores.
    """

    def __init__(
        self,
        *,
        embedding_dim: int,
        num_heads: int,
        attention_dim: int,
        hidden_dim: int,
        max_seq_len: int,
        num_buckets: int = 128,
        concat_ua: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.embedding_dim = _size("embedding_dim", embedding_dim)
        self.num_heads = _size("num_heads", num_heads)
        self.attention_dim = _size("attention_dim", attention_dim)
        self.hidden_dim = _size("hidden_dim", hidden_dim)
        self.max_seq_len = _size("max_seq_len", max_seq_len)
        self.num_buckets = _size("num_buckets", num_buckets)
        if not 0 <= dropout <= 1:
            raise ValueError(f"HSTULayer: dropout must be between 0 and 1, got {dropout}")
        self.concat_ua = concat_ua
        self.dropout = dropout

        values, keys = self.num_heads * self.hidden_dim, self.num_heads * self.attention_dim
        self.uvqk = nn.Parameter(torch.empty(embedding_dim, 2 * (values + keys)))
        self.o_weight = nn.Parameter(torch.empty(embedding_dim, values * (3 if concat_ua else 1)))
        self.o_bias = nn.Parameter(torch.empty(embedding_dim))
        self.ts_w = nn.Parameter(torch.empty(num_buckets + 1))
        self.pos_w = nn.Parameter(torch.empty(2 * max_seq_len - 1))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for parameter in (self.uvqk, self.ts_w, self.pos_w):
            nn.init.normal_(parameter, std=_INIT_STD)
        nn.init.xavier_uniform_(self.o_weight)
        bound = self.o_weight.shape[1] ** -0.5  # as nn.Linear starts its bias
        nn.init.uniform_(self.o_bias, -bound, bound)

    def forward(self, x: Tensor, seq_offsets: Tensor, timestamps: Tensor | None = None) -> Tensor:
        """Maps x [T, embedding_dim] to the same shape.

        Sequence b owns rows `seq_offsets[b]:seq_offsets[b + 1]`. `timestamps` is int64
        [B, max_seq_len]: a sequence's event times, then the time of the request. With None there
        is no bias, of time or of position.
        """
        self._check(x)
        u, v, q, k = project(x, self.uvqk, self.num_heads, self.hidden_dim)
        a = self._attend(q, k, v, seq_offsets, timestamps)
        gated = gate(u, a, self.concat_ua, self.dropout if self.training else 0.0)
        return x + functional.linear(gated, self.o_weight, self.o_bias)

    def extra_repr(self) -> str:
        names = "embedding_dim num_heads attention_dim hidden_dim max_seq_len num_buckets"
        names += " concat_ua dropout"
        return ", ".join(f"{name}={getattr(self, name)}" for name in names.split())

    def _attend(
        self, q: Tensor, k: Tensor, v: Tensor, seq_offsets: Tensor, timestamps: Tensor | None
    ) -> Tensor:
        bias = None if timestamps is None else TimeBias(timestamps, self.ts_w, self.pos_w)
        return hstu_attention(q, k, v, seq_offsets, max_seq_len=self.max_seq_len, time_bias=bias)

    def _check(self, x: Tensor) -> None:
        """Checks x; the attention operator checks the offsets and the timestamps."""
        if not isinstance(x, Tensor):
            raise TypeError(f"HSTULayer: x must be a torch tensor, got {type(x).__name__}")
        if x.ndim != 2 or x.shape[1] != self.embedding_dim:
            raise ValueError(
                f"HSTULayer: x must be [tokens, {self.embedding_dim}], the sequences joined "
                f"without padding, got {list(x.shape)}"
            )
        autocast = torch.is_autocast_enabled("cuda" if x.is_cuda else "cpu")
        if x.dtype != self.uvqk.dtype and not autocast:
            raise TypeError(
                f"HSTULayer: x must have the layer's type, {self.uvqk.dtype}, got {x.dtype}"
            )


def project(
    x: Tensor,
    uvqk: Tensor,
    num_heads: int,
    hidden_dim: int,
    *,
    eps: float = _NORM_EPS,
    activated: bool = True,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """All that precedes the attention: u as [T, H V], and v, q and k with an axis of heads."""
    projected = _normalize(x, eps) @ uvqk
    if activated:
        projected = functional.silu(projected)
    values = num_heads * hidden_dim
    keys = uvqk.shape[1] // 2 - values
    u, *vqk = projected.split([values, values, keys, keys], dim=1)
    v, q, k = (part.unflatten(1, (num_heads, -1)) for part in vqk)
    return u, v, q, k


def gate(
    u: Tensor, a: Tensor, concat_ua: bool, dropout: float, *, eps: float = _NORM_EPS
) -> Tensor:
    """The input of the last product, from the attention's output a, [T, H, V]."""
    a = _normalize(a.flatten(1), eps)
    return drop(torch.cat([u, a, u * a], dim=1) if concat_ua else u * a, dropout)


def drop(x: Tensor, rate: float) -> Tensor:
    """Dropout. torch draws its masks on one thread, and `rand` does so in half the time."""
    if rate == 0:
        return x
    scale = 1 / (1 - rate) if rate < 1 else 0.0
    return x * torch.rand_like(x, dtype=torch.float32).ge_(rate).mul_(scale).to(x.dtype)


def _normalize(x: Tensor, eps: float) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:], eps=eps)


def _size(name: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"HSTULayer: {name} must be an integer, got {value!r}")
    if int(value) < 1:
        raise ValueError(f"HSTULayer: {name} must be at least 1, got {value}")
    return int(value)
