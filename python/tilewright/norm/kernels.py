"""The C++ operator, the same for NumPy and for torch. Absent arrays are None."""

import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

from tilewright import _core
from tilewright._arrays import Front, empty, mark_written, stream_for, threads_for

FRONT = Front("rmsnorm", has_cuda_kernels=True)
FRONT_OF_ADD = Front("add_rmsnorm", has_cuda_kernels=True)
INPUTS = ("x", "residual", "weight", "gate")
OUTPUTS = ("y", "residual_out")

Options: TypeAlias = tuple[float, float, int]
"""eps, weight_offset and rounding."""


def front_for(residual: Any) -> Front:
    return FRONT if residual is None else FRONT_OF_ADD


def new_outputs(x: Any, residual: Any) -> tuple[Any, Any]:
    return empty(x, x.shape), None if residual is None else empty(x, x.shape)


def new_gradients(wanted: Sequence[bool], x: Any, weight: Any, gate: Any) -> list[Any]:
    """Those of dx, dweight and dgate that are wanted."""
    return [empty(a, a.shape) for a, want in zip((x, weight, gate), wanted, strict=True) if want]


def forward(
    x: Any, residual: Any, weight: Any, gate: Any, y: Any, residual_out: Any, options: Options
) -> tuple[Any, Any]:
    """Allocates the outputs unless they are given."""
    front, given = front_for(residual), y is not None
    if not given:
        y, residual_out = new_outputs(x, residual)
    _core.rmsnorm_forward(
        front.export("x", x),
        None if residual is None else front.export("residual", residual),
        None if weight is None else front.export("weight", weight),
        None if gate is None else front.export("gate", gate),
        front.view("y", y),
        None if residual is None else front.view("residual_out", residual_out),
        *options,
        threads_for(x),
        stream_for(x),
    )
    if given:
        mark_written((y,) if residual is None else (y, residual_out))
    return y, residual_out


def try_forward(arrays: tuple[Any, ...], options: Options) -> tuple[Any, Any] | None:
    """The same for tensors that `are_lendable`, in half the time. None if C++ refuses them."""
    x, residual, weight, gate, y, residual_out = arrays
    torch, given = sys.modules["torch"], y is not None
    try:
        if not given:
            y = torch.empty_like(x, memory_format=torch.contiguous_format)
            residual_out = None if residual is None else torch.empty_like(y)
        threads, stream = torch.get_num_threads(), stream_for(x)
        _core.rmsnorm_forward(x, residual, weight, gate, y, residual_out, *options, threads, stream)
    except (TypeError, ValueError, RuntimeError):
        return None
    if given:
        mark_written((y,) if residual is None else (y, residual_out))
    return y, residual_out


def backward(
    wanted: Sequence[bool],
    dy: Any,
    dresidual_out: Any,
    x: Any,
    residual: Any,
    weight: Any,
    gate: Any,
    eps: float,
    weight_offset: float,
) -> list[Any]:
    gradients = new_gradients(wanted, x, weight, gate)
    names = [name for name, want in zip(("dx", "dweight", "dgate"), wanted, strict=True) if want]
    arrays = dict(zip(INPUTS, (x, residual, weight, gate), strict=True))
    arrays.update(zip(names, gradients, strict=True), dy=dy, dresidual_out=dresidual_out)
    options = {"eps": eps, "weight_offset": weight_offset}
    front_for(residual).call(_core.rmsnorm_backward, arrays, options)
    return gradients
