"""Moves the layers of someone else's torch model onto our kernels, and back.

The name `tilewright.patch` is the function: reach this package with `from tilewright.patch import`.
"""

import sys
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from tilewright.patch.rule import Rule, restore

if TYPE_CHECKING:
    from torch.nn import Module

# Each is a module of this package with a tuple RULES, and INT8_RULES if it has a quantised form.
# They import torch, so they load on first use.
OPS = ("hstu", "rmsnorm", "moe", "gdn")


@dataclass(frozen=True)
class PatchReport:
    """Modules go by their names in `model.named_modules()`, where the model's own is ""."""

    replaced: list[str]
    skipped: dict[str, str]
    """Modules of a known class that were left alone, each with the reason."""

    def __str__(self) -> str:
        lines = [f"replaced {name or 'the model'}" for name in self.replaced]
        lines += [f"skipped {name or 'the model'}: {why}" for name, why in self.skipped.items()]
        return "\n".join(lines)


def patch(
    model: "Module", *, ops: str | Iterable[str] | None = None, quantize: str | None = None
) -> PatchReport:
    """Runs the layers of `model` that Tilewright knows on its kernels. A second call does no harm.

    Only this model changes. Its modules, their classes, parameters and hooks stay, so optimisers
    and checkpoints carry on. docs/transformers.md and docs/migrating.md list the known layers.

    Args:
        model: a torch module, which may itself be the layer.
        ops: the operators to use, of those in OPS; None for all.
        quantize: "int8" runs routed experts as W8A8. The model keeps its float weights too.

    Raises:
        ValueError: if the model has no module of a known class.
    """
    _check_model("patch", model)
    names = _names(ops)
    if quantize not in (None, "int8"):
        raise ValueError(f"patch: quantize must be None or 'int8', got {quantize!r}")
    rules = _rules(names, "RULES")
    if quantize:
        quantized = _rules(names, "INT8_RULES")
        if not any(rule.matches(module) for module in model.modules() for rule in quantized):
            raise ValueError(
                f"patch: quantize must be None unless routed experts are patched, got {quantize!r}"
            )
        rules = quantized + rules  # the first that matches is used
    chosen, skipped = {}, {}
    for name, module in model.named_modules():
        if rule := next((rule for rule in rules if rule.matches(module)), None):
            if reason := rule.reason_to_skip(module):
                skipped[name] = reason
            else:
                chosen[name] = rule, module
    if not chosen and not skipped:
        raise ValueError(
            f"patch: nothing matched: model must hold one of "
            f"{', '.join(rule.class_name for rule in rules)}; got a {type(model).__name__} "
            f"with none"
        )
    for name in skipped:  # an earlier call, with other options, may have taken it
        restore(model.get_submodule(name))
    for rule, module in chosen.values():
        rule.apply(module)
    report = PatchReport(list(chosen), skipped)
    if not chosen:
        warnings.warn(f"patch: nothing was replaced:\n{report}", stacklevel=2)
    return report


def unpatch(model: "Module") -> None:
    """Gives every patched module of `model` its own methods and its plain weights back."""
    _check_model("unpatch", model)
    for module in model.modules():
        restore(module)


def _check_model(function: str, model: object) -> None:
    if "torch" not in sys.modules or not isinstance(model, sys.modules["torch"].nn.Module):
        raise TypeError(f"{function}: model must be a torch module, got {type(model).__name__}")


def _names(ops: str | Iterable[str] | None) -> tuple[str, ...]:
    names = OPS if ops is None else (ops,) if isinstance(ops, str) else tuple(ops)
    if not names or any(name not in OPS for name in names):
        raise ValueError(f"patch: ops must be None or some of {', '.join(OPS)}, got {ops!r}")
    return names


def _rules(names: Iterable[str], table: str) -> list[Rule]:
    modules = [import_module(f"{__name__}.{name}") for name in names]
    return [rule for module in modules for rule in getattr(module, table, ())]
