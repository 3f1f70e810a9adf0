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
    name = _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    # For every device, so that the operator itself says which it supports.
    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    qualified = f"tilewright::{name}"
    torch.library.register_fake(qualified, allocate, lib=_LIBRARY)
    torch.library.register_autograd(qualified, backward, setup_context=save, lib=_LIBRARY)
    op = getattr(torch.ops.tilewright, name).default

    def call(*args: Any) -> Any:
        # torch would drop the tangents, and so report a derivative of zero.
        for arg in args:
            if isinstance(arg, torch.Tensor) and unpack_dual(arg).tangent is not None:
                raise RuntimeError("tilewright's operators have no forward-mode derivatives")
        return op(*args)

    return call
