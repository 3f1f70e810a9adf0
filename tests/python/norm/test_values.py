"""The norms' results, for each kind, type and layout of array."""

import numpy as np
import pytest
import torch

import tilewright as tw
from support.arrays import DTYPES, KINDS, assert_close, assert_same_bits, convert, normal, type_name
from support.norm_calls import VARIANTS, draw, formula, norm
from tilewright import _arrays


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("variant", VARIANTS)
def test_formula(variant, kind, dtype):
    call = draw(variant, kind, dtype)
    got = norm(**call)
    assert_close(got, formula(**call), dtype)
    assert {(type(y), type_name(y)) for y in got.values()} == {(type(call["x"]), dtype)}
    assert_same_bits({"x": call["x"]}, {"x": draw(variant, kind, dtype)["x"]})


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(9,), (0, 9), (2, 0, 9), (3, 1), (2, 1, 2, 1, 2, 1, 2, 9)])
def test_any_leading_axes(shape, kind):
    call = draw("add", kind, shape=shape)
    assert_close(norm(**call), formula(**call))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("wide_weight", [False, True])
def test_llama_rounding_is_that_of_the_unfused_modules(dtype, wide_weight):
    call = draw("add", dtype=dtype, shape=(40, 100))
    x, other, weight = call["x"], call["residual"], call["weight"]
    weight = weight.float() if wide_weight else weight

    def weighted(rows):
        return weight * torch.nn.functional.rms_norm(rows.float(), (100,), eps=1e-6).to(x.dtype)

    y, total = tw.add_rmsnorm(x, other, weight, rounding="llama")
    gated = tw.rmsnorm(x, weight, gate=other, rounding="llama")
    silu = torch.nn.functional.silu(other.float())
    assert torch.equal(total, x + other)
    # A misplaced rounding changes a quarter of the elements; r's last bit changes next to none.
    assert (y != weighted(x + other).to(x.dtype)).float().mean() < 0.01
    assert (gated != (weighted(x) * silu).to(x.dtype)).float().mean() < 0.01


@pytest.mark.parametrize("kind", KINDS)
def test_heads_of_a_projection_in_place(kind):
    values = normal(np.random.default_rng(0), 2, 3, 4, 2, 16)
    projection = convert(values, kind, "float32")
    x, gate = projection[:, :, 1:, 0], projection[:, :, 1:, 1]
    values[:, :, 1:, 0] = formula(x, gate=gate)["y"].numpy()
    assert tw.rmsnorm(x, gate=gate, out=x) is x
    assert_close({"all": projection}, {"all": values})


def test_reversed_broadcast_and_strided_inputs():
    call = draw("gated", "numpy", shape=(6, 20))
    call["x"] = call["x"][::-1, ::2]
    call["weight"] = call["weight"][::2]
    call["gate"] = np.broadcast_to(call["gate"][0, :10], (6, 10))
    assert_close(norm(**call), formula(**call))
    reversed_rows = call["x"].copy()[::-1]
    assert_close(norm(x=reversed_rows), formula(reversed_rows))


@pytest.mark.parametrize("axes", [(1, 0, 2), (2, 1, 0)])
def test_a_permuted_tensor_gives_a_dense_result(axes):
    x = draw("bare")["x"].permute(axes)
    assert_close(norm(x=x), formula(x))
    assert norm(x=x)["y"].is_contiguous()


def test_a_lazily_negated_tensor():
    call = draw("add")
    call["residual"] = torch._neg_view(call["residual"])
    assert_close(norm(**call), formula(**call))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("names", [("x", "residual"), ("residual", "x")])
def test_in_place(names, kind):
    call = draw("add", kind, "bfloat16")
    expected, out = norm(**call), tuple(call[name] for name in names)
    got = norm(**call, out=out)
    assert got["y"] is out[0]
    assert got["residual_out"] is out[1]
    assert_same_bits(got, expected)


def test_beyond_the_cache_gives_the_bits_of_small_calls():
    generator = torch.Generator().manual_seed(0)
    x, residual = torch.rand(2, 1500, 3037, generator=generator).half()
    parts = [
        norm(x=a, residual=b, weight=None)
        for a, b in zip(x.chunk(4), residual.chunk(4), strict=True)
    ]
    for name, whole in norm(x=x, residual=residual, weight=None).items():
        assert torch.equal(whole, torch.cat([part[name] for part in parts]))


def test_a_torch_without_the_exchange_api(monkeypatch):
    call = draw("add", dtype="bfloat16")
    expected = norm(**call)
    monkeypatch.setattr(_arrays, "_lends_tensors", lambda: False)
    assert_same_bits(norm(**call), expected)
