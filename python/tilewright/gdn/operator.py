"""What the two operators share: both write to arrays that exist, and carry a state."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from tilewright._arrays import Front, are_lendable, is_traced, mark_written, stream_for, threads_for

Values: TypeAlias = tuple[Any, ...]

_INDICES = ("cu_seqlens", "state_indices")


@dataclass(frozen=True)
class Operator:
    """A function of `_core`, with the names of its arguments in their order."""

    front: Front
    kernel: Callable[..., None]
    required: tuple[str, ...]
    optional: tuple[str, ...]
    """The last three are cu_seqlens, state_indices and the initial state."""
    outputs: tuple[str, ...]
    """The result, the final state, and any others."""
    options: tuple[str, ...]
    complete: Callable[[Values, Values], Values]
    """Given the inputs and outputs, allocates a result or final state that is None."""

    def __call__(self, inputs: Values, outputs: Values, options: Values, inplace: Any) -> Any:
        """The result and the final state."""
        if self.front.flag("inplace", inplace) or inputs[-2] is not None:
            outputs = self._in_place(inputs[-1], outputs, inplace)
        given = [x for x in outputs if x is not None]
        written = self._try(inputs, outputs, options) if are_lendable((*inputs, *given)) else None
        if written is None:
            inputs = self._checked(inputs, outputs)
            written = self.complete(inputs, outputs)
            if is_traced(*inputs, *written):
                from tilewright._torch.gdn import write

                write(self.front.op, inputs, written, options, given)
                return written[:2]
            self.run(inputs, written, options)
        if given:
            mark_written(given)
        return written[:2]

    def _try(self, inputs: Values, outputs: Values, options: Values) -> Values | None:
        """Without Python's checks, which would add half to a decode step. None if C++ refuses."""
        try:
            outputs = self.complete(inputs, outputs)
            self.kernel(*inputs, *outputs, *options, threads_for(inputs[0]), stream_for(inputs[0]))
        except (AttributeError, TypeError, ValueError, RuntimeError):
            return None
        return outputs

    def run(self, inputs: Values, outputs: Values, options: Values) -> None:
        named = zip(self.required + self.optional + self.outputs, inputs + outputs, strict=True)
        views = [None if x is None else self.front.view(name, x) for name, x in named]
        self.kernel(*views, *options, threads_for(inputs[0]), stream_for(inputs[0]))

    def _in_place(self, state: Any, outputs: Values, inplace: bool) -> Values:
        op, asked = self.front.op, "inplace" if inplace else "state_indices"
        if state is None:
            raise ValueError(f"{op}: {asked} needs {self.optional[-1]}, got None")
        if outputs[1] is not None and outputs[1] is not state:
            raise ValueError(f"{op}: with {asked}, out[1] must be None, got another array")
        return outputs[0], state, *outputs[2:]

    def _checked(self, inputs: Values, outputs: Values) -> Values:
        front, like, checked = self.front, inputs[0], []
        for name, x in zip(self.required + self.optional, inputs, strict=True):
            check = front.small if name in _INDICES else front.operand
            checked.append(None if x is None and name in self.optional else check(name, x, like))
        for name, x in zip(self.outputs, outputs, strict=True):
            if x is not None:
                front.target(self.optional[-1] if x is inputs[-1] else name, x, like)
        return tuple(checked)


def count_sequences(x: Any, cu_seqlens: Any) -> int:
    """Slices, so that arrays of the wrong rank reach the C++ checks."""
    if cu_seqlens is None:
        return sum(x.shape[:1])
    return max(sum(cu_seqlens.shape[:1]), 1) - 1
