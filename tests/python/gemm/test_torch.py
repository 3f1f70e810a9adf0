"""The registered operators: gradients, torch.compile, and out= beside autograd."""

import pytest
import torch

import tilewright as tw
from support.torch_ops import assert_pass_opcheck, compiled


def draw(grad=False):
    random = torch.Generator().manual_seed(0)
    return [
        torch.randn(shape, dtype=torch.float64, generator=random, requires_grad=grad)
        for shape in ((5, 9), (9, 3), (5, 3))
    ]


def test_gradients_are_emulated_products_with_the_same_options():
    a, b, dc = draw(grad=True)
    options = {"terms": 5, "alpha": -3.0}
    da, db = torch.autograd.grad(tw.emulated_gemm(a, b, **options), (a, b), dc)
    assert torch.equal(da, tw.emulated_gemm(dc, b.T, **options))
    assert torch.equal(db, tw.emulated_gemm(a.T, dc, **options))
    assert torch.autograd.gradcheck(lambda a, b: tw.emulated_gemm(a, b, alpha=2), (a, b))


def test_the_operator_passes_torchs_checks():
    a, b, _ = draw(grad=True)
    assert_pass_opcheck(lambda: tw.emulated_gemm(a, b, return_info=True), 1)


def test_a_compiled_call_has_the_same_result_info_and_gradient():
    a, b, _ = draw(grad=True)

    def work(a, b):
        return tw.emulated_gemm(a, b, alpha=0.5, return_info=True)

    (got, info), (expected, expected_info) = compiled(work)(a, b), work(a.detach(), b.detach())
    assert torch.equal(got, expected)
    assert info == expected_info
    torch.testing.assert_close(torch.autograd.grad(got.sum(), a)[0], 0.5 * b.sum(1).expand(5, 9))


def test_a_compiled_call_writes_to_out():
    a, b, c = draw()
    expected = tw.emulated_gemm(a, b, beta=2.0, out=c.clone())
    compiled(lambda a, b, c: tw.emulated_gemm(a, b, beta=2.0, out=c))(a, b, c)
    assert torch.equal(c, expected)


def test_out_has_no_backward_and_invalidates_what_autograd_saved():
    a, b, c = draw(grad=True)
    out = tw.emulated_gemm(a, b, out=c.detach().clone())
    torch.testing.assert_close(out, a @ b)
    with pytest.raises(RuntimeError, match="no backward"):
        out.sum().backward()

    saved = c.detach().clone()
    loss = (c * saved).sum()
    tw.emulated_gemm(a.detach(), b.detach(), out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
