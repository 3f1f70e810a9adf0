"""The models that are timed. Their weights are random, which changes no speed."""

from typing import Any


def _llama(width: int, hidden: int, layers: int, heads: int, kv: int, vocabulary: int) -> Any:
    return {
        "model_type": "llama",
        "hidden_size": width,
        "intermediate_size": hidden,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": kv,
        "vocab_size": vocabulary,
        "max_position_embeddings": 8192,
        "tie_word_embeddings": True,
    }


# A config, the group size that `quantize` would choose, and the tokens that a decode run makes.
MODELS: dict[str, tuple[dict[str, Any], int, int]] = {
    "SmolLM2-135M": (_llama(576, 1536, 30, 9, 3, 49152), 64, 128),
    "Llama-3.2-3B": (_llama(3072, 8192, 28, 24, 8, 128256), 128, 32),
}

GEMMA_4_12B = {
    "model_type": "gemma4_unified_text",
    "hidden_size": 3840,
    "intermediate_size": 15360,
    "num_hidden_layers": 48,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "head_dim": 256,
    "num_global_key_value_heads": 1,
    "global_head_dim": 512,
    "attention_k_eq_v": True,
    "sliding_window": 1024,
    "vocab_size": 262144,
    "max_position_embeddings": 262144,
    "final_logit_softcapping": 30.0,
    "tie_word_embeddings": True,
}
