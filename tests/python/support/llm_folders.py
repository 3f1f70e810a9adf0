"""Tiny language models as Hugging Face folders, and ways to alter those."""

import copy
import json
import shutil

import ml_dtypes  # noqa: F401 (lets safetensors read bfloat16 into NumPy)
import torch
import transformers
from safetensors.numpy import load_file, save_file

from support import tiny_models

_SLIDING, _FULL = "sliding_attention", "full_attention"
_GEMMA = {
    "num_hidden_layers": 4,
    "layer_types": [_SLIDING, _FULL, _SLIDING, _FULL],
    "sliding_window": 20,
    "global_head_dim": 32,
    "final_logit_softcapping": 3.0,
}
_ONE_KEY_HEAD = _GEMMA | {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
_STRETCHED = {"rope_theta": 500.0, "factor": 4.0, "original_max_position_embeddings": 64}
_LLAMA3 = _STRETCHED | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
_YARN = _STRETCHED | {"rope_type": "yarn"}
# A family of tiny_models, and the changes to its config. Between them they set every switch.
MODELS = {
    "llama": ("llama", {"tie_word_embeddings": True}),
    "llama-biases": (
        "llama",
        {"attention_bias": True, "mlp_bias": True, "rope_parameters": _LLAMA3},
    ),
    "qwen3": (
        "qwen3",
        {"use_sliding_window": True, "sliding_window": 20, "max_window_layers": 1}
        | {"rope_parameters": _YARN, "max_position_embeddings": 256},
    ),
    "qwen3_moe": (
        "qwen3_moe",
        {"mlp_only_layers": [0], "rope_parameters": {"rope_type": "linear", "factor": 2.0}},
    ),
    "qwen3_next": ("qwen3_next", {"decoder_sparse_step": 2}),
    "qwen3_5": ("qwen3_5", {}),
    "qwen3_5_moe": ("qwen3_5_moe_text", {}),
    "deepseek_v3": ("deepseek_v3", {}),
    "deepseek_v3-yarn": (
        "deepseek_v3",
        {"q_lora_rank": None, "rope_interleave": False, "n_shared_experts": 2}
        | {"rope_parameters": _YARN | {"mscale": 1.0, "mscale_all_dim": 0.7}}
        | {"max_position_embeddings": 256, "attention_bias": True, "norm_topk_prob": False},
    ),
    "gemma4_unified": ("gemma4_unified", _ONE_KEY_HEAD),
    "gemma4-shared": (
        "gemma4_text",
        _GEMMA
        | {"enable_moe_block": False, "num_kv_shared_layers": 2, "use_double_wide_mlp": True}
        | {"vocab_size_per_layer_input": 128},
    ),
    "gemma4-experts": ("gemma4", _ONE_KEY_HEAD | {"hidden_size_per_layer_input": 0}),
}


def make(name):
    """transformers' model, in float32."""
    family, changes = MODELS[name]
    model = tiny_models.build(family, **copy.deepcopy(changes))
    for buffer_name, buffer in model.named_buffers():
        if buffer_name.endswith(("layer_scalar", "e_score_correction_bias")):
            buffer.add_(0.2 * torch.randn_like(buffer))
    if family.startswith("gemma"):
        # Its scores have no 1 / sqrt(d). With keys of unit size, attention is so sharp that
        # transformers in bfloat16 is 0.12 from its own float32.
        for key, weight in model.state_dict().items():
            if key.endswith("k_norm.weight"):
                weight.mul_(0.25)
    model.set_attn_implementation("eager")
    return model


def load(folder):
    is_composite = "text_config" in read_config(folder)
    kind = "AutoModelForImageTextToText" if is_composite else "AutoModelForCausalLM"
    return getattr(transformers, kind).from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager"
    )


@torch.no_grad()
def their_logits(model, ids):
    return model(torch.tensor([ids]), use_cache=False).logits[0].numpy()


def read_config(folder):
    return json.loads((folder / "config.json").read_text())


def read_tensors(folder):
    files = sorted(folder.glob("model*.safetensors"))
    return {name: array for file in files for name, array in load_file(file).items()}


def write(folder, config, tensors):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    dense = {name: array.copy(order="C") for name, array in tensors.items()}
    save_file(dense, folder / "model.safetensors", {"format": "pt"})
    return folder


def altered(source, folder, *, drop=(), **changes):
    """A copy whose config has these changes, and lacks the keys in `drop`."""
    shutil.copytree(source, folder)
    config = {key: value for key, value in read_config(source).items() if key not in drop}
    (folder / "config.json").write_text(json.dumps(config | changes))
    return folder
