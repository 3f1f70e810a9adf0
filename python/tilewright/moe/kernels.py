"""A packed layer's three calls, the same for NumPy and for torch."""

import itertools
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import numpy as np

from tilewright import _core
from tilewright._arrays import Front, empty, threads_for

FRONT = Front("MoE")
QUANTIZE = Front("quantize_int8")

_handles = itertools.count()


class Registered:
    """A torch operator takes only tensors and numbers, so it finds its layer by `handle`."""

    by_handle: ClassVar["WeakValueDictionary[int, Any]"] = WeakValueDictionary()

    def __init__(self) -> None:
        # An array, because torch.compile would compile anew for each layer's int.
        self.handle = np.array(next(_handles))
        Registered.by_handle[int(self.handle)] = self


class Packed(Registered):
    def __init__(self, core: _core.PackedMoE, top_k: int) -> None:
        super().__init__()
        self.core = core
        self.top_k = top_k

    def __deepcopy__(self, memo: object) -> "Packed":
        return self  # it never changes

    def __reduce__(self) -> Any:
        raise TypeError("MoE: packed weights suit one CPU and are never saved; save the originals")

    def forward(self, x: Any) -> Any:
        y = empty(x, x.shape)
        self.core.forward(FRONT.export("x", x), FRONT.export("y", y), threads_for(x))
        return y

    def route(self, x: Any) -> tuple[Any, Any]:
        ids, weights = new_choices(x, self.top_k)
        arrays = FRONT.export("x", x), FRONT.export("ids", ids), FRONT.export("weights", weights)
        self.core.route(*arrays, threads_for(x))
        return ids, weights

    def experts(self, x: Any, ids: Any, weights: Any) -> Any:
        y = empty(x, x.shape)
        inputs = FRONT.export("x", x), FRONT.export("ids", ids), FRONT.export("weights", weights)
        self.core.experts(*inputs, FRONT.export("y", y), threads_for(x))
        return y


def new_quantized(w: Any) -> tuple[Any, Any]:
    return empty(w, w.shape, "int8"), empty(w, w.shape[:-1], "float32")


def quantize(w: Any) -> tuple[Any, Any]:
    q, scales = new_quantized(w)
    QUANTIZE.call(_core.quantize_int8, {"w": w, "q": q, "scales": scales}, {})
    return q, scales


def new_choices(x: Any, top_k: int) -> tuple[Any, Any]:
    shape = (*x.shape[:1], top_k)
    return empty(x, shape, "int64"), empty(x, shape, "float32")
