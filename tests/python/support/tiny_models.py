"""Small transformers models of each family that `tw.patch` knows, with random weights."""

import copy
from collections import Counter
from functools import cache

import torch
import transformers

import tilewright as tw

VOCABULARY = 97
_BASE = {
    "vocab_size": VOCABULARY,
    "hidden_size": 48,
    "intermediate_size": 40,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "rms_norm_eps": 1e-2,  # large enough to show if it is not passed on
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": None,
}
_ROUTED = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 24}
_SHARED = _ROUTED | {"shared_expert_intermediate_size": 24}
_HYBRID = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 24,
}
_DEEPSEEK = {
    "num_key_value_heads": 4,
    "head_dim": 8,
    "first_k_dense_replace": 1,
    "n_routed_experts": 8,
    "num_experts_per_tok": 2,
    "n_group": 2,
    "topk_group": 1,
    "moe_intermediate_size": 24,
    **{"q_lora_rank": 24, "kv_lora_rank": 16},
    **{"qk_rope_head_dim": 8, "qk_nope_head_dim": 8, "v_head_dim": 16},
}
_GEMMA = {"layer_types": ["sliding_attention", "full_attention"], "global_head_dim": 16}
_GEMMA_ROUTED = _GEMMA | {
    **{"enable_moe_block": True, "num_experts": 6, "top_k_experts": 2, "moe_intermediate_size": 24},
    **{"vocab_size_per_layer_input": VOCABULARY, "hidden_size_per_layer_input": 8},
}
# By transformers' name for the type of model.
TEXT = {
    "llama": {},
    "qwen3": {},
    "qwen3_moe": _ROUTED,
    "qwen3_next": _HYBRID | _SHARED,
    "qwen3_5_text": _HYBRID,
    "qwen3_5_moe_text": _HYBRID | _SHARED,
    "deepseek_v3": _DEEPSEEK,
    "gemma4_text": _GEMMA_ROUTED,
    "gemma4_unified_text": _GEMMA,
}
_TOWER = {"hidden_size": 32, "intermediate_size": 32}
_QWEN_TOWER = _TOWER | {"depth": 1, "num_heads": 2, "out_hidden_size": 48, "patch_size": 2}
_GEMMA_TOWER = {"patch_size": 2, "pooling_kernel_size": 2}
VISION = {
    "qwen3_5": _QWEN_TOWER,
    "qwen3_5_moe": _QWEN_TOWER,
    "gemma4": {
        **_TOWER,
        **_GEMMA_TOWER,
        **{"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 2},
        **{"head_dim": 16, "position_embedding_size": 8},
    },
    "gemma4_unified": _GEMMA_TOWER | {"mm_embed_dim": 32, "output_proj_dims": 32},
}


def config_of(family, **changes):
    if family in VISION:
        text = _BASE | TEXT[f"{family}_text"] | changes
        return transformers.AutoConfig.for_model(
            family, text_config=text, vision_config=VISION[family]
        )
    return transformers.AutoConfig.for_model(family, **_BASE | TEXT[family] | changes)


def build(family, **changes):
    torch.manual_seed(0)
    kind = "AutoModelForImageTextToText" if family in VISION else "AutoModelForCausalLM"
    model = getattr(transformers, kind).from_config(config_of(family, **changes))
    with torch.no_grad():
        # The usual start has norm weights of exactly 1 or 0, and layers too weak to matter.
        for name, parameter in model.named_parameters():
            if name.endswith("A_log"):
                parameter.uniform_(-4, 0)  # so that a state lasts for some tokens
            elif parameter.ndim == 1:
                parameter.add_(0.3 * torch.randn_like(parameter))
            else:
                parameter.normal_(std=parameter.shape[-1] ** -0.5)
    return model.eval()


_original = cache(build)


def tiny(family, **changes):
    """A model of its own for the caller, with the same weights each time."""
    return copy.deepcopy(_original(family, **changes))


def pair(family, dtype=torch.float32, **options):
    """A patched model and its unpatched twin."""
    ours, theirs = (tiny(family).to(dtype) for _ in range(2))
    tw.patch(ours, **options)
    return ours, theirs


def tokens(batch=2, length=70):
    return torch.randint(2, VOCABULARY, (batch, length), generator=torch.Generator().manual_seed(1))


@torch.no_grad()
def logits(model, length=70):
    return model(tokens(length=length)).logits


def kernels_run(work):
    """How often `work` calls each of our operators."""
    with torch.profiler.profile() as profile:
        work()
    names = (event.name.partition("tilewright::")[2] for event in profile.events())
    return Counter(filter(None, names))
