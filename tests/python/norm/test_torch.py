"""The norms inside torch: autograd, the checks on custom operators, and compilation."""

import pytest
import torch

import tilewright as tw
from support.arrays import DTYPES, assert_close, assert_same_bits
from support.norm_calls import VARIANTS, draw, formula, norm, with_gradients
from support.torch_ops import assert_pass_opcheck, compiled


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("variant", VARIANTS)
def test_gradients(variant, dtype):
    call = draw(variant, dtype=dtype)
    assert_close(with_gradients(norm, call), with_gradients(formula, call), dtype)


@pytest.mark.parametrize(
    ("variant", "name"), [("add", "x"), ("add", "residual"), ("add", "weight"), ("gated", "gate")]
)
def test_one_input_needs_a_gradient(variant, name):
    call = draw(variant)
    assert_close(with_gradients(norm, call, [name]), with_gradients(formula, call, [name]))


@pytest.mark.parametrize("used", ["y", "residual_out"])
def test_one_result_is_used(used):
    got, expected = (with_gradients(f, draw("add"), used=[used]) for f in (norm, formula))
    assert_close(got, expected)


@pytest.mark.parametrize("shape", [(7,), (3, 7), (0, 7)])
def test_a_broadcast_gradient_and_a_wider_weight(shape):
    call = draw("weight", dtype="bfloat16", shape=shape)
    weight = call["weight"] = call["weight"].float().requires_grad_()
    got, expected = (torch.autograd.grad(f(**call)["y"].sum(), weight)[0] for f in (norm, formula))
    assert_close({"dweight": got}, {"dweight": expected})


@pytest.mark.parametrize("variant", ["gated", "add"])
def test_opcheck(variant):
    assert_pass_opcheck(lambda: with_gradients(norm, draw(variant)), operators=2)


def test_opcheck_of_out():
    call = draw("add")
    out = torch.zeros_like(call["x"]), torch.zeros_like(call["x"])
    assert_pass_opcheck(lambda: norm(**call, out=out), operators=1)


@pytest.mark.parametrize("variant", ["gated", "add"])
def test_one_graph_serves_every_size(variant):
    function = compiled(norm, dynamic=True)
    for turn, shape in enumerate([(3, 5, 37), (4, 2, 16)]):
        call = draw(variant, dtype="bfloat16", shape=shape)
        with torch.compiler.set_stance("fail_on_recompile" if turn else "default"):
            assert_same_bits(with_gradients(function, call), with_gradients(norm, call))


def test_compiled_in_place():
    def step(x, residual, weight):
        tw.add_rmsnorm(x, residual, weight, out=(x, residual))
        return tw.rmsnorm(x[:, 1:], out=x[:, 1:]) * 2

    results = []
    for function in (step, compiled(step)):
        call = draw("add")
        del call["weight_offset"]
        results.append({"doubled": function(**call), **call})
    assert_same_bits(*results)


@pytest.mark.parametrize("rows", [slice(None), slice(None, None, 2)], ids=["dense", "strided"])
def test_autograd_notices_a_write(rows):
    x = torch.ones(4, 8)
    product = (x * torch.ones(8, requires_grad=True)).sum()
    tw.rmsnorm(x[rows], out=x[rows])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


@pytest.mark.parametrize("wrap", [lambda function: function, compiled], ids=["eager", "compiled"])
@pytest.mark.parametrize("name", ["x", "weight"])
@pytest.mark.parametrize("result", ["y", "residual_out"])
def test_in_place_under_autograd_only_backward_raises(wrap, name, result):
    def in_place(x, residual, **others):
        x, residual = x.clone(), residual.clone()
        return norm(x=x, residual=residual, **others, out=(x, residual))

    call = draw("add")
    expected = norm(**call)
    call[name].requires_grad_()
    got = wrap(in_place)(**call)
    assert_same_bits(got, expected)
    with pytest.raises(RuntimeError, match="add_rmsnorm with out= has no backward pass"):
        got[result].sum().backward()


def test_out_does_not_keep_the_gradient_of_its_old_values():
    out = torch.ones(4, 8, requires_grad=True) * 2
    with pytest.raises(RuntimeError, match="rmsnorm with out= has no backward pass"):
        tw.rmsnorm(torch.ones(4, 8), out=out).sum().backward()


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[:]], ids=["itself", "a view"])
def test_a_learned_tensor_is_overwritten_under_no_grad_alone(view):
    call = draw("weight")
    expected = norm(**call)
    call["out"] = view(torch.zeros_like(call["x"], requires_grad=True))
    with pytest.raises(RuntimeError, match="leaf Variable that requires grad"):
        norm(**call)
    assert not call["out"].any()
    with torch.no_grad():
        assert_same_bits(norm(**call), expected)


def test_in_place_in_inference_mode():
    with torch.inference_mode():
        call = draw("add")
        expected = norm(**call)
        assert_same_bits(norm(**call, out=(call["x"], call["residual"])), expected)
