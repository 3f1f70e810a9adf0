"""Which calls our kernels take. Asked on each, because a model may be moved, cast or trained."""

from collections.abc import Container

import torch
from torch import Tensor

from tilewright import _cuda

FLOATS = (torch.float32, torch.bfloat16, torch.float16)


def served(x: object, on_gpu: Container[torch.dtype] = ()) -> bool:
    """`on_gpu` are the types that the layer's CUDA kernels take."""
    if not isinstance(x, Tensor):
        return False
    if x.is_cuda:
        return x.dtype in on_gpu and _runs_kernels(x.get_device())
    return x.is_cpu and x.dtype in FLOATS


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _runs_kernels(device: int) -> bool:
    return _cuda.runs_kernels(device)


def is_learning(module: torch.nn.Module) -> bool:
    """Whether a backward pass is to be expected. In eval mode, tensors require gradients too."""
    return module.training and torch.is_grad_enabled()
