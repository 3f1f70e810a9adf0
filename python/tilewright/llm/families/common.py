"""The pieces that several families share. `name` is always that of a module in transformers."""

from collections.abc import Iterable

from tilewright.llm.checkpoint import HEAD
from tilewright.llm.config import Config
from tilewright.llm.description import (
    Activation,
    Attention,
    Block,
    Cache,
    Chain,
    Description,
    Embedding,
    Linear,
    Mlp,
    Norm,
    Residual,
    Tensor,
)
from tilewright.llm.families.rope import rope, rope_settings

FULL, SLIDING = "full_attention", "sliding_attention"
_ACTIVATIONS: dict[str, Activation] = {
    "silu": "silu",
    "swish": "silu",
    "gelu_pytorch_tanh": "gelu_tanh",
    "gelu_new": "gelu_tanh",
}


def activation(config: Config, key: str = "hidden_act") -> Activation:
    return _ACTIVATIONS[config.with_defaults({"hidden_act": "silu"}).choice(key, _ACTIVATIONS)]


def norm(config: Config, name: str, width: int | None = None, offset: float = 0) -> Norm:
    width = width or config.width
    return Norm(
        width, config.number("rms_norm_eps", 1e-6), Tensor(f"{name}.weight", (width,)), offset
    )


def mlp(
    config: Config, name: str, hidden: int, *, bias: bool = False, key: str = "hidden_act"
) -> Mlp:
    gate_up = tuple(Linear(f"{name}.{x}_proj", hidden, config.width, bias) for x in ("gate", "up"))
    down = Linear(f"{name}.down_proj", config.width, hidden, bias)
    return Mlp(gate_up, down, activation(config, key))


def dense_mlp(config: Config, layer: int, *, bias: bool = False) -> Mlp:
    return mlp(config, f"layers.{layer}.mlp", config.count("intermediate_size"), bias=bias)


def gate(config: Config, name: str, outputs: int) -> Linear:
    """A router, or another small linear whose outputs steer much else."""
    return Linear(name, outputs, config.width, stays_float=True)


def attention(config: Config, layer: int, layer_type: str = FULL) -> Attention:
    """Llama's, which the other families alter. Its projections are q, k and v."""
    name, width, bias = f"layers.{layer}.self_attn", config.width, config.flag("attention_bias")
    heads = config.count("num_attention_heads")
    key_heads = config.count("num_key_value_heads", heads)
    if heads % key_heads:
        raise config.refuse("num_key_value_heads", f"a divisor of num_attention_heads = {heads}")
    dim = config.count("head_dim", width // heads)
    window = config.count("sliding_window") if layer_type == SLIDING else 0
    return Attention(
        projections=tuple(
            Linear(f"{name}.{x}_proj", count * dim, width, bias)
            for x, count in (("q", heads), ("k", key_heads), ("v", key_heads))
        ),
        out=Linear(f"{name}.o_proj", width, heads * dim, bias),
        cache=Cache(layer, key_heads, dim, window),
        heads=heads,
        scale=dim**-0.5,
        rope=rope(rope_settings(config, layer_type), dim),
    )


def branch(*blocks: Block) -> Residual:
    return Residual(Chain(blocks))


def model(config: Config, layers: Iterable[Block], *, norm_offset: float = 0) -> Description:
    vocabulary, width = config.count("vocab_size"), config.width
    head = "embed_tokens" if config.flag("tie_word_embeddings") else HEAD
    return Description(
        model_type=config.get("model_type"),
        max_positions=config.count("max_position_embeddings"),
        embedding=Embedding(Tensor("embed_tokens.weight", (vocabulary, width))),
        layers=tuple(layers),
        norm=norm(config, "norm", offset=norm_offset),
        head=Linear(head, vocabulary, width, stays_float=True),
    )


def prenorm_model(
    config: Config, layers: Iterable[tuple[Block, Block]], *, norm_offset: float = 0
) -> Description:
    """From each layer's mixer and MLP: x += mixer(norm(x)), then x += mlp(norm(x))."""

    def layer(index: int, mixer: Block, feed_forward: Block) -> Block:
        first, second = (
            norm(config, f"layers.{index}.{name}_layernorm", offset=norm_offset)
            for name in ("input", "post_attention")
        )
        return Chain((branch(first, mixer), branch(second, feed_forward)))

    blocks = [layer(index, *pair) for index, pair in enumerate(layers)]
    return model(config, blocks, norm_offset=norm_offset)
