import numpy as np
import pytest
import torch
from torch.nn import functional

from support.layer_vectors import TOLERANCE, layer_call
from support.vectors import cases, relative_error
from tilewright.nn import HSTULayer
from tilewright.nn.hstu_layer import drop

SIZES = {"embedding_dim": 12, "num_heads": 2, "attention_dim": 5, "hidden_dim": 7, "max_seq_len": 9}
LENGTHS = [4, 0, 9, 1]


@pytest.mark.parametrize("dtype", TOLERANCE, ids=str)
@pytest.mark.parametrize("case", cases("hstu", "research_layer"))
def test_conforms_to_the_research_code(case, dtype):
    layer, (x, *arguments), given = layer_call(case, dtype)

    out = layer(x, *arguments)
    out.backward(given["dout"].to(dtype))

    got = {"out": out, "dx": x.grad} | {f"d_{n}": p.grad for n, p in layer.named_parameters()}
    for name, expected in given.items():
        if expected.dtype == torch.float64:
            assert relative_error(got[name], expected) <= TOLERANCE[dtype], name


def make(**options):
    torch.manual_seed(0)
    layer = HSTULayer(**SIZES, **options)
    for parameter in layer.parameters():  # large enough for every term to matter
        torch.nn.init.normal_(parameter, std=0.5)
    x = torch.randn(sum(LENGTHS), SIZES["embedding_dim"])
    timestamps = torch.randint(5000, (len(LENGTHS), SIZES["max_seq_len"])).cumsum(1)
    return layer, x, torch.tensor(np.cumsum([0, *LENGTHS])), timestamps


def formula(layer, x, timestamps):
    """The layer in f64, one sequence at a time."""
    w = {name: parameter.double() for name, parameter in layer.named_parameters()}
    heads, n = SIZES["num_heads"], SIZES["max_seq_len"]
    widths = [heads * SIZES[name] for name in ("hidden_dim", "attention_dim") for _ in range(2)]
    results = []
    for b, rows in enumerate(x.double().split(LENGTHS)):
        normed = functional.layer_norm(rows, rows.shape[1:], eps=1e-6)
        u, *vqk = functional.silu(normed @ w["uvqk"]).split(widths, dim=1)
        v, q, k = (part.unflatten(1, (heads, -1)) for part in vqk)
        z = torch.einsum("ihd,jhd->hij", q, k)
        if timestamps is not None:
            i = torch.arange(len(rows))
            gaps = timestamps[b, (i + 1).clamp(max=n - 1), None] - timestamps[b, i]
            buckets = (gaps.abs().clamp(min=1).double().log() / 0.301).long()
            z = z + w["ts_w"][buckets.clamp(max=layer.num_buckets)]
            z = z + w["pos_w"][n - 1 + i - i[:, None]]
        a = torch.einsum("hij,jhv->ihv", functional.silu(z).tril() / n, v).flatten(1)
        a = functional.layer_norm(a, a.shape[1:], eps=1e-6)
        gated = torch.cat([u, a, u * a], dim=1) if layer.concat_ua else u * a
        results.append(rows + gated @ w["o_weight"].T + w["o_bias"])
    return torch.cat(results)


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("options", [{}, {"concat_ua": True, "num_buckets": 25}], ids=str)
def test_result_and_gradients_follow_the_formula(options, timed):
    layer, x, offsets, timestamps = make(**options)
    timestamps = timestamps if timed else None
    inputs = [x.requires_grad_(), layer.uvqk, layer.o_weight, layer.o_bias]
    inputs += [layer.ts_w, layer.pos_w] if timed else []
    dout = torch.randn_like(x)

    def results(out):
        return out, *torch.autograd.grad((out * dout).sum(), inputs)

    got, expected = results(layer(x, offsets, timestamps)), results(formula(layer, x, timestamps))
    assert max(map(relative_error, got, expected)) < TOLERANCE[torch.float32]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_follows_to_dtype(dtype):
    layer, x, offsets, timestamps = make()
    out = layer.to(dtype)(x.to(dtype), offsets, timestamps)
    assert out.dtype == dtype
    assert relative_error(out, formula(layer, x.to(dtype), timestamps)) < TOLERANCE[dtype]


def test_state_dict_has_the_promised_keys():
    shapes = {name: list(value.shape) for name, value in HSTULayer(**SIZES).state_dict().items()}
    assert shapes == {
        "uvqk": [12, 48],
        "o_weight": [12, 14],
        "o_bias": [12],
        "ts_w": [129],
        "pos_w": [17],
    }


def test_dropout_acts_in_training_only():
    layer, x, offsets, timestamps = make(dropout=0.5)
    expected = formula(layer, x, timestamps)
    assert relative_error(layer(x, offsets, timestamps), expected) > 0.1
    assert relative_error(layer.eval()(x, offsets, timestamps), expected) < 1e-4


@pytest.mark.parametrize(("rate", "survivor"), [(0.0, 1.0), (0.2, 1.25), (1.0, 0.0)])
def test_dropout_drops_its_share_and_rescales_the_rest(rate, survivor):
    torch.manual_seed(0)
    out = drop(torch.ones(100_000), rate)
    assert (out == 0).float().mean() == pytest.approx(rate, abs=0.005)
    assert out.max() == survivor


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [("num_heads", 0, ValueError), ("hidden_dim", 2.5, TypeError), ("dropout", 1.5, ValueError)],
)
def test_a_bad_setting_is_named(name, value, error):
    with pytest.raises(error, match=name):
        HSTULayer(**SIZES | {name: value})


def test_a_bad_x_is_named():
    layer, x, offsets, timestamps = make()
    with pytest.raises(ValueError, match=r"x must be \[tokens, 12\].*got \[1, 14, 12\]"):
        layer(x[None], offsets, timestamps)
    with pytest.raises(TypeError, match=r"x must have the layer's type.*bfloat16"):
        layer(x.bfloat16(), offsets, timestamps)
    with pytest.raises(TypeError, match="x must be a torch tensor"):
        layer(x.numpy(), offsets, timestamps)


def test_bad_offsets_and_timestamps_are_named():
    layer, x, offsets, timestamps = make()
    with pytest.raises(ValueError, match="seq_offsets"):
        layer(x[:-1], offsets, timestamps)
    with pytest.raises(ValueError, match="timestamps"):
        layer(x, offsets, timestamps[:, :3].contiguous())
