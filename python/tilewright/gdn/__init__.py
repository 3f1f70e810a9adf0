"""Gated DeltaNet: the delta rule, and the convolution in front of it."""

from tilewright.gdn.conv import causal_conv1d
from tilewright.gdn.rule import gated_delta_rule

__all__ = ["causal_conv1d", "gated_delta_rule"]
