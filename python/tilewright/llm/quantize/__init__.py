"""Float checkpoints to INT4 ones. A plan checks, a method rounds, and `write_model` stores."""

from tilewright.llm.quantize.output import check_folder, write_model
from tilewright.llm.quantize.plan import Plan, make_plan
from tilewright.llm.quantize.rtn import round_model

__all__ = ["Plan", "check_folder", "make_plan", "round_model", "write_model"]
