"""The forms in which arrays may be given."""

import tracemalloc

import numpy as np
import pytest
import torch

import tilewright as tw
from support.arrays import DTYPES, KINDS, assert_same_bits, convert, normal
from support.hstu_calls import converted, draw, keywords, paged, run, run_numpy, run_torch, without
from tilewright._arrays import Front

RUN = {"numpy": run_numpy, "torch": run_torch}


def projected(kind, dtype, rows):
    """q, k and v as slices of one buffer, as a layer makes them."""
    buffer = convert(normal(np.random.default_rng(0), rows, 2, 3 * 32), kind, dtype)
    return [buffer[:, :, start : start + 32] for start in (0, 32, 64)]


@pytest.mark.parametrize("dtype", DTYPES)
def test_numpy_views_are_not_copied(dtype):
    q, k, v = (x[::-1] for x in projected("numpy", dtype, 2000))
    seq_offsets = np.arange(0, 2001, 100)
    tracemalloc.start()
    try:
        out = tw.hstu_attention(q, k, v, seq_offsets, max_seq_len=100)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert out.nbytes <= peak < out.nbytes + q.nbytes / 2
    dense = tw.hstu_attention(q.copy(), k.copy(), v.copy(), seq_offsets, max_seq_len=100)
    assert_same_bits({"out": out}, {"out": dense})


@pytest.mark.parametrize("dtype", DTYPES)
def test_torch_views_are_not_copied(dtype, monkeypatch):
    views = projected("torch", dtype, 50)
    exported, view = [], Front.view
    monkeypatch.setattr(Front, "view", lambda *a: exported.append(a[-1].data_ptr()) or view(*a))
    out = tw.hstu_attention(*views, [0, 50], max_seq_len=50)
    assert {x.data_ptr() for x in (*views, out)} <= set(exported)
    dense = tw.hstu_attention(*(x.contiguous() for x in views), [0, 50], max_seq_len=50)
    assert torch.equal(out, dense)


@pytest.mark.parametrize("dtype", DTYPES)
def test_read_only_arrays(dtype):
    call = draw([40, 9], rab_heads=1, buckets=8, num_targets=[3, 1])
    frozen = converted(call, "numpy", dtype)
    for value in frozen.values():
        if isinstance(value, np.ndarray):
            value.setflags(write=False)
    assert_same_bits(run_numpy(frozen), run(call, dtype=dtype))


@pytest.mark.parametrize("kind", KINDS)
def test_broadcast_operands(kind):
    call = converted(draw([40, 9], rab_heads=2), kind)
    module = np if kind == "numpy" else torch
    one = {"k": call["k"][:, :1], "rab": call["rab"][:1], "dout": call["dout"][:1, :1, :1]}
    views = {name: module.broadcast_to(x, call[name].shape) for name, x in one.items()}
    dense = {name: x + module.zeros_like(call[name]) for name, x in one.items()}
    assert_same_bits(RUN[kind](call | views), RUN[kind](call | dense))


@pytest.mark.parametrize("kind", KINDS)
def test_a_strided_last_axis(kind):
    call = draw([40, 9], rab_heads=1, buckets=8)
    columns = {n: np.asfortranarray(x) for n, x in call.items() if isinstance(x, np.ndarray)}
    if kind == "torch":
        columns = {name: torch.from_numpy(x) for name, x in columns.items()}
    assert_same_bits(RUN[kind](call | columns), run(call, kind))


def frozen_and_reversed(values):
    array = np.array(values[::-1])[::-1]
    array.setflags(write=False)
    return array


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "form",
    [list, tuple, np.array, np.int32, frozen_and_reversed, torch.tensor, torch.IntTensor],
    ids=lambda form: form.__name__,
)
def test_offsets_and_counts_in_any_form(form, kind):
    call = draw([40, 9], num_targets=[3, 1])
    given = {name: form(call[name].tolist()) for name in ("seq_offsets", "num_targets")}
    assert_same_bits(RUN[kind](converted(call, kind) | given), run(call, kind))


@pytest.mark.parametrize("kind", KINDS)
def test_an_empty_list_is_a_list_of_integers(kind):
    call = paged(draw([5], queries=[5], dims=(8, 8), num_targets=[5]), 4)
    assert_same_bits(run(call | {"page_ids": []}, kind), run(call, kind))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("scale", [2, 2.0, np.float64(2), np.float32(2), [2.0] * 9, (2,) * 9])
def test_a_scale_as_plain_numbers(scale, kind):
    expected = run(draw([9], attn_scale=np.array(2.0)), kind)
    assert_same_bits(run(draw([9]) | {"attn_scale": scale}, kind), expected)


@pytest.mark.parametrize("default", [torch.float64, torch.bfloat16], ids=str)
def test_torchs_defaults_change_nothing(default):
    call = converted(draw([9], attn_scale=0.1, dropout_p=0.5), "torch") | {"seq_offsets": [0, 9]}
    torch.manual_seed(0)
    expected = run_torch(call)
    torch.manual_seed(0)
    torch.set_default_dtype(default)
    try:
        with torch.device("meta"):
            got = run_torch(call)
    finally:
        torch.set_default_dtype(torch.float32)
    assert_same_bits(got, expected)


@pytest.mark.parametrize("kind", KINDS)
def test_options_as_numpy_scalars(kind):
    plain = {"max_seq_len": 9, "alpha": 0.5, "causal": False, "max_attn_len": 2}
    scalars = {name: np.array(value)[()] for name, value in plain.items()}
    assert_same_bits(run(draw([9]) | scalars, kind), run(draw([9]) | plain, kind))


@pytest.mark.parametrize("dtype", DTYPES)
def test_both_kinds_give_the_same_bits_with_autograd_or_without(dtype):
    call = draw([40, 9], rab_heads=1, buckets=8)
    expected = run(call, "numpy", dtype)
    assert_same_bits(run(call, "torch", dtype), expected)
    tensors = converted(call, "torch", dtype)
    gradients = tw.hstu_attention_backward(tensors["dout"], **keywords(tensors))
    assert all(isinstance(gradient, torch.Tensor) for gradient in gradients)
    assert_same_bits(gradients._asdict(), without(expected, "out"))
