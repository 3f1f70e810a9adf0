"""What every operator's front does with NumPy arrays and torch tensors. It never imports torch."""

import numbers
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import ml_dtypes
import numpy as np

if TYPE_CHECKING:
    import torch

Array: TypeAlias = "np.ndarray[Any, Any] | torch.Tensor"
Indices: TypeAlias = "Array | Sequence[int]"
ArrayT = TypeVar("ArrayT", "np.ndarray[Any, Any]", "torch.Tensor")

_TYPE_NAMES = ("float32", "bfloat16", "float16", "float64", "int32", "int64")
_NUMPY_TYPES = frozenset(np.dtype(name) for name in _TYPE_NAMES)
_TORCH_TYPES = frozenset(f"torch.{name}" for name in _TYPE_NAMES)


def is_torch(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _torch_type(name: str | None) -> Any:
    return getattr(sys.modules["torch"], name) if name else None


def empty(like: Any, shape: Sequence[int], dtype: str | None = None) -> Any:
    """An uninitialised dense array of the same kind as `like`, and by default of its type."""
    if is_torch(like):
        return like.new_empty(shape, dtype=_torch_type(dtype))
    return np.empty(shape, dtype or like.dtype)


@dataclass(frozen=True)
class Front:
    """Checks the Python types of one operator's arguments. Their values are checked in C++."""

    op: str

    def _refuse(self, name: str, expected: str, got: object) -> TypeError:
        return TypeError(f"{self.op}: {name} must be {expected}, got {got}")

    def operand(self, name: str, value: Any, like: Any) -> Any:
        """A large array, which is never converted. All have the kind and device of `like`."""
        if not (is_torch(value) if is_torch(like) else isinstance(value, np.ndarray)):
            kind = "a torch tensor" if is_torch(like) else "a NumPy array"
            expected = f"{kind}, like the first argument"
            if value is like:
                expected = "a NumPy array or a torch tensor"
            raise self._refuse(name, expected, type(value).__name__)
        if not is_torch(value):
            return value
        # Checked before torch dispatches on them: one meta tensor would skip the kernel unnoticed.
        if value.is_nested or value.layout != sys.modules["torch"].strided:
            raise self._refuse(name, "a dense tensor", "a sparse or nested one")
        if value.device != like.device:
            raise ValueError(
                f"{self.op}: {name} must be on {like.device}, like the first argument, "
                f"got {value.device}"
            )
        return value

    def small(self, name: str, value: Any, like: Any) -> Any:
        """Offsets, counts or ids, as the kind of `like`. Lists will do too."""
        array = self._convert(name, value, like)
        if array is not value and 0 in array.shape:  # an empty list would be taken for floats
            return empty(like, array.shape, "int64")
        return array

    def scales(self, name: str, value: Any, like: Any) -> Any:
        """Factors, as the kind of `like`. A number or a list of them becomes float32."""
        if is_torch(value) or isinstance(value, np.ndarray):
            return self._convert(name, value, like)
        if isinstance(value, list | tuple):
            return self._convert(name, [self.real(name, x) for x in value], like, "float32")
        return self._convert(name, self.real(name, value), like, "float32")

    def _convert(self, name: str, value: Any, like: Any, dtype: str | None = None) -> Any:
        if is_torch(value) and is_torch(like):
            return self.operand(name, value, like)
        try:
            if not is_torch(like):
                return np.asarray(value, dtype)
            if isinstance(value, np.ndarray):
                value = value.copy()  # torch has no negative strides and no read-only tensors
            return sys.modules["torch"].as_tensor(
                value, dtype=_torch_type(dtype), device=like.device
            )
        except (TypeError, ValueError, RuntimeError) as error:
            raise self._refuse(name, "an array of numbers", type(value).__name__) from error

    def integer(self, name: str, value: Any) -> int:
        try:
            # An int is left alone: under torch.compile it may be symbolic, and should stay so.
            number: int = value if isinstance(value, int) else operator.index(value)
        except TypeError as error:
            raise self._refuse(name, "an integer", repr(value)) from error
        if not -(2**63) <= number < 2**63:
            raise ValueError(f"{self.op}: {name} must fit in 64 bits, got {number}")
        return number

    def real(self, name: str, value: Any) -> float:
        if not isinstance(value, numbers.Real):
            raise self._refuse(name, "a number", repr(value))
        try:
            return float(value)
        except OverflowError as error:
            raise ValueError(f"{self.op}: {name} must fit in a float, got a larger one") from error

    def flag(self, name: str, value: Any) -> bool:
        if not isinstance(value, int | np.bool_):
            raise self._refuse(name, "True or False", repr(value))
        return bool(value)

    def call(
        self,
        kernel: Callable[[dict[str, Any], dict[str, Any]], None],
        arrays: Mapping[str, Any],
        options: Mapping[str, Any],
    ) -> None:
        """Runs a function of `_core` on the arrays that are not None, inputs first."""
        given = {name: array for name, array in arrays.items() if array is not None}
        if is_torch(next(iter(given.values()))):
            exported = {name: self._from_torch(name, array) for name, array in given.items()}
            # torch applies set_num_threads to a new Python thread only when asked for it.
            kernel(exported, {**options, "threads": sys.modules["torch"].get_num_threads()})
        else:
            exported = {name: self._from_numpy(name, array) for name, array in given.items()}
            kernel(exported, dict(options))

    # Kernels take any strides but the last. A gradient that autograd has broadcast is the usual
    # array without a dense last axis, and the only layout that is copied.
    def _from_torch(self, name: str, tensor: Any) -> object:
        if str(tensor.dtype) not in _TORCH_TYPES:
            raise self._refuse(name, f"one of {', '.join(_TYPE_NAMES)}", tensor.dtype)
        if tensor.ndim > 1 and tensor.stride(-1) != 1:
            tensor = tensor.contiguous()
        return sys.modules["torch"].to_dlpack(tensor)

    def _from_numpy(self, name: str, array: Any) -> object:
        if array.dtype not in _NUMPY_TYPES:
            raise self._refuse(name, f"one of {', '.join(_TYPE_NAMES)}", array.dtype)
        if array.ndim > 1 and array.strides[-1] != array.itemsize:
            array = np.ascontiguousarray(array)
        return array.view(np.uint16) if array.dtype == ml_dtypes.bfloat16 else array
