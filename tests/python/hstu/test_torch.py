"""The operator inside torch: autograd, the checks on custom operators, and compilation."""

import numpy as np
import pytest
import torch
import torch._inductor.config

import tilewright as tw
from support.arrays import assert_same_bits
from support.hstu_calls import converted, draw, keywords, paged, run, run_torch
from support.hstu_formula import GRADIENTS
from support.torch_ops import assert_pass_opcheck, compiled

CALLS = {
    "plain": draw([20, 9]),
    "everything": draw(
        [20, 9],
        queries=[7, 9],
        rab_heads=1,
        buckets=8,
        window_size=(-1, 0),
        num_targets=[3, 1],
        attn_scale=0.25,
        dropout_p=0.5,
        dropout_seed=3,
    ),
    "paged": paged(draw([12, 7], queries=[3, 2], dims=(8, 8), num_targets=[2, 2]), 4),
}


@pytest.mark.parametrize("name", GRADIENTS)
def test_one_input_needs_a_gradient(name):
    call = converted(CALLS["everything"], "torch")
    call[name].requires_grad_()
    tw.hstu_attention(**keywords(call)).backward(call["dout"])
    assert torch.equal(call[name].grad, run(CALLS["everything"], "torch")[GRADIENTS[name]])


def test_an_input_changed_before_backward_is_an_error():
    call = converted(CALLS["plain"], "torch")
    out = tw.hstu_attention(**keywords(call | {"q": call["q"].requires_grad_()}))
    call["seq_offsets"][1] = 10
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


@pytest.mark.filterwarnings("ignore::FutureWarning")  # from torch's own rules for jvp
def test_a_forward_mode_derivative_is_an_error_and_not_zero():
    call = keywords(converted(CALLS["plain"], "torch"))
    with pytest.raises(RuntimeError, match="no forward-mode derivatives"):
        torch.func.jvp(lambda v: tw.hstu_attention(**call | {"v": v}), (call["v"],), (call["v"],))


def test_a_second_derivative_is_an_error():
    call = converted(CALLS["plain"], "torch")
    q = call["q"].requires_grad_()
    (dq,) = torch.autograd.grad(tw.hstu_attention(**keywords(call)).sum(), q, create_graph=True)
    with pytest.raises(RuntimeError, match="no second derivatives"):
        dq.sum().backward()


def test_inference_mode_and_autocast_change_nothing():
    call = converted(CALLS["plain"], "torch")
    with torch.inference_mode(), torch.autocast("cpu"):
        out = tw.hstu_attention(**keywords(call))
    assert_same_bits({"out": out}, {"out": run_torch(call)["out"]})


def test_meta_tensors_give_the_shape():
    q, k, v = (torch.empty(29, 2, size, device="meta") for size in (16, 16, 24))
    out = tw.hstu_attention(q, k, v, [0, 20, 29], max_seq_len=20)
    assert (out.shape, out.device) == (v.shape, v.device)


@pytest.mark.parametrize("name", ["everything", "paged"])
def test_opcheck(name):
    operators = 1 if name == "paged" else 2
    assert_pass_opcheck(lambda: run(CALLS[name], "torch"), operators)


@pytest.mark.parametrize("name", CALLS)
def test_compiles_to_one_graph(name):
    call = converted(CALLS[name], "torch", "bfloat16")
    assert_same_bits(run_torch(call, compiled(tw.hstu_attention)), run_torch(call))


def test_one_graph_serves_every_size():
    attention = compiled(tw.hstu_attention, dynamic=True)
    for turn, lengths in enumerate([[20, 9, 4, 4, 6], [33, 0, 5, 8], [7, 50, 3, 1, 1, 9]]):
        call = draw(
            lengths, rab_heads=2, buckets=10, max_attn_len=12 + turn, scaling_seqlen=70 + turn
        )
        call = converted(call, "torch")
        with torch.compiler.set_stance("fail_on_recompile" if turn else "default"):
            assert_same_bits(run_torch(call, attention), run_torch(call))


def test_compiled_calls_follow_changing_numbers_and_lists():
    attention = compiled(tw.hstu_attention)
    for turn in (1, 2, 3):
        call = converted(draw([20 + turn, 9], dropout_p=turn / 8, dropout_seed=turn), "torch")
        call |= {
            "alpha": turn / 4,
            "attn_scale": turn / 2,
            "seq_offsets": [0, 20 + turn, 29 + turn],
        }
        assert_same_bits(run_torch(call, attention), run_torch(call))


def test_compiled_dropout_is_drawn_anew_on_each_call():
    call = converted(draw([20, 9], dropout_p=0.5), "torch")
    attention = compiled(tw.hstu_attention)
    torch.manual_seed(0)
    first, second = run_torch(call, attention), run_torch(call, attention)
    assert not torch.equal(first["out"], second["out"])
    torch.manual_seed(0)
    assert_same_bits(first, run_torch(call))


def test_inductor():
    """Inductor checks the promised strides. With nothing to fuse, it needs no C++ compiler."""
    call = converted(draw([20, 9], buckets=8), "torch")
    call["q"] = call["q"].transpose(0, 1).contiguous().transpose(0, 1)
    # Probing the compiler for vector instructions would take most of the time.
    with torch._inductor.config.patch({"cpp.vec_isa_ok": False}):
        got = run_torch(call, compiled(tw.hstu_attention, backend="inductor"))
    assert_same_bits(got, run_torch(call))


def test_a_numpy_scalar_is_a_number_under_torch_compile():
    alpha, q = 1 / np.sqrt(8), torch.randn(9, 1, 8)

    def attend(q):
        return tw.hstu_attention(q, q, q, [0, 9], max_seq_len=9, alpha=alpha)

    assert torch.equal(torch.compile(attend, fullgraph=True, backend="aot_eager")(q), attend(q))
