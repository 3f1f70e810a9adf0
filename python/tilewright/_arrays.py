"""What every operator's front does with NumPy arrays and torch tensors. It never imports torch."""

import numbers
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import ml_dtypes
import numpy as np

if TYPE_CHECKING:
    import torch

Array: TypeAlias = "np.ndarray[Any, Any] | torch.Tensor"
Indices: TypeAlias = "Array | Sequence[int]"
ArrayT = TypeVar("ArrayT", "np.ndarray[Any, Any]", "torch.Tensor")
Result = TypeVar("Result")

_TYPE_NAMES = ("float32", "bfloat16", "float16", "float64", "int8", "int32", "int64")
_ANY_TYPE = "of a type that kernels know: a float of 16 or 32 bits, or for indices int32 or int64"
_BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
_NUMPY_TYPES = frozenset(np.dtype(name) for name in _TYPE_NAMES)


def is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _torch_type(name: str | None) -> Any:
    return getattr(sys.modules["torch"], name) if name else None


@cache
def _torch_types() -> frozenset[Any]:
    return frozenset(map(_torch_type, _TYPE_NAMES))


@cache
def _lends_tensors() -> bool:
    """Whether torch has DLPack's C exchange API, through which `_core` reads a tensor itself."""
    return hasattr(sys.modules["torch"].Tensor, "__dlpack_c_exchange_api__")


def _is_watched(torch: Any) -> bool:
    """Whether a compiler, profiler or transform is at work."""
    return bool(
        torch.compiler.is_compiling()
        or torch._C._is_tracing()
        or torch.autograd._profiler_enabled()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
    )


def _is_plain(torch: Any, tensor: Any) -> bool:
    kind = type(tensor)
    return (kind is torch.Tensor or kind is torch.nn.Parameter) and (
        (tensor.is_cpu or tensor.is_cuda) and not tensor.is_neg()
    )


def is_intercepted(tensor: Any) -> bool:
    """Whether a compiler, profiler or transform must see calls on `tensor` as operators."""
    torch = sys.modules["torch"]
    return _is_watched(torch) or not _is_plain(torch, tensor)


def is_traced(first: Any, *others: Any) -> bool:
    """Whether that or autograd holds for any. If not, skipping torch's dispatcher saves 10 us.

    The others are None or of the first one's kind.
    """
    if not is_torch(first):
        return False
    torch = sys.modules["torch"]
    if _is_watched(torch):
        return True
    records = torch.is_grad_enabled()
    for tensor in (first, *others):
        if tensor is None:
            continue
        if not _is_plain(torch, tensor) or (records and tensor.requires_grad):
            return True
    return False


def are_lendable(values: Sequence[Any]) -> bool:
    """Whether the first value, and each other but None, is a tensor that `_core` may be offered.

    This is the least that a call of a microsecond must check. `_core` itself refuses, before it
    writes, any device, layout or type that it cannot read. The caller then goes the usual way,
    through `operand` and `export`, which copy the tensor or say what is wrong with it.
    """
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(values[0], torch.Tensor) or _is_watched(torch):
        return False
    plain, records = (torch.Tensor, torch.nn.Parameter), torch.is_grad_enabled()
    for value in values:
        if value is not None and (
            type(value) not in plain or value.is_neg() or (records and value.requires_grad)
        ):
            return False
    return _lends_tensors()


def mark_written(arrays: Sequence[Any]) -> None:
    """Tells autograd of a write to the caller's arrays, so that it refuses stale saved values."""
    if not isinstance(arrays[0], np.ndarray):
        sys.modules["torch"].autograd.graph.increment_version(arrays)


def threads_for(like: Any) -> int:
    """0 leaves it to OpenMP. torch applies its setting to a new thread only when asked for it."""
    return 0 if isinstance(like, np.ndarray) else int(sys.modules["torch"].get_num_threads())


def stream_for(like: Any) -> int:
    """torch's current stream on the GPU of `like`, without the cost of a Stream object."""
    if isinstance(like, np.ndarray) or not like.is_cuda:
        return 0
    return int(sys.modules["torch"]._C._cuda_getCurrentRawStream(like.get_device()))


def empty(like: Any, shape: Sequence[int], dtype: str | None = None) -> Any:
    """An uninitialised dense array of the kind and device of `like`, by default of its type."""
    if isinstance(like, np.ndarray):
        return np.empty(shape, dtype or like.dtype)
    return like.new_empty(shape, dtype=_torch_type(dtype))


def empty_like(like: Any) -> Any:
    """`empty` with the shape of `like`, in half the time."""
    if isinstance(like, np.ndarray):
        return np.empty(like.shape, like.dtype)
    torch = sys.modules["torch"]
    return torch.empty_like(like, memory_format=torch.contiguous_format)


