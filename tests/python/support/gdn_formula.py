"""The delta rule and the convolution in float64 NumPy, and inputs for them."""

import numpy as np


def rule_inputs(tokens, *, batch=1, key_heads=2, heads=4, dk=16, dv=24, dtype="float32"):
    """q, k, v, g and beta, by name. q and k have length 1."""
    random = np.random.default_rng(tokens)
    q, k = random.normal(size=(2, batch, tokens, key_heads, dk))
    return {
        "q": (q / np.linalg.norm(q, axis=-1, keepdims=True)).astype(dtype),
        "k": (k / np.linalg.norm(k, axis=-1, keepdims=True)).astype(dtype),
        "v": random.normal(size=(batch, tokens, heads, dv)).astype(dtype),
        "g": -random.random((batch, tokens, heads), np.float32) / 8,
        "beta": random.random((batch, tokens, heads), np.float32),
    }


def random_states(*shape, dtype="float32"):
    return np.random.default_rng(0).normal(size=shape).astype(dtype)


def delta_rule(q, k, v, g, beta, state=None):
    group = v.shape[2] // q.shape[2]
    q, k = (np.repeat(x.astype(float), group, 2) for x in (q, k))
    state = np.zeros((len(q), v.shape[2], q.shape[3], v.shape[3])) if state is None else state
    o = np.empty(v.shape)
    for t in range(q.shape[1]):
        state = state * np.exp(g[:, t, :, None, None].astype(float))
        miss = v[:, t].astype(float) - np.einsum("bhk,bhkv->bhv", k[:, t], state)
        state = state + np.einsum("bh,bhk,bhv->bhkv", beta[:, t].astype(float), k[:, t], miss)
        o[:, t] = np.einsum("bhk,bhkv->bhv", q[:, t], state) / np.sqrt(q.shape[3])
    return o, state


def conv_silu(x, weight, state):
    """y, and a state as long as the one given."""
    inputs = np.concatenate([state, x], 2)
    windows = np.lib.stride_tricks.sliding_window_view(inputs.astype(float), weight.shape[1], 2)
    z = np.einsum("bctw,cw->bct", windows[:, :, -x.shape[2] :], weight.astype(float))
    return z / (1 + np.exp(-z)), inputs[:, :, x.shape[2] :]
