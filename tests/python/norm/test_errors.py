"""Bad calls of the norms name their cause, and write nothing."""

import numpy as np
import pytest
import torch

import tilewright as tw
from support.arrays import KINDS, as_float32, convert
from support.norm_calls import draw

CASES = [
    (lambda c: {"x": [1.0]}, TypeError, "x must be a NumPy array or a torch tensor, got list"),
    (lambda c: {"x": None}, TypeError, "x must be a NumPy array or a torch tensor, got NoneType"),
    (lambda c: {"residual": None}, TypeError, "residual must be a .*, got NoneType"),
    (lambda c: {"residual": c["x"][:1]}, ValueError, r"residual must have shape \[4, 8\]"),
    (lambda c: {"weight": c["weight"][1:]}, ValueError, r"weight must have shape \[H = 8\]"),
    (lambda c: {"weight": 1.0}, TypeError, "weight must be a .*, got float"),
    (lambda c: {"weight": c["weight"] > 0}, TypeError, "weight must be of a type that kernels"),
    (lambda c: {"eps": -1}, ValueError, "eps must be finite and not negative"),
    (lambda c: {"eps": "1e-6"}, TypeError, "eps must be a number"),
    (lambda c: {"rounding": "even"}, ValueError, "rounding must be one of fused, llama"),
    (lambda c: {"out": c["x"]}, TypeError, "out must be a pair"),
    (lambda c: {"out": (c["x"], None)}, TypeError, r"out must be a pair.*, NoneType\)"),
    (lambda c: {"out": (c["x"], c["x"])}, ValueError, "residual_out must not overlap y"),
    (lambda c: {"out": (c["x"], c["residual"].T)}, ValueError, "residual_out must have shape"),
    (
        lambda c: {"x": c["x"][1:], "residual": c["x"][1:], "out": (c["x"][:3], c["residual"][1:])},
        ValueError,
        "y must be x itself or not overlap it",
    ),
]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("spoil", "error", "message"), CASES)
def test_add_rmsnorm(spoil, error, message, kind):
    call, before = (draw("add", kind, shape=(4, 8)) for _ in range(2))
    with pytest.raises(error, match=f"^add_rmsnorm: {message}"):
        tw.add_rmsnorm(**call | {"out": (call["x"], call["residual"])} | spoil(call))
    for name in ("x", "residual"):
        np.testing.assert_array_equal(as_float32(call[name]), as_float32(before[name]))


@pytest.mark.parametrize("kind", KINDS)
def test_out_is_never_converted(kind):
    x, wide = (convert(np.ones((4, width)), kind, "float32") for width in (8, 16))
    with pytest.raises(ValueError, match="rmsnorm: y must have stride 1"):
        tw.rmsnorm(x, out=wide[:, ::2])
    with pytest.raises(TypeError, match="rmsnorm: y must be float32, got float16"):
        tw.rmsnorm(x, out=convert(np.ones((4, 8)), kind, "float16"))


def test_a_read_only_out():
    x = np.ones((4, 8), np.float32)
    x.setflags(write=False)
    with pytest.raises(ValueError, match="y is written, so must not be read-only"):
        tw.rmsnorm(x, out=x)


@pytest.mark.parametrize(
    ("gate", "error", "message"),
    [
        (np.ones((4, 8), np.float32), TypeError, "gate must be a torch tensor"),
        (torch.ones(4, 8, device="meta"), ValueError, "gate must be on cpu"),
        (torch.ones(4, 8).to_sparse(), TypeError, "gate must be a dense tensor"),
        (torch.ones(4, 8, dtype=torch.uint16), TypeError, "gate must be of a type that kernels"),
        (torch.ones(4, 8, dtype=torch.float64), TypeError, "gate must be float32 or bfloat16"),
    ],
)
def test_tensors_that_kernels_cannot_read(gate, error, message):
    with pytest.raises(error, match=f"^rmsnorm: {message}"):
        tw.rmsnorm(torch.ones(4, 8), gate=gate)


@pytest.mark.filterwarnings("ignore::UserWarning")  # that these layouts are prototypes
@pytest.mark.parametrize(
    "convert_rows",
    [torch.Tensor.to_sparse_csr, torch.Tensor.to_mkldnn, torch.nested.as_nested_tensor],
)
def test_other_layouts_of_x(convert_rows):
    with pytest.raises(TypeError, match="rmsnorm: x must be a dense tensor"):
        tw.rmsnorm(convert_rows(torch.ones(4, 8)))
