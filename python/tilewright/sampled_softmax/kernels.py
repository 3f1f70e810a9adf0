"""The C++ operator, the same for NumPy and for torch. `args` are ARRAYS, then OPTIONS."""

from collections.abc import Sequence
from typing import Any

from tilewright import _core
from tilewright._arrays import Front, empty

FRONT = Front("sampled_softmax_loss")
ARRAYS = ("h", "table", "positives", "negatives")
OPTIONS = ("temperature", "normalize")


def new_outputs(*args: Any, save: bool) -> tuple[Any, Any]:
    """The loss, and what the backward pass needs, which is empty unless `save`."""
    h, _, _, negatives = args[: len(ARRAYS)]
    # Slices, so that arrays of the wrong rank reach the C++ checks.
    width = 1 + sum(negatives.shape[1:2]) + sum(h.shape[1:2])
    return empty(h, (), "float32"), empty(h, (*h.shape[:1], width) if save else (0,), "float32")


def new_gradients(wanted: Sequence[bool], *args: Any) -> list[Any]:
    """dh and dtable, each empty unless wanted."""
    return [empty(x, x.shape if want else (0,)) for x, want in zip(args[:2], wanted, strict=True)]


def forward(*args: Any, save: bool) -> tuple[Any, Any]:
    loss, saved = new_outputs(*args, save=save)
    _call(_core.sampled_softmax_forward, args, {"loss": loss, "saved": saved if save else None})
    return loss, saved


def backward(dloss: Any, saved: Any, wanted: Sequence[bool], *args: Any) -> list[Any]:
    dh, dtable = new_gradients(wanted, *args)
    more = {
        "saved": saved,
        "dh": dh if wanted[0] else None,
        "dtable": dtable if wanted[1] else None,
    }
    _call(_core.sampled_softmax_backward, args, more, dloss=float(dloss))
    return [dh, dtable]


def _call(kernel: Any, args: Sequence[Any], more: dict[str, Any], **options: Any) -> None:
    arrays = dict(zip(ARRAYS, args[: len(ARRAYS)], strict=True))
    options.update(zip(OPTIONS, args[len(ARRAYS) :], strict=True))
    FRONT.call(kernel, arrays | more, options)
