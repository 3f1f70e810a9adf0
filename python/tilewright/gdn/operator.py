"""What the two operators share: both write to arrays that exist, and carry a state."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tilewright._arrays import Front, is_traced, mark_written


@dataclass(frozen=True)
class Operator:
    """A function of `_core`, with the names of its arguments in the order that they are passed."""

    front: Front
    kernel: Callable[[dict[str, Any], dict[str, Any]], None]
    inputs: tuple[str, ...]
    """The last is the initial state."""
    outputs: tuple[str, ...]
    """The result, the final state, and any others."""
    options: tuple[str, ...]

    def __call__(
        self, inputs: Sequence[Any], outputs: Sequence[Any], options: Sequence[Any]
    ) -> None:
        if is_traced(*inputs, *outputs):
            from tilewright._torch.gdn import write

            write(self.front.op, inputs, outputs, options)
        else:
            self.run(inputs, outputs, options)
            mark_written([x for x in outputs if x is not None])

    def run(self, inputs: Sequence[Any], outputs: Sequence[Any], options: Sequence[Any]) -> None:
        arrays = dict(zip(self.inputs + self.outputs, (*inputs, *outputs), strict=True))
        named = dict(zip(self.options, options, strict=True))
        self.front.call(self.kernel, arrays, named, any_strides=True)

    def optional(self, name: str, value: Any, like: Any) -> Any:
        return None if value is None else self.front.operand(name, value, like)

    def indices(self, name: str, value: Any, like: Any) -> Any:
        return None if value is None else self.front.small(name, value, like)

    def updates_state(self, state: Any, state_indices: Any, inplace: Any) -> bool:
        """Whether the caller has asked for the initial state to be overwritten."""
        if not (self.front.flag("inplace", inplace) or state_indices is not None):
            return False
        if state is None:
            asked = "inplace" if inplace else "state_indices"
            raise ValueError(f"{self.front.op}: {asked} needs {self.inputs[-1]}, got None")
        self.front.target(self.inputs[-1], state, state)
        return True


def count_sequences(x: Any, cu_seqlens: Any) -> int:
    """Slices, so that arrays of the wrong rank reach the C++ checks."""
    if cu_seqlens is None:
        return sum(x.shape[:1])
    return max(sum(cu_seqlens.shape[:1]), 1) - 1
