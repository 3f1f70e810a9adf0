"""torch modules built on the fused operators."""

from tilewright._extras import require

require("torch", "tilewright.nn")

from tilewright.nn.hstu_layer import HSTULayer  # noqa: E402  (torch must be known to exist)

__all__ = ["HSTULayer"]
