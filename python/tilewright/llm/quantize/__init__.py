"""Float checkpoints to INT4 ones. A plan checks, a method rounds, and `write_model` stores."""

from tilewright.llm.quantize.front import quantize

__all__ = ["quantize"]
