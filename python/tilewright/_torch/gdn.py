"""tilewright::gated_delta_rule and causal_conv1d, which write to tensors that the front made.

An operator may not take one tensor twice if it writes to it, so a state that is updated in place is
passed as the final one alone, with `resumes` set.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tilewright._arrays import mark_written
from tilewright._torch import register_writer
from tilewright._torch.inference import forbid_backward
from tilewright.gdn.conv import CONV
from tilewright.gdn.operator import Operator, Values
from tilewright.gdn.rule import RULE


def _register(operator: Operator, option_types: Sequence[str]) -> Any:
    names = operator.required + operator.optional
    count = len(names)

    def run(resumes: bool, *args: Any) -> None:
        inputs, outputs = args[:count], args[count : count + len(operator.outputs)]
        if resumes:
            inputs = (*inputs[:-1], outputs[1])
        operator.run(inputs, outputs, args[count + len(outputs) :])
        mark_written([x for x in outputs if x is not None])

    parameters = (
        *(f"Tensor? {name}" for name in names),
        *(
            f"Tensor({alias}!)? {name}"
            for alias, name in zip("abc", operator.outputs, strict=False)
        ),
        *(f"{kind} {name}" for kind, name in zip(option_types, operator.options, strict=True)),
    )
    return register_writer(f"{operator.front.op}(bool resumes, {', '.join(parameters)}) -> ()", run)


_OPS = {
    RULE.front.op: _register(RULE, ("float?", "bool", "bool", "bool")),
    CONV.front.op: _register(CONV, ("bool",)),
}


def write(op: str, inputs: Values, outputs: Values, options: Values, given: list[Tensor]) -> None:
    """`given` are the outputs that are the caller's own."""
    resumes = inputs[-1] is outputs[1]
    with torch.no_grad():
        _OPS[op](resumes, *inputs[:-1], None if resumes else inputs[-1], *outputs, *options)
    # A state of the caller's stays out of the graph, which would otherwise grow with every step.
    forbid_backward(op, outputs[: 1 if any(x is outputs[1] for x in given) else 2], inputs)
