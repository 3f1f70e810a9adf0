"""tilewright::hstu_attention and its backward. Their arguments are ARRAYS, then OPTIONS."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tilewright._arrays import is_intercepted
from tilewright._torch import register
from tilewright.hstu import kernels
from tilewright.hstu.kernels import ARRAYS, GRADIENTS, OPTIONS, REQUIRED

_PARAMETERS = ", ".join(
    [f"Tensor{'' if name in REQUIRED else '?'} {name}" for name in ARRAYS]
    + [f"{kind} {name}" for name, kind in OPTIONS.items()]
)


def _by_name(args: Sequence[Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    arrays = dict(zip(ARRAYS, args[: len(ARRAYS)], strict=True))
    return arrays, dict(zip(OPTIONS, args[len(ARRAYS) :], strict=True))


def _made(gradients: Sequence[Tensor | None]) -> list[Tensor]:
    return [gradient for gradient in gradients if gradient is not None]


def _run_backward(dout: Tensor, wanted: Sequence[bool], *args: Any) -> list[Tensor]:
    return _made(kernels.backward(dout, *_by_name(args), wanted))


def _save(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[: len(ARRAYS)])
    ctx.options = inputs[len(ARRAYS) :]


def _backward(ctx: Any, dout: Tensor) -> tuple[Tensor | None, ...]:
    needed = dict(zip(ARRAYS, ctx.needs_input_grad, strict=False))
    wanted = [name in REQUIRED or needed[name] for name in GRADIENTS]
    run = _backward_op if torch.is_grad_enabled() or is_intercepted(dout) else _run_backward
    made = run(dout, wanted, *ctx.saved_tensors, *ctx.options)
    names = [name for name, want in zip(GRADIENTS, wanted, strict=True) if want]
    gradients = dict(zip(names, made, strict=True))
    return tuple(gradients.get(name) for name in (*ARRAYS, *OPTIONS))


_forward_op = register(
    f"hstu_attention({_PARAMETERS}) -> Tensor",
    run=lambda *args: kernels.forward(*_by_name(args)),
    allocate=lambda *args: kernels.new_output(_by_name(args)[0]),
    backward=_backward,
    save=_save,
)
_backward_op = register(
    f"hstu_attention_backward(Tensor dout, bool[] wanted, {_PARAMETERS}) -> Tensor[]",
    run=_run_backward,
    allocate=lambda _, wanted, *args: _made(kernels.new_gradients(_by_name(args)[0], wanted)),
)


class _Eager(torch.autograd.Function):
    """The same without the dispatcher, which costs a short batch a tenth of its time."""

    @staticmethod
    def forward(ctx: Any, *args: Any) -> Any:
        out = kernels.forward(*_by_name(args))
        _save(ctx, args, out)
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return _backward(ctx, *gradients)


def attention(arrays: dict[str, Any], options: dict[str, Any]) -> Any:
    if arrays["dropout_seed"] is None and options["dropout_p"] > 0:
        arrays["dropout_seed"] = torch.randint(2**62, (), device="cpu")
    intercepted = any(is_intercepted(array) for array in arrays.values() if array is not None)
    return (_forward_op if intercepted else _Eager.apply)(*arrays.values(), *options.values())
