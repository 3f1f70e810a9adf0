"""torch's CUDA tensors, with the emulator for a GPU. It changes torch for the whole process.

A tensor says that it is on a GPU, and torch's own operators compute on its twin on the CPU. Lent to
`_core` through DLPack, its storage moves to the emulator's memory, and comes back before the next
of torch's operators. Only the current stream is waited for, so work on another is never seen.
"""

import ctypes
from contextlib import contextmanager
from ctypes import POINTER, c_int, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint32, c_void_p

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
_READS = {aten._local_scalar_dense, aten.equal, aten.nonzero, aten.is_nonzero}
_UNSET = {aten.empty, aten.empty_like, aten.new_empty, aten.empty_strided}


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_size_t),
    )


_Lend = ctypes.CFUNCTYPE(c_int, ctypes.py_object, POINTER(_DLTensor))


class _ExchangeApi(ctypes.Structure):
    _fields_ = (("version", c_uint32 * 2), ("unused", c_void_p * 4), ("lend", _Lend))


class GpuTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    gpus = None

    @staticmethod
    def __new__(cls, twin, device):
        layout = twin.shape, twin.stride(), twin.storage_offset()
        tensor = torch.Tensor._make_wrapper_subclass(cls, *layout, dtype=twin.dtype, device=device)
        tensor.twin = twin
        return tensor

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return cls.gpus.__torch_dispatch__(op, types, args, kwargs)

    def tolist(self):
        return self.cpu().tolist()

    def __repr__(self):
        return f"GpuTensor({list(self.shape)}, {self.dtype}, {self.device})"


class EmulatedGpus(TorchDispatchMode):
    def __init__(self, library):
        super().__init__()
        self.library = ctypes.CDLL(library)
        self.library.emulator_new_stream.restype = c_void_p
        self.library.emulator_allocate.restype = c_void_p
        self.library.emulator_allocate.argtypes = c_int, c_size_t
        self.library.emulator_copy.argtypes = c_void_p, c_void_p, c_size_t, c_void_p
        self.streams = [self.library.emulator_new_stream(device) for device in range(2)]
        self.moved = {}  # by a storage's address: it, its copy and its device
        self.dims = []  # what the lent tensors' shapes and strides point to
        self.may_wait = True

        self.api = _ExchangeApi(version=(1, 0), lend=_Lend(self._lend))
        new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)
        GpuTensor.__dlpack_c_exchange_api__ = new_capsule(("PyCapsule_New", ctypes.pythonapi))(
            ctypes.addressof(self.api), b"dlpack_exchange_api", None
        )
        GpuTensor.gpus = self
        # Module.to would otherwise pour a GpuTensor into a plain parameter.
        torch.__future__.set_overwrite_module_params_on_conversion(True)
        torch.cuda._lazy_init = lambda: None
        torch.cuda.is_current_stream_capturing = lambda: False
        torch._C._ensureCUDADeviceGuardSet()
        torch._C._cuda_getCurrentRawStream = self.streams.__getitem__

    @contextmanager
    def no_waiting(self):
        self.may_wait = False
        try:
            yield
        finally:
            self.may_wait = True

    @contextmanager
    def memory_for(self, *tensors):
        """Device 0 has room for these tensors, and none for scratch."""
        self._bring_back()
        self.library.emulator_limit_memory(c_int64(sum(tensor.nbytes for tensor in tensors)))
        try:
            yield
        finally:
            self.library.emulator_limit_memory(c_int64(-1))

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if op.namespace == "tilewright":
            return op._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, *args, **kwargs)
        if op.overloadpacket in (aten.is_pinned, aten._pin_memory):
            return False if op.overloadpacket is aten.is_pinned else args[0].clone()
        self._bring_back()
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        devices = {x.device for x in tensors if x.is_cuda or x.ndim > 0}
        source = next(iter(devices), torch.device("cpu"))
        target = kwargs.get("device") or source
        if op.overloadpacket is aten.copy_:
            target, source = args[0].device, args[1].device
        elif len(devices) > 1:
            raise RuntimeError(f"{op} mixes {devices}")
        if "cuda" not in (source.type, target.type):
            return op(*args, **kwargs)
        crosses = tensors and source != target and not kwargs.get("non_blocking")
        if not self.may_wait and (op.overloadpacket in _READS or crosses):
            raise RuntimeError(f"{op} is a synchronizing operation")

        twins, options = tree_map_only(GpuTensor, lambda x: x.twin, (args, kwargs))
        result = op(*twins, **options | ({"device": "cpu"} if "device" in kwargs else {}))
        if op.overloadpacket in _UNSET and result.is_floating_point():
            result.fill_(torch.nan)
        if twins and result is twins[0] and op._schema.is_mutable:
            return args[0]
        if target.type != "cuda":
            return result
        return tree_map_only(torch.Tensor, lambda x: GpuTensor(x, target), result)

    def _lend(self, tensor, out):
        twin, device = tensor.twin, tensor.get_device()
        storage, address = twin.untyped_storage(), None
        if storage.nbytes() > 0:
            if storage.data_ptr() not in self.moved:
                copy = self.library.emulator_allocate(device, storage.nbytes())
                self._copy(copy, storage.data_ptr(), storage, device)
                self.moved[storage.data_ptr()] = storage, copy, device
            address = self.moved[storage.data_ptr()][1] + twin.storage_offset() * twin.itemsize
        dims = [(c_int64 * twin.ndim)(*values) for values in (twin.shape, twin.stride())]
        self.dims += dims
        code = 4 if twin.dtype == torch.bfloat16 else 2 if twin.is_floating_point() else 0
        out[0] = _DLTensor(address, (2, device), twin.ndim, code, 8 * twin.itemsize, 1, *dims, 0)
        return 0

    def _copy(self, to, source, storage, device):
        self.library.emulator_copy(to, source, storage.nbytes(), self.streams[device])

    def _bring_back(self):
        for storage, copy, device in self.moved.values():
            self._copy(storage.data_ptr(), copy, storage, device)
        for _, copy, _ in self.moved.values():  # only now: freeing finishes every stream
            self.library.emulator_free(c_void_p(copy))
        self.moved.clear()
        self.dims.clear()
