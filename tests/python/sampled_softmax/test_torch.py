"""The loss inside torch: autograd, the checks on custom operators, and compilation."""

import pytest
import torch

import tilewright as tw
from support.arrays import assert_close, assert_same_bits
from support.loss_calls import converted, draw, formula, run, run_torch
from support.torch_ops import assert_pass_opcheck, compiled


@pytest.mark.parametrize("compile_it", [False, True])
@pytest.mark.parametrize("name", ["h", "table"])
def test_one_input_needs_a_gradient(name, compile_it):
    call = converted(draw(), "torch")
    call[name].requires_grad_()
    loss = compiled(tw.sampled_softmax_loss) if compile_it else tw.sampled_softmax_loss
    loss(**call).backward()
    assert torch.equal(call[name].grad, run(draw(), "torch")[f"d{name}"])


def test_the_incoming_gradient_scales_both():
    got = run_torch(converted(draw(), "torch"), lambda **call: -3 * tw.sampled_softmax_loss(**call))
    assert_close(got, {name: -3 * result for name, result in formula(draw()).items()})


def test_backward_twice_adds_the_same_gradient():
    call = converted(draw(), "torch")
    table = call["table"].requires_grad_()
    loss = tw.sampled_softmax_loss(**call)
    loss.backward(retain_graph=True)
    first = table.grad.clone()
    loss.backward()
    assert torch.equal(table.grad, 2 * first)


def test_an_undefined_incoming_gradient_counts_as_zero():
    class Stop(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x.clone())
        backward = staticmethod(lambda _, gradient: None)

    call = converted(draw(), "torch")
    h = call["h"].requires_grad_()
    (Stop.apply(tw.sampled_softmax_loss(**call)) + h.sum()).backward()
    assert torch.equal(h.grad, torch.ones_like(h))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_autograd(mode):
    call = converted(draw(), "torch")
    call["h"].requires_grad_()
    with mode():
        loss = tw.sampled_softmax_loss(**call)
    assert not loss.requires_grad
    assert torch.equal(loss, run_torch(call)["loss"])


def test_opcheck():
    assert_pass_opcheck(lambda: run(draw(), "torch"), operators=2)


def test_one_graph_serves_every_size():
    loss = compiled(tw.sampled_softmax_loss, dynamic=True)
    for turn, sizes in enumerate([(37, 24, 20, 50), (9, 17, 5, 31), (70, 8, 33, 12)]):
        call = converted(draw(*sizes), "torch", "bfloat16")
        with torch.compiler.set_stance("fail_on_recompile" if turn else "default"):
            assert_same_bits(run_torch(call, loss), run_torch(call))
