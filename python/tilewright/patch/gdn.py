"""Rules for the Gated DeltaNet layers of transformers: Qwen3-Next's and Qwen3.5's.

The projections and the norm are called as modules, so their hooks and adapters still run.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from tilewright.gdn import causal_conv1d, gated_delta_rule
from tilewright.patch.calls import FLOATS, is_learning, served
from tilewright.patch.rule import Rule

# The convolution's input [B, T, channels], the output's gate z, and the raw gates b and a.
Projected = tuple[Tensor, Tensor, Tensor, Tensor]
Outputs = tuple[Tensor, Tensor]

_DEEPEST_GPU_HEAD = 512


def project_apart(layer: Any, x: Tensor) -> Projected:
    return layer.in_proj_qkv(x), layer.in_proj_z(x), layer.in_proj_b(x), layer.in_proj_a(x)


def project_by_head(layer: Any, x: Tensor) -> Projected:
    *qkv, z, b, a = layer.fix_query_key_value_ordering(layer.in_proj_qkvz(x), layer.in_proj_ba(x))
    return torch.cat([part.flatten(2) for part in qkv], dim=2), z, b, a


def forward(
    layer: Any,
    hidden_states: Tensor,
    cache: Any = None,
    attention_mask: Tensor | None = None,
    *,
    project: Callable[[Any, Tensor], Projected],
    **kwargs: Any,
) -> Any:
    x = hidden_states
    cache = kwargs.pop("cache_params", cache)  # its name in transformers 5.17
    offsets = kwargs.get("cu_seq_lens_q")
    # To cache packed sequences, the host must read where the last one starts.
    on_gpu = layer.head_k_dim <= _DEEPEST_GPU_HEAD and (cache is None or offsets is None)
    if not served(x, FLOATS if on_gpu else ()) or is_learning(layer):
        return type(layer).forward(layer, x, cache, attention_mask, **kwargs)
    if attention_mask is not None:
        x = x * attention_mask.unsqueeze(2).to(x.dtype)
    mixed, z, b, a = project(layer, x)
    o = _mix(layer, mixed.transpose(1, 2), b, a, cache, offsets)
    y = layer.norm(o.reshape(-1, layer.head_v_dim), z.reshape(-1, layer.head_v_dim))
    return layer.out_proj(y.view(*x.shape[:2], -1))


def _mix(layer: Any, x: Tensor, b: Tensor, a: Tensor, cache: Any, offsets: Tensor | None) -> Tensor:
    """The convolution of x [B, channels, T] and the delta rule, with the cache kept up to date."""
    index = layer.layer_idx
    if cache is not None:
        past = cache.layers[index]
        state = past.recurrent_states[0] if cache.has_previous_state(index, state_idx=0) else None
        if past.record_past:
            return _mix_undoably(layer, x, b, a, cache, state)
        if state is not None:
            y, _ = _convolve(layer, x, initial_states=past.conv_states[0], inplace=True)
            if hasattr(past, "cumulative_length_linear"):  # not in transformers 5.17
                past.cumulative_length_linear.add_(x.shape[2])
            return _delta_rule(layer, y, b, a, initial_state=state, inplace=True)[0]

    offsets = offsets if x.shape[0] == 1 else None
    y, _ = _convolve(layer, x, cu_seqlens=offsets)
    o, state = _delta_rule(layer, y, b, a, cu_seqlens=offsets)
    if cache is not None:
        if offsets is not None:  # of packed sequences, the last is the one that can go on
            x, state = x[:, :, int(offsets[-2]) :], state[-1:]
        cache.update_conv_state(x, index, conv_kernel_size=layer.conv_kernel_size)
        cache.update_recurrent_state(state, index)
    return o


def _mix_undoably(
    layer: Any, x: Tensor, b: Tensor, a: Tensor, cache: Any, state: Tensor | None
) -> Tensor:
    """For speculative decoding, whose cache keeps all inputs and the last few tokens' states."""
    index, (batch, _, length) = layer.layer_idx, x.shape
    inputs = cache.update_conv_state(x, index, conv_kernel_size=layer.conv_kernel_size)
    y = _convolve(layer, inputs)[0][:, :, -length:]
    undoable = getattr(cache.layers[index], "recurrent_states_to_keep", 0)
    shape = min(undoable + 1, length), layer.num_v_heads, layer.head_k_dim, layer.head_v_dim
    states = x.new_empty(batch, *shape, dtype=torch.float32)
    o, state = _delta_rule(layer, y, b, a, initial_state=state, last_states=states)
    cache.update_recurrent_state(list(states.unbind(1)) if undoable else state, index)
    return o


def _convolve(layer: Any, x: Tensor, **states: Any) -> Outputs:
    conv = layer.conv1d
    return causal_conv1d(x, conv.weight.squeeze(1), conv.bias, activation="silu", **states)


def _delta_rule(layer: Any, y: Tensor, b: Tensor, a: Tensor, **states: Any) -> Outputs:
    keys = layer.num_k_heads * layer.head_k_dim
    q, k, v = y.transpose(1, 2).split_with_sizes((keys, keys, y.shape[1] - 2 * keys), dim=2)
    return gated_delta_rule(
        q.view(*q.shape[:2], -1, layer.head_k_dim),
        k.view(*k.shape[:2], -1, layer.head_k_dim),
        v.view(*v.shape[:2], -1, layer.head_v_dim),
        a,
        b,
        A_log=layer.A_log,
        dt_bias=layer.dt_bias,
        use_qk_l2norm_in_kernel=True,
        use_beta_sigmoid_in_kernel=True,
        **states,
    )


def _objection(layer: Any) -> str | None:
    if layer.activation not in ("silu", "swish"):
        return f"its activation is {layer.activation!r}, not 'silu'"
    if hasattr(layer.conv1d, "_hf_hook"):
        return "accelerate moves its convolution's weights"
    return None


def _rule(family: str, project: Callable[[Any, Tensor], Projected], *projections: str) -> Rule:
    return Rule(
        f"{family}GatedDeltaNet",
        attributes=(
            *projections,
            *("conv1d", "conv_kernel_size", "activation", "A_log", "dt_bias", "norm", "out_proj"),
            *("num_k_heads", "num_v_heads", "head_k_dim", "head_v_dim", "layer_idx"),
        ),
        methods={"forward": partial(forward, project=project)},
        objection=_objection,
    )


RULES = (
    _rule(
        "Qwen3Next", project_by_head, "in_proj_qkvz", "in_proj_ba", "fix_query_key_value_ordering"
    ),
    *(
        _rule(family, project_apart, "in_proj_qkv", "in_proj_z", "in_proj_b", "in_proj_a")
        for family in ("Qwen3_5", "Qwen3_5Moe")
    ),
)
