"""The causal depthwise convolution."""

import numpy as np

from tilewright import _core
from tilewright._arrays import Array, ArrayT, Front, Indices, empty, empty_like
from tilewright.gdn.operator import Operator, Values, count_sequences


def _complete(inputs: Values, outputs: Values) -> Values:
    x, weight, _, cu_seqlens, _, initial_states = inputs
    _, states = outputs
    if states is None and initial_states is not None:
        states = empty_like(initial_states)
    elif states is None:
        history = max(sum(weight.shape[1:2]), 1) - 1
        states = empty(x, (count_sequences(x, cu_seqlens), *x.shape[1:2], history))
    strides = x.strides if isinstance(x, np.ndarray) else x.stride()
    if x.ndim == 3 and strides[1] < strides[2]:
        return empty_like(x.swapaxes(1, 2)).swapaxes(1, 2), states
    return empty_like(x), states


CONV = Operator(
    Front("causal_conv1d", has_cuda_kernels=True),
    _core.causal_conv1d,
    required=("x", "weight"),
    optional=("bias", "cu_seqlens", "state_indices", "initial_states"),
    outputs=("y", "final_states"),
    options=("silu",),
    complete=_complete,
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
    if activation not in (None, "silu", "swish"):
        raise ValueError(f"causal_conv1d: activation must be None or 'silu', got {activation!r}")
    inputs = x, weight, bias, cu_seqlens, state_indices, initial_states
    results: tuple[ArrayT, ArrayT] = CONV(inputs, (None, None), (activation is not None,), inplace)
    return results
