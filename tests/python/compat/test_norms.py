"""The norms under FlashInfer's, vLLM's and the HPC101 lab's names."""

import pytest

from support.arrays import KINDS, assert_close, assert_same_bits
from support.norm_calls import draw, formula
from tilewright.compat import flashinfer, hpc101, vllm

pytestmark = pytest.mark.parametrize("kind", KINDS)


def arrays(kind):
    call = draw("add", kind)
    return call["x"], call["residual"], call["weight"]


@pytest.mark.parametrize(
    ("function", "offset", "keywords"),
    [
        (flashinfer.fused_add_rmsnorm, 0, {"eps": 0.5, "enable_pdl": True}),
        (flashinfer.gemma_fused_add_rmsnorm, 1, {"eps": 0.5, "enable_pdl": False}),
        (vllm.fused_add_rms_norm, 0, {"epsilon": 0.5}),
    ],
)
def test_in_place(function, offset, keywords, kind):
    x, residual, weight = arrays(kind)
    assert function(input=x, residual=residual, weight=weight, **keywords) is None
    expected = formula(*arrays(kind), eps=0.5, weight_offset=offset)
    assert_close({"y": x, "residual_out": residual}, expected)


@pytest.mark.parametrize(
    ("function", "offset"), [(flashinfer.rmsnorm, 0), (flashinfer.gemma_rmsnorm, 1)]
)
def test_flashinfer_without_a_residual(function, offset, kind):
    x, out, weight = arrays(kind)
    assert_close({"y": function(x, weight)}, formula(x, weight=weight, weight_offset=offset))
    assert function(x, weight, 0.5, out, enable_pdl=True) is out
    assert_close({"y": out}, formula(x, weight=weight, eps=0.5, weight_offset=offset))


def test_vllm_writes_its_first_argument(kind):
    x, out, weight = arrays(kind)
    assert vllm.rms_norm(out, x, weight, 0.5) is None
    assert_close({"y": out}, formula(x, weight=weight, eps=0.5))
    with pytest.raises(TypeError, match="out must be a"):
        vllm.rms_norm(None, x, weight, 0.5)


def test_the_lab_leaves_its_inputs(kind):
    given = arrays(kind)
    y, residual_out = hpc101.fused_add_rmsnorm(*given, 0.5)
    assert_close({"y": y, "residual_out": residual_out}, formula(*given, eps=0.5))
    assert_same_bits(dict(enumerate(given)), dict(enumerate(arrays(kind))))
