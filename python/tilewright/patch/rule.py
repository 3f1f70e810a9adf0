"""What an operator tells `patch`, and how a method is replaced on one module and given back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any


class State(ABC):
    """What a rule's methods keep between calls. It is the module's attribute `_tilewright`."""

    @abstractmethod
    def release(self) -> None:
        """Leaves the module's parameters as they would be had it never been patched."""


@dataclass(frozen=True)
class Rule:
    """One class of another package, known without importing it, and our methods for it."""

    class_name: str
    attributes: tuple[str, ...]
    """All that the methods read. A namesake that lacks one is left alone."""
    methods: Mapping[str, Callable[..., Any]]
    """Module-level functions, so that a patched model can be pickled. Each takes the module first,
    and passes a call that it cannot serve to the method of the module's class."""
    objection: Callable[[Any], str | None] = lambda module: None
    """Why the methods cannot serve a module with these settings, if they cannot."""
    state: Callable[[Any], State] | None = None

    def matches(self, module: object) -> bool:
        return any(base.__name__ == self.class_name for base in type(module).__mro__)

    def reason_to_skip(self, module: object) -> str | None:
        kind = type(module)
        if kind.__module__.startswith("tilewright."):
            return "it already runs on Tilewright"
        if kind.__name__ != self.class_name:
            return f"{kind.__name__} is a subclass of {self.class_name}, and may compute otherwise"
        if missing := [name for name in self.attributes if not hasattr(module, name)]:
            return f"it lacks {', '.join(missing)}"
        for name in self.methods:
            if name in vars(module) and not isinstance(vars(module)[name], _Method):
                return f"something else has replaced its {name}"
        return self.objection(module)

    def apply(self, module: object) -> None:
        restore(module)
        if self.state:
            vars(module)["_tilewright"] = self.state(module)
        for name, function in self.methods.items():
            method = _Method(function, module)
            method.name = name
            setattr(module, name, method)


class _Method(partial[Any]):
    """Our function, set on an instance, where it hides the class's method and nothing else moves.

    Unlike a bound method, it survives pickling; a deep copy binds it to the copied module.
    """

    name: str
    """Of the method that it hides."""


def restore(module: object) -> None:
    for name, value in list(vars(module).items()):
        if isinstance(value, State):
            value.release()
            delattr(module, name)
        elif isinstance(value, _Method) and name == value.name:
            delattr(module, name)
        elif isinstance(value, _Method):  # put aside by a wrapper that calls it, as accelerate's do
            setattr(module, name, partial(getattr(type(module), value.name), module))
