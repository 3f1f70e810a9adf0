import numpy as np
import pytest
import torch

import tilewright as tw
from support.gdn_formula import conv_silu, random_states
from support.torch_ops import compiled
from support.vectors import relative_error

X, WEIGHT = random_states(2, 20, 9), random_states(20, 4)


@pytest.mark.parametrize("channels_last", [False, True])
def test_matches_the_formula_and_keeps_the_layout(channels_last):
    x = np.ascontiguousarray(X.swapaxes(1, 2)).swapaxes(1, 2) if channels_last else X
    y, states = tw.causal_conv1d(x, WEIGHT, activation="silu")
    expected_y, expected_states = conv_silu(X, WEIGHT, np.zeros((2, 20, 3), np.float32))
    assert y.strides == x.strides
    assert relative_error(y, expected_y) < 1e-6
    assert np.array_equal(states, expected_states)


@pytest.mark.parametrize("kept", [3, 4])
def test_steps_in_place_equal_one_call(kept):
    x, weight = torch.from_numpy(X).bfloat16(), torch.from_numpy(WEIGHT)
    states = torch.from_numpy(random_states(2, 20, kept)).bfloat16()
    expected = tw.causal_conv1d(x, weight, weight[:, 0], initial_states=states)
    steps = [
        tw.causal_conv1d(part, weight, weight[:, 0], initial_states=states, inplace=True)[0]
        for part in x.split([1, 2, 1, 5], 2)
    ]
    torch.testing.assert_close((torch.cat(steps, 2), states), expected, rtol=0, atol=0)


def test_the_window_stops_at_a_packed_sequence():
    y, states = tw.causal_conv1d(X[:1], WEIGHT, cu_seqlens=[0, 7, 9])
    alone = tw.causal_conv1d(X[:1, :, 7:], WEIGHT)
    assert np.array_equal(y[:, :, 7:], alone[0])
    assert np.array_equal(states[1:], alone[1])


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        ({"activation": "gelu"}, ValueError, "activation must be None or 'silu'"),
        ({"weight": WEIGHT[:, None]}, ValueError, r"weight must have shape \[C = 20, W\]"),
        ({"weight": WEIGHT[:, :0]}, ValueError, r"W in \[1, 1024\]"),
        ({"weight": random_states(20, 5)}, ValueError, "must hold from W - 1 = 4"),
        ({"bias": WEIGHT[0]}, ValueError, r"bias must have shape \[C = 20\]"),
        ({"x": X.astype("float16")}, TypeError, "initial_states must be float16"),
        ({"state_indices": [0, 4]}, ValueError, r"state_indices\[1\] must be in \[0, 4\)"),
        ({"cu_seqlens": [0, 4, 9]}, ValueError, "needs a batch of B = 1"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(change, kind, message):
    pool = random_states(4, 20, 3)
    call = {"x": X, "weight": WEIGHT, "initial_states": pool, "state_indices": [3, 1]}
    with pytest.raises(kind, match=f"causal_conv1d: .*{message}"):
        tw.causal_conv1d(**call | change)
    assert np.array_equal(pool, random_states(4, 20, 3))


def test_compiles_whole_and_only_backward_raises():
    def conv(x, weight):
        return tw.causal_conv1d(x.mT.contiguous().mT, weight, activation="silu")

    x, weight = torch.from_numpy(X), torch.from_numpy(WEIGHT).requires_grad_()
    got = compiled(conv, dynamic=True)(x, weight)
    torch.testing.assert_close(got, conv(x, weight), rtol=0, atol=0)
    with pytest.raises(RuntimeError, match="causal_conv1d has no backward pass"):
        got[0].sum().backward()
