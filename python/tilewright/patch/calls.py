"""Which calls our kernels take. Asked on each, because a model may be moved, cast or trained."""

import torch
from torch import Tensor

FLOATS = (torch.float32, torch.bfloat16, torch.float16)


def served(x: object) -> bool:
    return isinstance(x, Tensor) and x.is_cpu and x.dtype in FLOATS


def is_learning(module: torch.nn.Module) -> bool:
    """Whether a backward pass is to be expected. In eval mode, tensors require gradients too."""
    return module.training and torch.is_grad_enabled()
