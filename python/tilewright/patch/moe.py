"""Rules for the routed experts of transformers. Routers and shared experts stay the model's own."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from tilewright._torch import moe as operators
from tilewright.patch.calls import is_learning, served
from tilewright.patch.expert_weights import ExpertWeights, why_unpackable
from tilewright.patch.rule import Rule

_ACTIVATIONS = {"SiLU": "silu", "SiLUActivation": "silu", "GELUTanh": "gelu_tanh"}  # by class
_LAYOUT = {"has_gate": True, "is_concatenated": True, "has_bias": False, "is_transposed": False}
# Settings that only some versions have.
_EXTRAS = ("has_post_expert_norm", "_is_expert_parallel")


def _objection(experts: Any, int8: bool) -> str | None:
    for name, usual in (_LAYOUT | dict.fromkeys(_EXTRAS, False)).items():
        if getattr(experts, name, usual) != usual:
            return f"its {name} is {not usual}"
    if getattr(experts._apply_gate, "__name__", None) != "_default_apply_gate":
        return "it has an _apply_gate of its own"
    if (activation := type(experts.act_fn).__name__) not in _ACTIVATIONS:
        return f"its activation is {activation}, not SiLU or the tanh form of GELU"
    return why_unpackable(experts, int8)


def _pack(experts: Any, int8: bool) -> ExpertWeights:
    weights = ExpertWeights(experts, _ACTIVATIONS[type(experts.act_fn).__name__], int8)
    weights.layer()
    return weights


def forward(experts: Any, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Any:
    # There are no packed weights if a wrapper has kept this method past `unpatch`.
    x, weights = hidden_states, getattr(experts, "_tilewright", None)
    if weights is not None and served(x) and not is_learning(experts):
        if not torch.compiler.is_compiling():
            if not why_unpackable(experts, weights.int8):
                return weights.experts(_tied_to_weights(x, experts), top_k_index, top_k_weights)
        elif weights.int8 or x.dtype != torch.float16:
            # The operator looks at the parameters when it runs, so a graph never holds stale ones.
            return operators.experts(weights, x, top_k_index, top_k_weights)
    return type(experts).forward(experts, x, top_k_index, top_k_weights)


def _tied_to_weights(x: Tensor, experts: Any) -> Tensor:
    """Makes `backward()` raise if only the experts learn, where it would pass them over."""
    if torch.is_grad_enabled() and not x.requires_grad:
        return x.detach().requires_grad_(any(p.requires_grad for p in experts.parameters()))
    return x


def _rules(int8: bool) -> tuple[Rule, ...]:
    return tuple(
        Rule(
            f"{family}Experts",
            attributes=("gate_up_proj", "down_proj", "act_fn", "_apply_gate", *_LAYOUT),
            methods={"forward": forward},
            objection=partial(_objection, int8=int8),
            state=partial(_pack, int8=int8),
        )
        for family in ("Qwen3Moe", "Qwen3Next", "Qwen3_5Moe", "DeepseekV3", "Gemma4Text")
    )


RULES = _rules(int8=False)
INT8_RULES = _rules(int8=True)
