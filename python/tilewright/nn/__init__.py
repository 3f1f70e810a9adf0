"""torch modules built on the fused operators."""

from tilewright._extras import require

require("torch", "tilewright.nn")

from tilewright.nn.hstu_layer import HSTULayer  # noqa: E402  (torch must be known to exist)
from tilewright.nn.stu_layer import STULayer, STULayerConfig  # noqa: E402

__all__ = ["HSTULayer", "STULayer", "STULayerConfig"]
