"""Float weights to the int8 that `MoE` takes."""

from typing import cast

from tilewright._arrays import ArrayT, is_intercepted, is_torch
from tilewright.moe import kernels


def quantize_int8(w: ArrayT) -> tuple[ArrayT, ArrayT]:
    """Symmetric int8 per output channel: (q, scales), with w near q * scales[..., None].

    `w` is [out, in] or [E, out, in], of float32, bfloat16 or float16, and finite. A row's scale is
    max|w| / 127, or 1 if it is all zeros, and q is w / scale rounded half to even.
    """
    if is_torch(kernels.QUANTIZE.operand("w", w, w)) and is_intercepted(w):
        from tilewright._torch.moe import quantize

        return cast(tuple[ArrayT, ArrayT], quantize(w))
    return kernels.quantize(w)
