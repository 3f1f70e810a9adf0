"""Gemma 4 in all sizes: the plain layer, shared keys and values, per-layer inputs and experts."""

from dataclasses import replace

from tilewright.llm.config import Config
from tilewright.llm.description import (
    Attention,
    Block,
    Cache,
    Chain,
    Description,
    Embedding,
    Experts,
    LayerInput,
    LayerInputs,
    Linear,
    Norm,
    Routing,
    Sum,
    Tensor,
)
from tilewright.llm.families.common import (
    FULL,
    SLIDING,
    activation,
    attention,
    branch,
    gate,
    mlp,
    model,
    norm,
)

_ACTIVATION = "hidden_activation"
_ROPES = {
    SLIDING: {"rope_type": "default", "rope_theta": 1e4},
    FULL: {"rope_type": "proportional", "rope_theta": 1e6, "partial_rotary_factor": 0.25},
}

GEMMA4 = {
    "vocab_size": 262144,
    "hidden_size": 2304,
    "intermediate_size": 9216,
    "num_hidden_layers": 30,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "max_position_embeddings": 131072,
    "sliding_window": 512,
    "tie_word_embeddings": True,
    "hidden_size_per_layer_input": 256,
    "vocab_size_per_layer_input": 262144,
    _ACTIVATION: "gelu_pytorch_tanh",
}
GEMMA4_UNIFIED = GEMMA4 | {
    "max_position_embeddings": 262144,
    "sliding_window": 1024,
    "hidden_size_per_layer_input": 0,
}


def gemma4(config: Config) -> Description:
    config.choice("use_bidirectional_attention", ["vision"], "vision")  # so text is causal
    config = config.with_changes({"rope_parameters": config.get("rope_parameters", _ROPES)})
    usual = [SLIDING if (i + 1) % 6 else FULL for i in range(config.layers)]
    types = [*config.layer_types((FULL, SLIDING), usual)[:-1], FULL]
    if not set(types) <= config.section("rope_parameters").values.keys():
        raise config.refuse("rope_parameters", "keyed by the types of layers")
    writers = config.layers - config.count("num_kv_shared_layers", 0, least=0, most=config.layers)
    if set(types[:writers]) != set(types):
        raise config.refuse("num_kv_shared_layers", "few enough to leave a layer of each type")
    caches: dict[str, Cache] = {}  # the latest of each type
    layers = []
    for i, kind in enumerate(types):
        own = _layer_config(config, i, kind)
        mixer = _attention(own, i, kind, None if i < writers else caches[kind])
        caches[kind] = mixer.cache
        layers.append(_layer(own, i, mixer))
    plain, cap = model(config, layers), "final_logit_softcapping"
    return replace(
        plain,
        embedding=replace(plain.embedding, scale=config.width**0.5),
        softcap=config.number(cap) if config.get(cap) else 0.0,
        layer_inputs=_layer_inputs(config) if _input_width(config) else None,
    )


def _layer_config(config: Config, layer: int, kind: str) -> Config:
    """Published files give the full layers' heads in two keys; transformers saves them by layer."""
    if "per_layer_config" in config.values:
        section = config.section("per_layer_config")
        if not all(key.isdecimal() for key in section.values):
            raise config.refuse("per_layer_config", "keyed by the numbers of layers")
        keys = {int(key): key for key in section.values}
        return config.with_changes(section.section(keys[layer]).values) if layer in keys else config
    if kind == SLIDING:
        return config
    changes = {"head_dim": config.count("global_head_dim", 512)}
    if config.flag("attention_k_eq_v") and config.get("num_global_key_value_heads") is not None:
        changes["num_key_value_heads"] = config.count("num_global_key_value_heads")
    return config.with_changes(changes)


def _attention(config: Config, layer: int, kind: str, borrowed: Cache | None) -> Attention:
    plain = attention(config, layer, kind)
    (q, k, v), name, dim = plain.projections, f"layers.{layer}.self_attn", plain.cache.head_dim
    base = replace(plain, scale=1.0, q_norm=norm(config, f"{name}.q_norm", dim))
    if borrowed:
        return replace(base, projections=(q,), cache=borrowed, has_keys=False, has_values=False)
    has_values = kind == SLIDING or not config.flag("attention_k_eq_v")
    k_norm = norm(config, f"{name}.k_norm", dim)
    return replace(
        base,
        projections=(q, k, v) if has_values else (q, k),
        k_norm=k_norm,
        v_norm=replace(k_norm, weight=None),
        has_values=has_values,
    )


def _layer(config: Config, layer: int, mixer: Attention) -> Block:
    name = f"layers.{layer}"

    def own(suffix: str) -> Norm:
        return norm(config, f"{name}.{suffix}")

    is_double = config.flag("use_double_wide_mlp") and not mixer.has_keys
    hidden = config.count("intermediate_size") * (2 if is_double else 1)
    dense = own("pre_feedforward_layernorm"), mlp(config, f"{name}.mlp", hidden, key=_ACTIVATION)
    feed_forward: tuple[Block, ...] = dense
    if config.flag("enable_moe_block"):
        first = Chain((*dense, own("post_feedforward_layernorm_1")))
        second = Chain((_experts(config, name), own("post_feedforward_layernorm_2")))
        feed_forward = (Sum((first, second)),)
    branches = [
        branch(own("input_layernorm"), mixer, own("post_attention_layernorm")),
        branch(*feed_forward, own("post_feedforward_layernorm")),
    ]
    if size := _input_width(config):
        into = Linear(f"{name}.per_layer_input_gate", size, config.width)
        out = Linear(f"{name}.per_layer_projection", config.width, size)
        block = LayerInput(layer, into, out, activation(config, _ACTIVATION))
        branches.append(branch(block, own("post_per_layer_input_norm")))
    branches[-1] = replace(branches[-1], scale=Tensor(f"{name}.layer_scalar", (1,)))
    return Chain(tuple(branches))


def _experts(config: Config, name: str) -> Experts:
    count, width = config.count("num_experts"), config.width
    input_norm = norm(config, f"{name}.pre_feedforward_layernorm_2")
    router_scale = Tensor(f"{name}.router.scale", (width,))
    return Experts(
        f"{name}.experts",
        hidden=config.count("moe_intermediate_size"),
        activation=activation(config, _ACTIVATION),
        router=gate(config, f"{name}.router.proj", count),
        routing=Routing(config.count("top_k_experts", most=count)),
        router_norm=replace(input_norm, weight=router_scale, scale=width**-0.5),
        input_norm=input_norm,
        expert_scales=Tensor(f"{name}.router.per_expert_scale", (count,)),
    )


def _input_width(config: Config) -> int:
    return config.count("hidden_size_per_layer_input", 0, least=0)


def _layer_inputs(config: Config) -> LayerInputs:
    size = _input_width(config)
    rows = config.count("vocab_size_per_layer_input", least=config.count("vocab_size"))
    table = Tensor("embed_tokens_per_layer.weight", (rows, config.layers * size))
    return LayerInputs(
        Embedding(table, size**0.5),
        Linear("per_layer_model_projection", config.layers * size, config.width, stays_float=True),
        norm(config, "per_layer_projection_norm", size),
    )
