"""Qwen3 with and without experts, and the hybrids with Gated DeltaNet: Qwen3-Next and Qwen3.5."""

from collections.abc import Callable
from dataclasses import replace

from tilewright.llm.config import Config
from tilewright.llm.description import (
    Attention,
    Block,
    DeltaNet,
    Description,
    Experts,
    Linear,
    Projections,
    Routing,
    Sum,
    Tensor,
)
from tilewright.llm.families.common import (
    FULL,
    SLIDING,
    activation,
    attention,
    dense_mlp,
    gate,
    mlp,
    norm,
    prenorm_model,
)

_LINEAR = "linear_attention"

QWEN3 = {
    "vocab_size": 151936,
    "hidden_size": 4096,
    "intermediate_size": 22016,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 32,
    "head_dim": 128,
    "max_position_embeddings": 32768,
    "sliding_window": 4096,
}
QWEN3_MOE = QWEN3 | {
    "hidden_size": 2048,
    "intermediate_size": 6144,
    "num_hidden_layers": 24,
    "num_key_value_heads": 4,
    "head_dim": None,
    "moe_intermediate_size": 768,
    "num_experts": 128,
    "num_experts_per_tok": 8,
}
QWEN3_5 = {
    "vocab_size": 248320,
    "hidden_size": 4096,
    "intermediate_size": 12288,
    "num_hidden_layers": 32,
    "num_attention_heads": 16,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "max_position_embeddings": 32768,
    "partial_rotary_factor": 0.25,
    "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 32,
}
QWEN3_5_MOE = QWEN3_5 | {
    "hidden_size": 2048,
    "num_hidden_layers": 40,
    "num_key_value_heads": 2,
    "moe_intermediate_size": 512,
    "shared_expert_intermediate_size": 512,
    "num_experts": 256,
    "num_experts_per_tok": 8,
}
QWEN3_NEXT = QWEN3_5_MOE | {
    "vocab_size": 151936,
    "intermediate_size": 5632,
    "num_hidden_layers": 48,
    "num_experts": 512,
    "num_experts_per_tok": 10,
    "norm_topk_prob": True,
}


def qwen3(config: Config) -> Description:
    first = config.count("max_window_layers", 28, least=0)
    usual = [SLIDING if _slides(config) and i >= first else FULL for i in range(config.layers)]
    types = config.layer_types((FULL, SLIDING), usual)
    layers = ((_attention(config, i, kind), dense_mlp(config, i)) for i, kind in enumerate(types))
    return prenorm_model(config, layers)


def qwen3_moe(config: Config) -> Description:
    kind = SLIDING if _slides(config) else FULL
    layers = (
        (_attention(config, i, kind), _some(_experts, config, i)) for i in range(config.layers)
    )
    return prenorm_model(config, layers)


def qwen3_5(config: Config) -> Description:
    return _hybrid(config, lambda i: dense_mlp(config, i), fused=False)


def qwen3_5_moe(config: Config) -> Description:
    config = config.with_changes({"norm_topk_prob": True})
    return _hybrid(config, lambda i: _experts_and_shared(config, i), fused=False)


def qwen3_next(config: Config) -> Description:
    return _hybrid(config, lambda i: _some(_experts_and_shared, config, i), fused=True)


def _hybrid(config: Config, feed_forward: Callable[[int], Block], *, fused: bool) -> Description:
    config.choice("hidden_act", ("silu", "swish"), "silu")  # the convolution's too
    period = config.count("full_attention_interval", 4)
    usual = [_LINEAR if (i + 1) % period else FULL for i in range(config.layers)]
    layers = (
        (
            _gated_attention(config, i) if x == FULL else _delta_net(config, i, fused),
            feed_forward(i),
        )
        for i, x in enumerate(config.layer_types((FULL, _LINEAR), usual))
    )
    return prenorm_model(config, layers, norm_offset=1)


def _slides(config: Config) -> bool:
    return config.flag("use_sliding_window") and config.get("sliding_window") is not None


