"""One set of values as each kind and type of array that the operators take."""

import ml_dtypes
import numpy as np
import torch

from support.vectors import relative_error

KINDS = ("numpy", "torch")
# The largest relative error allowed. A plain implementation stays about three times below it.
LIMITS = {"float32": 2e-5, "float16": 2e-3, "bfloat16": 1.5e-2}
DTYPES = tuple(LIMITS)


def normal(random, *shape):
    """Normal float32 values that both 16-bit types hold exactly, so one result serves all three."""
    values = np.round(random.standard_normal(shape) * 1024) / 1024
    return values.astype(ml_dtypes.bfloat16).astype(np.float32)


def convert(value, kind, dtype):
    """A NumPy array as `kind`, and of `dtype` if it holds floats. Other values pass unchanged."""
    if not isinstance(value, np.ndarray):
        return value
    is_float = value.dtype.kind == "f"
    if kind == "numpy":
        return value.astype(dtype) if is_float else value
    return torch.tensor(value, dtype=getattr(torch, dtype) if is_float else None)


def type_name(array):
    return str(array.dtype).removeprefix("torch.")


def as_float32(array):
    if isinstance(array, torch.Tensor):
        array = array.detach().float().numpy()
    return np.asarray(array, np.float32)


def bits(array):
    return as_float32(array).view(np.uint32)


def assert_close(got, expected, dtype="float32"):
    """Compares two dicts of results."""
    assert got.keys() == expected.keys()
    errors = {name: relative_error(got[name], expected[name]) for name in expected}
    assert max(errors.values()) <= LIMITS[dtype], errors


def assert_same_bits(got, expected):
    assert got.keys() == expected.keys()
    for name in expected:
        np.testing.assert_array_equal(bits(got[name]), bits(expected[name]), name, strict=True)
