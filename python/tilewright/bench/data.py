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


def torch_has_bfloat16() -> bool:
    """Whether oneDNN multiplies it here. torch's own loops take hundreds of times as long."""
    import torch

    onednn = torch.ops.mkldnn
    return bool(torch.backends.mkldnn.is_available() and onednn._is_mkldnn_bf16_supported())


def peer_dtype(dtype: str) -> str:
    """The type in which the array library best multiplies values of `dtype`."""
    return dtype if HAS_TORCH and torch_has_bfloat16() else "float32"


def peer_note(dtype: str) -> dict[str, str]:
    """The details of a race whose peers use `peer_dtype`."""
    note = "The peers have no fast bf16 product here, and run in f32."
    return {} if peer_dtype(dtype) == dtype else {"note": note}