def _attention(config: Config, layer: int, kind: str, norm_offset: float = 0) -> Attention:
    plain = attention(config, layer, kind)
    q_norm, k_norm = (
        norm(config, f"layers.{layer}.self_attn.{x}_norm", plain.cache.head_dim, norm_offset)
        for x in "qk"
    )
    return replace(plain, q_norm=q_norm, k_norm=k_norm)


def _gated_attention(config: Config, layer: int) -> Attention:
    """Each head of `q_proj` is a query and then a gate."""
    plain = _attention(config, layer, FULL, norm_offset=1)
    both, k, v = plain.projections
    assert isinstance(both, Linear)
    dim = plain.cache.head_dim
    q, gates = replace(both, outputs=2 * both.outputs).split(plain.heads, dim, dim)
    return replace(plain, projections=(q, k, v, gates), gated=True)


def _delta_net(config: Config, layer: int, fused: bool) -> DeltaNet:
    name, width = f"layers.{layer}.linear_attn", config.width
    key_heads, key_dim = config.count("linear_num_key_heads"), config.count("linear_key_head_dim")
    heads, dim = config.count("linear_num_value_heads"), config.count("linear_value_head_dim")
    if heads % key_heads:
        raise config.refuse("linear_num_key_heads", f"a divisor of the {heads} value heads")
    channels, group = 2 * key_heads * key_dim + heads * dim, heads // key_heads
    projections: Projections
    if fused:  # by key head, each with its group of value heads
        qkvz = Linear(f"{name}.in_proj_qkvz", channels + heads * dim, width)
        projections = (
            *qkvz.split(key_heads, key_dim, key_dim, group * dim, group * dim),
            *gate(config, f"{name}.in_proj_ba", 2 * heads).split(key_heads, group, group),
        )
    else:
        projections = (
            Linear(f"{name}.in_proj_qkv", channels, width),
            Linear(f"{name}.in_proj_z", heads * dim, width),
            gate(config, f"{name}.in_proj_b", heads),
            gate(config, f"{name}.in_proj_a", heads),
        )
    return DeltaNet(
        projections,
        conv=Tensor(f"{name}.conv1d.weight", (channels, 1, config.count("linear_conv_kernel_dim"))),
        a_log=Tensor(f"{name}.A_log", (heads,)),
        dt_bias=Tensor(f"{name}.dt_bias", (heads,)),
        norm=norm(config, f"{name}.norm", dim),
        out=Linear(f"{name}.out_proj", width, heads * dim),
        key_heads=key_heads,
        key_dim=key_dim,
    )


def _expert_count(config: Config, least: int = 1) -> int:
    """transformers saves Qwen3-MoE's under another name than the published files have."""
    key = "num_local_experts" if config.get("num_local_experts") else "num_experts"
    return config.count(key, least=least)


def _some(experts: Callable[[Config, int], Block], config: Config, layer: int) -> Block:
    """Experts, unless the config makes this layer dense."""
    skipped = (layer + 1) % config.count("decoder_sparse_step", 1)
    is_dense = skipped or layer in config.items("mlp_only_layers") or not _expert_count(config, 0)
    return dense_mlp(config, layer) if is_dense else experts(config, layer)


def _experts(config: Config, layer: int) -> Experts:
    name, count = f"layers.{layer}.mlp", _expert_count(config)
    return Experts(
        f"{name}.experts",
        hidden=config.count("moe_intermediate_size"),
        activation=activation(config),
        router=gate(config, f"{name}.gate", count),
        routing=Routing(
            config.count("num_experts_per_tok", most=count), config.flag("norm_topk_prob")
        ),
    )


def _experts_and_shared(config: Config, layer: int) -> Block:
    name = f"layers.{layer}.mlp.shared_expert"
    shared = mlp(config, name, config.count("shared_expert_intermediate_size"))
    return Sum((_experts(config, layer), replace(shared, gate=gate(config, f"{name}_gate", 1))))
