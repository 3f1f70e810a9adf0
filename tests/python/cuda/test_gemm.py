"""tw.emulated_gemm on a GPU. `compare` allows float64 no difference from the CPU."""

import pytest
import torch

import tilewright as tw
from support.gpu_calls import assert_alike, compare, on_gpu


def operands():
    return (torch.randn(shape, dtype=torch.float64) for shape in ((9, 20), (20, 7)))


@pytest.mark.parametrize(
    "options",
    [{}, {"scheme": "slices", "terms": 3}, {"scheme": "classic", "terms": 2, "prune": True}],
)
def test_each_scheme_has_the_bits_of_the_cpu(gpu, options):
    a, b = operands()
    compare(gpu, tw.emulated_gemm, b.T, a.T, **options)


def test_out_and_the_backward(gpu):
    a, b = operands()
    compare(gpu, tw.emulated_gemm, a, b, terms=14, beta=0.5, out=a @ b)
    got, expected = compare(gpu, tw.emulated_gemm, a.requires_grad_(), b, terms=14)
    dc = torch.randn_like(expected)
    with torch.no_grad():
        assert_alike(got.grad_fn.apply(on_gpu(dc), None), expected.grad_fn.apply(dc, None))


@pytest.mark.parametrize("requires_grad", [False, True])
def test_info_is_the_cpus(gpu, requires_grad):
    a, b = operands()
    a.requires_grad_(requires_grad)
    c, info = tw.emulated_gemm(*on_gpu((a, b)), return_info=True)
    assert_alike(c, tw.emulated_gemm(a, b))
    assert info == tw.emulated_gemm(a, b, return_info=True)[1]
