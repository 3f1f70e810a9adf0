"""Keeps a `MoE` in step with a module's expert parameters, without holding the weights twice.

While the layer exists, the parameters are of the class `_Watched`, and their values have moved into
it. Whatever touches those values first moves them back and drops the layer, and the next call packs
again. So saving, loading, casting, copying and editing all meet ordinary parameters.

The values stay in the parameters too if the layer is int8, which could not give them back, and
while something else needs their memory.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch._C import DisableTorchFunctionSubclass as unwatched
from torch.nn import Parameter
from torch.utils._pytree import tree_leaves

from tilewright.moe import MoE, quantize_int8
from tilewright.moe.kernels import Registered
from tilewright.patch.calls import FLOATS
from tilewright.patch.rule import State

_NAMES = ("gate_up_proj", "down_proj")  # [E, 2 H, D] with the gate's rows first, and [E, D, H]

# All that can be asked of a parameter, or done to it, without its values.
_DESCRIPTIONS = frozenset(
    (
        *(getattr(Tensor, name).__get__ for name in ("shape", "ndim", "dtype", "nbytes", "layout")),
        *(getattr(Tensor, name).__get__ for name in ("device", "is_cpu", "is_cuda", "is_meta")),
        *(getattr(Tensor, name).__get__ for name in ("requires_grad", "grad", "is_leaf")),
        *(getattr(Tensor, name).__set__ for name in ("requires_grad", "grad")),
        *(Tensor.size, Tensor.dim, Tensor.numel, Tensor.element_size, Tensor.__len__),
        *(Tensor.is_floating_point, Tensor.is_complex, Tensor.requires_grad_),
    )
)


# Keeps one thread from moving values that another is reading. One for all layers, because a single
# function may take the parameters of many.
_LOCK = threading.RLock()


@contextmanager
def _values_of(arguments: object) -> Iterator[None]:
    with _LOCK:
        for value in tree_leaves(arguments):
            if isinstance(value, _Watched):
                value._owner.release()
        yield


class _Watched(Parameter):
    _owner: "ExpertWeights"

    @classmethod
    def __torch_function__(
        cls,
        function: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        with _values_of(() if function in _DESCRIPTIONS else (args, kwargs)), unwatched():
            return function(*args, **(kwargs or {}))

    # Parameter's own two would copy the class or the owner before they touch the values.
    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        with _values_of(self):
            return Parameter.__deepcopy__(self, memo)

    def __reduce_ex__(self, protocol: Any) -> Any:
        with _values_of(self):
            return Parameter.__reduce_ex__(self, protocol)


def why_unpackable(module: Any, int8: bool) -> str | None:
    gate_up, down = parameters = [module._parameters.get(name) for name in _NAMES]
    if any(type(parameter) not in (Parameter, _Watched) for parameter in parameters):
        return "its weights are not plain parameters"
    with unwatched():
        if not (gate_up.is_cpu and down.is_cpu):
            return f"its weights are on {(down if gate_up.is_cpu else gate_up).device}, not the CPU"
        if gate_up.dtype != down.dtype or down.dtype not in FLOATS:
            return f"its weights are {gate_up.dtype} and {down.dtype}, not floats of 16 or 32 bits"
        if down.dtype == torch.float16 and not int8:
            return "float16 experts have no kernel; use bfloat16, float32 or quantize='int8'"
    return None


class ExpertWeights(Registered, State):
    def __init__(self, module: Any, activation: str, int8: bool) -> None:
        super().__init__()
        self.int8 = int8
        self._module, self._activation = module, activation
        self._layer: MoE | None = None
        self._watched: list[Any] = []
        self._moved = False
        self._stamp: object = None

    def __reduce__(self) -> Any:
        return ExpertWeights, (self._module, self._activation, self.int8)

    def experts(self, x: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
        return self.layer().experts(x, ids, weights)

    def layer(self) -> MoE:
        """Packed from the values that the module's parameters have now."""
        with _LOCK, unwatched():
            if self._layer is None or self._stamp != self._observe():
                self.release()
                self._watch()
                try:
                    self._layer = self._pack()
                except BaseException:
                    self.release()
                    raise
                if not (self.int8 or any(map(_is_shared, self._watched))):
                    self._free_originals()
                self._stamp = self._observe()
            return self._layer

    def release(self) -> None:
        with _LOCK, unwatched():
            if self._layer is not None and self._moved:
                gate_up, down = values = [_empty_like(parameter) for parameter in self._watched]
                gate, up = gate_up.chunk(2, dim=1)
                self._layer.unpack(gate, up, down)
                for parameter, value in zip(self._watched, values, strict=True):
                    parameter.data = value
            for parameter in self._watched:
                parameter.__class__ = Parameter
                del parameter._owner
            self._layer, self._watched, self._moved = None, [], False

    def _parameters(self) -> list[Any]:
        return [self._module._parameters[name] for name in _NAMES]

    def _observe(self) -> object:
        """Changes if a parameter is replaced, or written through an older view, or loses those."""
        return [(id(p), p.is_inference() or p._version, _is_shared(p)) for p in self._parameters()]

    def _watch(self) -> None:
        if reason := why_unpackable(self._module, self.int8):
            raise ValueError(f"patch: cannot pack {type(self._module).__name__}: {reason}")
        with _values_of(self._parameters()):  # from another module, if they are tied to it
            self._watched = self._parameters()
            for parameter in self._watched:
                parameter.__class__, parameter._owner = _Watched, self

    def _pack(self) -> MoE:
        gate_up, down = (parameter.detach() for parameter in self._watched)
        arrays = dict(zip(("w_gate", "w_up", "w_down"), (*gate_up.chunk(2, 1), down), strict=True))
        for name in ("gate", "up", "down") if self.int8 else ():
            arrays[f"w_{name}"], arrays[f"s_{name}"] = quantize_int8(arrays[f"w_{name}"])
        return MoE(w_router=None, top_k=1, activation=self._activation, **arrays)

    def _free_originals(self) -> None:
        self._moved = True
        for parameter in self._watched:
            # One NaN in all places, which shows if native code reads it behind torch's back.
            with torch.inference_mode(parameter.is_inference()):
                parameter.data = parameter.new_full((), torch.nan).expand(parameter.shape)


def _empty_like(parameter: Tensor) -> Tensor:
    # Whatever the caller's mode: a model run under inference_mode must still be able to learn.
    with torch.inference_mode(parameter.is_inference()):
        return parameter.new_empty(parameter.shape)


def _is_shared(tensor: Tensor) -> bool:
    """With a view, or with an autograd graph, whose backward would read it unwatched."""
    # One use of the memory is the tensor's, and one that of the storage object made for asking.
    views = torch._C._storage_Use_Count(tensor.untyped_storage()._cdata) - 2
    return bool(views > 0 or tensor._use_count() > 1)
