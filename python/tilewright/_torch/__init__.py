"""The operators as torch custom ops. A module here is imported when its first tensor arrives."""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch.autograd.forward_ad import unpack_dual

_LIBRARY = torch.library.Library("tilewright", "DEF")


def _no_backward(_context: Any, *_gradients: Any) -> NoReturn:
    raise RuntimeError("tilewright's operators have no second derivatives")


def register(
    schema: str,
    run: Callable[..., Any],
    allocate: Callable[..., Any],
    backward: Callable[..., Any] = _no_backward,
    save: Callable[..., None] | None = None,
) -> Any:
    """Defines an op. `allocate` makes its outputs without computing them, for tracing.

    Not `torch.library.custom_op`, whose calls cost twice as much and whose first takes a second.
    """
    name = _define(schema, run, allocate)
    qualified = f"tilewright::{name}"
    torch.library.register_autograd(qualified, backward, setup_context=save, lib=_LIBRARY)
    return _caller(name)


def register_writer(schema: str, run: Callable[..., None]) -> Any:
    """Defines an op that writes to arguments and returns nothing. Autograd does not see it."""
    return _caller(_define(schema, run, lambda *_: None))


def _define(schema: str, run: Callable[..., Any], allocate: Callable[..., Any]) -> str:
    name: str = _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    # For every device, so that the operator itself says which it supports.
    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"tilewright::{name}", allocate, lib=_LIBRARY)
    return name


def _caller(name: str) -> Callable[..., Any]:
    op = getattr(torch.ops.tilewright, name).default

    def call(*args: Any) -> Any:
        # torch would drop the tangents, and so report a derivative of zero.
        for arg in args:
            if isinstance(arg, torch.Tensor) and unpack_dual(arg).tangent is not None:
                raise RuntimeError("tilewright's operators have no forward-mode derivatives")
        return op(*args)

    return call
