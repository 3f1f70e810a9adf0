"""The gated delta rule and its convolution, in bfloat16, beside transformers' PyTorch forms."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import tilewright as tw
from tilewright import _extras
from tilewright.bench.data import HAS_TORCH, TOLERANCE, given, normal
from tilewright.bench.limits import Limit, vector_peak
from tilewright.bench.race import Race, Runner, relative_error, worst_error

_HEAD = 128
# T, Hq, Hv, and whether there is an initial state.
_WORKLOADS = {
    "qwen35_2k": (2048, 16, 32, True),
    "qwen35_8k": (8192, 16, 32, True),
    "chain_equal": (8192, 4, 4, False),
    "parallel_gva": (2048, 4, 16, False),
    "short_tail_state": (1025, 2, 8, True),
    "qwen35_decode": (1, 16, 32, True),
}


def races(quick: bool) -> Iterator[Race]:
    for name in ("short_tail_state", "qwen35_decode") if quick else _WORKLOADS:
        yield _rule(name, with_transformers=not quick)
    yield _rule("qwen35_decode", with_transformers=not quick, inplace=True)
    if not quick:
        yield _conv("conv_2k", 2048)
        yield _conv("conv_step", 1)


def _from_transformers(name: str) -> Any:
    if not _extras.installed("transformers"):
        return None
    from transformers.models.qwen3_5 import modeling_qwen3_5

    return getattr(modeling_qwen3_5, name)


def _copier(array: Any) -> Runner:
    if HAS_TORCH:
        return partial(array.clone().copy_, array)
    return partial(np.copyto, array.copy(), array)


def _rule(name: str, with_transformers: bool, inplace: bool = False) -> Race:
    tokens, key_heads, heads, has_state = _WORKLOADS[name]
    q, k = (normal(seed, 1, tokens, key_heads, _HEAD) for seed in (0, 1))
    v = normal(2, 1, tokens, heads, _HEAD)
    g = -np.logaddexp(0, normal(3, 1, tokens, heads)) / 16
    if name == "parallel_gva":
        g[:, ::2] = 0
    beta = 1 / (1 + np.exp(normal(4, 1, tokens, heads)))
    state = normal(5, 1, heads, _HEAD, _HEAD) * has_state
    args = [*(given(x, "bfloat16") for x in (q, k, v)), given(g), given(beta)]
    options: dict[str, Any] = {
        "initial_state": given(state) if has_state else None,
        "use_qk_l2norm_in_kernel": True,
    }
    ours: Callable[[], Any] = partial(tw.gated_delta_rule, *args, **options, inplace=inplace)

    def error() -> float:
        o, final = ours()
        expected = _recurrence(state[0, -1], *(x[0, :, -1] for x in (q, k, v, g, beta)))
        return worst_error((o[0, :, -1], final[0, -1]), expected)

    peers: dict[str, Runner] = {}
    form = "recurrent" if tokens == 1 else "chunk"
    if with_transformers and (peer := _from_transformers(f"torch_{form}_gated_delta_rule")):
        repeated = [x.repeat_interleave(heads // key_heads, 2) for x in args[:2]]
        peers["transformers"] = partial(
            peer, *repeated, *args[2:], output_final_state=True, **options
        )
    if tokens == 1:
        peers["copy"] = _copier(given(state))
        name += " in place" * inplace
        return Race(name, "bfloat16", ours, error, TOLERANCE["bfloat16"], peers)
    flops = 6.0 * tokens * heads * _HEAD**2
    floor = {"f32 floor": Limit.of(vector_peak("float32"), flops)}
    return Race(name, "bfloat16", ours, error, TOLERANCE["bfloat16"], peers, flops, floor)


def _recurrence(state: Any, q: Any, k: Any, v: Any, g: Any, beta: Any) -> tuple[Any, Any]:
    """One head, in float64."""
    q, k = (x / np.sqrt((x.astype(float) ** 2).sum(1, keepdims=True) + 1e-6) for x in (q, k))
    o, state = np.empty(v.shape), state.astype(float)
    for t in range(len(v)):
        state *= np.exp(g[t])
        state += np.outer(k[t], beta[t] * (v[t] - k[t] @ state))
        o[t] = q[t] @ state / np.sqrt(_HEAD)
    return o, state


def _conv(name: str, tokens: int) -> Race:
    channels, width = 8192, 4
    x, weight = normal(0, 1, tokens, channels).swapaxes(1, 2), normal(1, channels, width)
    state = normal(2, 1, channels, width - 1) * (tokens == 1)
    args = given(x, "bfloat16"), given(weight, "bfloat16")
    step: dict[str, Any] = {"initial_states": given(state, "bfloat16")} if tokens == 1 else {}
    ours: Callable[[], Any] = partial(tw.causal_conv1d, *args, activation="silu", **step)

    def error() -> float:
        padded = np.concatenate([state, x], 2)
        z = sum(weight[:, j, None] * padded[..., j : j + tokens] for j in range(width))
        return relative_error(ours()[0], z / (1 + np.exp(-z)))

    peers: dict[str, Runner] = {}
    if peer := _from_transformers("causal_conv1d_update" if step else "causal_conv1d_fn"):
        own_state = [x.clone() for x in step.values()]
        peers["transformers"] = partial(peer, args[0], *own_state, args[1], None, activation="silu")
    if not step:
        peers["clone"] = args[0].clone if HAS_TORCH else partial(args[0].copy, "K")
    return Race(name, "bfloat16", ours, error, TOLERANCE["bfloat16"], peers)
