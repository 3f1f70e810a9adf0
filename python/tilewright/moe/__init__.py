"""The mixture-of-experts layer."""

from tilewright.moe.layer import MoE
from tilewright.moe.quantize import quantize_int8

__all__ = ["MoE", "quantize_int8"]
