"""The causal depthwise convolution."""

from typing import Any

import numpy as np

from tilewright import _core
from tilewright._arrays import Array, ArrayT, Front, Indices, empty
from tilewright.gdn.operator import Operator, count_sequences

FRONT = Front("causal_conv1d")
CONV = Operator(
    FRONT,
    _core.causal_conv1d,
    ("x", "weight", "bias", "cu_seqlens", "state_indices", "initial_states"),
    ("y", "final_states"),
    ("silu",),
)


def causal_conv1d(
    x: ArrayT,
    weight: Array,
    bias: "Array | None" = None,
    *,
    activation: str | None = None,
    cu_seqlens: "Indices | None" = None,
    initial_states: "ArrayT | None" = None,
    state_indices: "Indices | None" = None,
    inplace: bool = False,
) -> tuple[ArrayT, ArrayT]:
    """The short convolution in front of a linear-attention layer. Returns (y, final states).

        y[c, t] = activation(bias[c] + sum over j < W of weight[c, j] x[c, t - (W - 1) + j])

    A sequence's state holds its last inputs, the oldest first, and stands in for x before its
    start. Arrays may have any strides, and none is copied. There is no backward pass.

    Args:
        x: [B, C, T], float32, bfloat16 or float16, and so is y. The fastest x is a transposed
            [B, T, C], and y is then one too.
        weight: [C, W].
        bias: [C].
        activation: None or "silu", also spelt "swish".
        cu_seqlens: [n + 1] offsets that cut the T tokens into n sequences, with B = 1.
        initial_states: [n, C, W - 1] of x's type, or longer on the last axis. None means 0.
        state_indices: [n] different rows of initial_states, which is then a pool of any size. They
            are updated in place, and the pool is returned.
        inplace: update initial_states in place and return it, also without state_indices.
    """
    offsets = CONV.indices("cu_seqlens", cu_seqlens, FRONT.operand("x", x, x))
    inputs = (
        x,
        FRONT.operand("weight", weight, x),
        CONV.optional("bias", bias, x),
        offsets,
        CONV.indices("state_indices", state_indices, x),
        CONV.optional("initial_states", initial_states, x),
    )
    if activation not in (None, "silu", "swish"):
        raise ValueError(f"{FRONT.op}: activation must be None or 'silu', got {activation!r}")
    if CONV.updates_state(initial_states, state_indices, inplace):
        states = inputs[-1]
    elif initial_states is not None:
        states = empty(x, initial_states.shape)
    else:
        history = max(sum(weight.shape[1:2]), 1) - 1
        states = empty(x, (count_sequences(x, offsets), *x.shape[1:2], history))
    y = _laid_out_like(x)
    CONV(inputs, (y, states), (activation is not None,))
    return y, states


def _laid_out_like(x: Any) -> Any:
    strides = x.strides if isinstance(x, np.ndarray) else x.stride()
    if x.ndim == 3 and strides[1] < strides[2]:
        return empty(x, (x.shape[0], x.shape[2], x.shape[1])).swapaxes(1, 2)
    return empty(x, x.shape)
