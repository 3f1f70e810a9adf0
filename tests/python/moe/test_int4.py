"""INT4 experts and the precisions, against a float32 layer that holds the decoded weights."""

import ml_dtypes
import numpy as np
import pytest
import torch

import tilewright as tw
from support.core import LEVELS, core_options

E, H, D = 5, 70, 100
LIMITS = {"fp32": 1e-5, "a16": 3e-4, None: 3e-4, "a8": 3e-2}


def experts(group_size=32, zeros=()):
    """The arguments of an INT4 layer, and those of its float32 twin."""
    random = np.random.default_rng(0)
    router = {"w_router": random.normal(size=(E, D)).astype(np.float32), "top_k": 2}
    packed, decoded = {**router, "group_size": group_size}, dict(router)
    for role, (rows, inputs) in {"gate": (H, D), "up": (H, D), "down": (D, H)}.items():
        group = np.arange(inputs) // (group_size or inputs)
        words = random.integers(-(2**31), 2**31, (E, rows, -(-inputs // 8)), np.int32)
        scales = random.uniform(0.01, 0.03, (E, rows, group[-1] + 1)).astype(np.float16)
        zero = np.full(scales.shape, 8, np.int8)
        packed |= {f"w_{role}": words, f"s_{role}": scales}
        if role in zeros:
            zero = packed[f"z_{role}"] = random.integers(0, 16, scales.shape, np.int8)
        codes = (words[..., None] >> 4 * np.arange(8) & 15).reshape(E, rows, -1)[..., :inputs]
        weights = (codes - zero[..., group]) * scales[..., group].astype(np.float64)
        decoded[f"w_{role}"] = np.ascontiguousarray(weights, np.float32)
    return packed, decoded


def tokens(count=40):
    return np.random.default_rng(1).normal(size=(count, D)).astype(np.float32)


def error(got, expected):
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("precision", LIMITS)
@pytest.mark.parametrize(("group_size", "zeros"), [(32, ()), (0, ("up",)), (20, ("gate", "down"))])
def test_int4_is_the_decoded_layer(group_size, zeros, precision, level):
    packed, decoded = experts(group_size, zeros)
    with core_options(max_isa=level):
        layer = tw.MoE(**packed, precision=precision)
    y = layer(tokens())
    assert error(y, tw.MoE(**decoded)(tokens())) <= LIMITS[precision]
    np.testing.assert_array_equal(layer(tokens(1)), y[:1])


def test_torch_tensors_give_the_same_layer():
    packed, _ = experts(zeros=("gate", "up", "down"))
    tensors = {
        k: torch.from_numpy(v) if isinstance(v, np.ndarray) else v for k, v in packed.items()
    }
    np.testing.assert_array_equal(tw.MoE(**tensors)(tokens()), tw.MoE(**packed)(tokens()))


@pytest.mark.parametrize("level", LEVELS)
def test_fp32_does_not_round_the_activations_of_bf16_experts(level):
    _, layer = experts()
    narrow = {name: layer[name].astype(ml_dtypes.bfloat16) for name in ("w_gate", "w_up", "w_down")}
    widened = {name: weights.astype(np.float32) for name, weights in narrow.items()}
    with core_options(max_isa=level):
        y = tw.MoE(**layer | narrow, precision="fp32")(tokens())
    assert error(y, tw.MoE(**layer | widened)(tokens())) <= LIMITS["fp32"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"s_up": None}, "s_up must be given with INT4"),
        ({"group_size": 64}, "s_gate must have shape"),
        ({"group_size": -1}, "group_size must not be negative"),
        ({"z_down": np.full((E, D, 3), 16, np.int8)}, r"z_down must be in \[0, 15\], got 16"),
        ({"w_up": np.zeros((E, H, D), np.int32)}, r"w_up must have shape .*ceil\(D / 8\)"),
        ({"precision": "a4"}, "precision must be one of fp32, a16, a8"),
        ({"sh_gate": np.zeros((H, D), np.float32)}, "INT4 experts take no shared expert"),
    ],
)
def test_bad_int4_layers_are_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        tw.MoE(**experts()[0] | changes)


def test_options_of_other_weights_are_refused():
    packed, decoded = experts()
    with pytest.raises(ValueError, match="only for INT4 weights"):
        tw.MoE(**decoded, group_size=32)
    with pytest.raises(ValueError, match="has INT4 ones"):
        tw.MoE(**packed).unpack(decoded["w_gate"], decoded["w_up"], decoded["w_down"])
    for role in ("gate", "up", "down"):
        decoded[f"w_{role}"], decoded[f"s_{role}"] = tw.quantize_int8(decoded[f"w_{role}"])
    with pytest.raises(ValueError, match="precision must be a8"):
        tw.MoE(**decoded, precision="fp32")
