"""Llama, which SmolLM2 also is."""

from tilewright.llm.config import Config
from tilewright.llm.description import Description
from tilewright.llm.families.common import attention, dense_mlp, prenorm_model

LLAMA = {
    "vocab_size": 32000,
    "hidden_size": 4096,
    "intermediate_size": 11008,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "max_position_embeddings": 2048,
}


def llama(config: Config) -> Description:
    bias = config.flag("mlp_bias")
    layers = ((attention(config, i), dense_mlp(config, i, bias=bias)) for i in range(config.layers))
    return prenorm_model(config, layers)
