"""Float weights to the int8 that `MoE` takes."""

from tilewright import _core
from tilewright._arrays import ArrayT, Front, empty

_FRONT = Front("quantize_int8")


def quantize_int8(w: ArrayT) -> tuple[ArrayT, ArrayT]:
    """Symmetric int8 per output channel: (q, scales), with w near q * scales[..., None].

    `w` is [out, in] or [E, out, in], of float32, bfloat16 or float16, and finite. A row's scale is
    max|w| / 127, or 1 if it is all zeros, and q is w / scale rounded half to even.
    """
    _FRONT.operand("w", w, w)
    q, scales = empty(w, w.shape, "int8"), empty(w, w.shape[:-1], "float32")
    _FRONT.call(_core.quantize_int8, {"w": w, "q": q, "scales": scales}, {})
    return q, scales
