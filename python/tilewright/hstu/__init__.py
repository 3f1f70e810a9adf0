"""HSTU attention."""

from tilewright.hstu.arguments import HSTUGradients, HSTUTuning, PagedCache, TimeBias
from tilewright.hstu.attention import hstu_attention, hstu_attention_backward

__all__ = [
    "HSTUGradients",
    "HSTUTuning",
    "PagedCache",
    "TimeBias",
    "hstu_attention",
    "hstu_attention_backward",
]
