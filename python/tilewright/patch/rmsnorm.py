"""Rules for the RMSNorm modules of transformers, each with the roundings of its own formula."""

from typing import Any

from torch import Tensor

from tilewright.norm import rmsnorm
from tilewright.patch.calls import FLOATS, served
from tilewright.patch.rule import Rule


def llama_forward(norm: Any, hidden_states: Tensor) -> Any:
    x, weight = hidden_states, norm.weight
    # With a weight of another type, the module's result has the wider of the two.
    if not served(x, FLOATS) or weight.dtype != x.dtype:
        return type(norm).forward(norm, x)
    return rmsnorm(x, weight, norm.variance_epsilon, rounding="llama")


def offset_forward(norm: Any, x: Tensor) -> Any:
    if not served(x, FLOATS):
        return type(norm).forward(norm, x)
    return rmsnorm(x, norm.weight, norm.eps, weight_offset=1.0)


def gated_forward(norm: Any, hidden_states: Tensor, gate: Tensor) -> Any:
    x = hidden_states
    if not served(x, FLOATS) or (gate.dtype, gate.shape) != (x.dtype, x.shape):
        return type(norm).forward(norm, x, gate)
    return rmsnorm(x, norm.weight, norm.variance_epsilon, rounding="llama", gate=gate)


def _gated_objection(norm: Any) -> str | None:
    return None if norm.activation == "silu" else f"its gate is {norm.activation!r}, not 'silu'"


def gemma_forward(norm: Any, hidden_states: Tensor) -> Any:
    if not served(hidden_states, FLOATS):
        return type(norm).forward(norm, hidden_states)
    return rmsnorm(hidden_states, norm.weight if norm.with_scale else None, _gemma_eps(norm))


def _gemma_eps(norm: Any) -> Any:
    """Called `eps` in transformers 5.17, and `variance_epsilon` in 5.27."""
    return norm.eps if hasattr(norm, "eps") else getattr(norm, "variance_epsilon", None)


def _gemma_objection(norm: Any) -> str | None:
    return "it lacks eps or variance_epsilon" if _gemma_eps(norm) is None else None


_HYBRIDS = ("Qwen3Next", "Qwen3_5", "Qwen3_5Moe")

RULES = (
    *(
        Rule(f"{family}RMSNorm", ("weight", "variance_epsilon"), {"forward": llama_forward})
        for family in ("Llama", "Qwen3", "Qwen3Moe", "DeepseekV3")
    ),
    *(
        Rule(f"{family}RMSNorm", ("weight", "eps"), {"forward": offset_forward})
        for family in _HYBRIDS
    ),
    *(
        Rule(
            f"{family}RMSNormGated",
            ("weight", "variance_epsilon", "activation"),
            {"forward": gated_forward},
            _gated_objection,
        )
        for family in _HYBRIDS
    ),
    *(
        Rule(f"{family}RMSNorm", ("with_scale",), {"forward": gemma_forward}, _gemma_objection)
        for family in ("Gemma4", "Gemma4Unified")
    ),
)
