"""DeepSeek-V3: latent attention, and experts chosen within groups."""

from tilewright.llm.config import Config
from tilewright.llm.description import (
    Block,
    Description,
    Experts,
    LatentAttention,
    Linear,
    Norm,
    Routing,
    Sum,
    Tensor,
)
from tilewright.llm.families.common import activation, dense_mlp, gate, mlp, prenorm_model
from tilewright.llm.families.rope import rope, rope_settings, yarn_gain

DEEPSEEK_V3 = {
    "vocab_size": 129280,
    "hidden_size": 7168,
    "intermediate_size": 18432,
    "num_hidden_layers": 61,
    "num_attention_heads": 128,
    "max_position_embeddings": 4096,
    "q_lora_rank": 1536,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
    "rope_interleave": True,
    "first_k_dense_replace": 3,
    "moe_intermediate_size": 2048,
    "n_shared_experts": 1,
    "n_routed_experts": 256,
    "num_experts_per_tok": 8,
    "n_group": 8,
    "topk_group": 4,
    "norm_topk_prob": True,
    "routed_scaling_factor": 2.5,
}


def deepseek_v3(config: Config) -> Description:
    dense = config.count("first_k_dense_replace", least=0)
    layers = (
        (_attention(config, i), dense_mlp(config, i) if i < dense else _experts(config, i))
        for i in range(config.layers)
    )
    return prenorm_model(config, layers)


def _latent_norm(name: str, width: int) -> Norm:
    return Norm(width, 1e-6, Tensor(f"{name}.weight", (width,)))  # whatever rms_norm_eps is


def _attention(config: Config, layer: int) -> LatentAttention:
    name, width, bias = f"layers.{layer}.self_attn", config.width, config.flag("attention_bias")
    heads, latent = config.count("num_attention_heads"), config.count("kv_lora_rank")
    plain, rotary = config.count("qk_nope_head_dim"), config.count("qk_rope_head_dim")
    values, queries = config.count("v_head_dim"), heads * (plain + rotary)
    q, q_norm, q_up = Linear(f"{name}.q_proj", queries, width), None, None
    if rank := config.count("q_lora_rank", 0, least=0):
        q = Linear(f"{name}.q_a_proj", rank, width, bias)
        q_norm = _latent_norm(f"{name}.q_a_layernorm", rank)
        q_up = Linear(f"{name}.q_b_proj", queries, rank)
    settings = rope_settings(config)
    is_stretched = settings.get("rope_type") != "default" and settings.get("mscale_all_dim")
    gain = yarn_gain(settings, "mscale_all_dim") if is_stretched else 1
    return LatentAttention(
        projections=(q, Linear(f"{name}.kv_a_proj_with_mqa", latent + rotary, width, bias)),
        q_norm=q_norm,
        q_up=q_up,
        latent_norm=_latent_norm(f"{name}.kv_a_layernorm", latent),
        key_value_up=Linear(f"{name}.kv_b_proj", heads * (plain + values), latent),
        out=Linear(f"{name}.o_proj", width, heads * values, bias),
        heads=heads,
        key_dim=plain,
        scale=gain**2 * (plain + rotary) ** -0.5,
        rope=rope(settings, rotary, interleaved=config.flag("rope_interleave")),
    )


def _experts(config: Config, layer: int) -> Block:
    name, hidden = f"layers.{layer}.mlp", config.count("moe_intermediate_size")
    count = config.count("n_routed_experts")
    groups = config.count("n_group", 1, most=count)
    if count % groups:
        raise config.refuse("n_group", f"a divisor of n_routed_experts = {count}")
    routed = Experts(
        f"{name}.experts",
        hidden,
        activation(config),
        router=gate(config, f"{name}.gate", count),
        routing=Routing(
            top_k=config.count("num_experts_per_tok", most=count),
            norm_topk_prob=config.flag("norm_topk_prob"),
            scoring=config.choice("scoring_func", ["sigmoid"], "sigmoid"),
            n_group=groups,
            topk_group=config.count("topk_group", 1, most=groups),
            routed_scaling_factor=config.number("routed_scaling_factor"),
        ),
        bias=Tensor(f"{name}.gate.e_score_correction_bias", (count,)),
    )
    shared = hidden * config.count("n_shared_experts", 0, least=0)
    return Sum((routed, mlp(config, f"{name}.shared_experts", shared))) if shared else routed