@dataclass(frozen=True)
class Front:
    """Checks the Python types of one operator's arguments. Their values are checked in C++."""

    op: str
    has_cuda_kernels: bool = False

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
        if value is not like and value.device != like.device:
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
            return self._convert(name, self._reals(name, value), like, "float32")
        if is_torch(like) and like.is_cuda:  # by a kernel, which a CUDA graph can capture
            return like.new_full((), self.real(name, value), dtype=_torch_type("float32"))
        return self._convert(name, self.real(name, value), like, "float32")

    def _reals(self, name: str, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._reals(name, x) for x in value]
        return self.real(name, value)

    def _convert(self, name: str, value: Any, like: Any, dtype: str | None = None) -> Any:
        if is_torch(value) and is_torch(like):
            return self.operand(name, value, like)
        try:
            if not is_torch(like):
                return np.asarray(value, dtype)
            if isinstance(value, np.ndarray):
                value = value.copy()  # torch has no negative strides and no read-only tensors
            device = "cpu" if like.is_cuda else like.device
            tensor = sys.modules["torch"].as_tensor(value, dtype=_torch_type(dtype), device=device)
        except (TypeError, ValueError, RuntimeError) as error:
            expected = "a NumPy array, like the first" if is_torch(value) else "an array of numbers"
            raise self._refuse(name, expected, type(value).__name__) from error
        return self._upload(name, tensor, like.device) if like.is_cuda else tensor

    def _upload(self, name: str, tensor: Any, device: Any) -> Any:
        """Pinned first, unless a graph is being traced: a copy from pageable memory may wait."""
        torch = sys.modules["torch"]
        if not torch.compiler.is_compiling():
            if torch.cuda.is_current_stream_capturing():  # a replay would read freed memory
                raise self._refuse(name, "a tensor while a CUDA graph is captured", "host values")
            tensor = tensor.pin_memory()
        return tensor.to(device, non_blocking=True)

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
        if type(value) is float:  # asking numbers.Real takes as long as a small kernel
            return value
        # torch.compile turns a NumPy scalar into an array with no axes.
        if not (
            isinstance(value, numbers.Real) or (isinstance(value, np.ndarray) and value.ndim == 0)
        ):
            raise self._refuse(name, "a number", repr(value))
        try:
            return float(value)
        except OverflowError as error:
            raise ValueError(f"{self.op}: {name} must fit in a float, got a larger one") from error

    def flag(self, name: str, value: Any) -> bool:
        if not isinstance(value, int | np.bool_):
            raise self._refuse(name, "True or False", repr(value))
        return bool(value)

    def choice(self, name: str, value: Any, known: Sequence[str]) -> int:
        """The position of `value` among the names of a C++ enum."""
        if value not in known:
            raise ValueError(f"{self.op}: {name} must be one of {', '.join(known)}, got {value!r}")
        return known.index(value)

    def target(self, name: str, value: Any, like: Any) -> Any:
        """The caller's array that a kernel is to write to."""
        self.operand(name, value, like)
        if isinstance(value, np.ndarray) and not value.flags.writeable:
            raise ValueError(f"{self.op}: {name} is written, so must not be read-only")
        return value

    def call(
        self,
        kernel: Callable[[dict[str, Any], dict[str, Any]], Result],
        arrays: Mapping[str, Any],
        options: Mapping[str, Any],
        *,
        any_strides: bool = False,
    ) -> Result:
        """Runs a function of `_core` on the arrays that are not None, inputs first."""
        export = self.view if any_strides else self.export
        exported = {name: export(name, x) for name, x in arrays.items() if x is not None}
        like = next(iter(arrays.values()))
        context = {"threads": threads_for(like), "stream": stream_for(like)}
        return kernel(exported, {**context, **options})

    def export(self, name: str, array: Any) -> object:
        """An input for a kernel that takes any strides but the last.

        A gradient that autograd has broadcast is the usual array without a dense last axis, and
        the only layout that is copied.
        """
        if array.ndim > 0:
            if isinstance(array, np.ndarray):
                if array.strides[-1] != array.itemsize:
                    array = np.ascontiguousarray(array)
            elif array.stride(-1) != 1:
                array = array.contiguous()
        return self.view(name, array)

    def view(self, name: str, array: Any) -> object:
        """The array's own memory, as `_core` takes it."""
        if isinstance(array, np.ndarray):
            if array.dtype not in _NUMPY_TYPES:
                raise self._refuse(name, _ANY_TYPE, array.dtype)
            if not array.flags.aligned:
                raise ValueError(
                    f"{self.op}: {name} must be aligned, with strides of whole elements, "
                    f"got strides of {array.strides} bytes"
                )
            return array.view(np.uint16) if array.dtype == _BFLOAT16 else array
        if array.dtype not in _torch_types():
            raise self._refuse(name, _ANY_TYPE, array.dtype)
        if not (array.is_cpu or (array.is_cuda and self.has_cuda_kernels)):
            rest = " or a CUDA device" if self.has_cuda_kernels else ", for lack of a GPU kernel"
            raise ValueError(f"{self.op}: {name} must be on the CPU{rest}, got {array.device}")
        return array if _lends_tensors() else sys.modules["torch"].to_dlpack(array)
