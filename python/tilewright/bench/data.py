"""Inputs for the suites: torch tensors where torch is installed, and NumPy arrays otherwise."""

from typing import Any

import numpy as np

from tilewright import _extras

HAS_TORCH = _extras.installed("torch")
TOLERANCE = {"float32": 2e-5, "bfloat16": 1.5e-2}


def normal(seed: int, *shape: int) -> Any:
    """Standard normal float32 values that bfloat16 holds exactly, so one answer serves both."""
    values = np.random.default_rng(seed).standard_normal(shape, np.float32)
    return values.astype("bfloat16").astype(np.float32)


def given(array: Any, dtype: str | None = None, *, grad: bool = False) -> Any:
    """`array` as a user would hold it."""
    if not HAS_TORCH:
        return array.astype(dtype or array.dtype)
    import torch

    tensor = torch.from_numpy(array).to(getattr(torch, dtype or array.dtype.name), copy=True)
    return tensor.requires_grad_(grad)
