"""The structured arguments and results of `hstu_attention`."""

from typing import Any, NamedTuple

from tilewright._arrays import Array, Indices

SCHEDULERS = ("per_head", "even_split", "round_robin", "dynamic")  # in the C++ enum's order


class TimeBias(NamedTuple):
    """R[i, j] = pos_w[N-1 + j - i] + ts_w[bucket of the time from event j to event i + 1]."""

    timestamps: Array
    """[B, max_seq_len] integers. The entry after a sequence's last event is the request's time."""
    ts_w: Array
    """[buckets + 1], float32 or q's type."""
    pos_w: Array
    """[2 max_seq_len - 1], float32 or q's type."""


class PagedCache(NamedTuple):
    """Histories that are read in place from pages. Of k and v, only the targets are then read."""

    kv_cache: Array
    """[pages, 2, page_size, H, D]: keys at 0, values at 1."""
    page_offsets: Indices
    """[B + 1], into page_ids."""
    page_ids: Indices
    """Each sequence's pages, oldest first."""
    last_page_lens: Indices
    """[B], in [1, page_size]."""


class HSTUTuning(NamedTuple):
    """Switches for measuring techniques one by one. The first two change last bits."""

    interleave: bool = False
    """Forward: each query block starts at another key tile."""
    swizzle: bool = False
    """Forward: odd query blocks walk the key tiles backwards."""
    reuse_operands: bool = True
    """Backward: five products a tile in one pass, not seven in two."""


class HSTUGradients(NamedTuple):
    """Each has the kind, shape and type of its input, and is None if that was not given."""

    dq: Any
    dk: Any
    dv: Any
    drab: Any
    d_ts_w: Any
    d_pos_w: Any
