"""A family is a function from a config to a description, with transformers' defaults."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from tilewright.llm.checkpoint import HEAD, SAME_MODEL, Checkpoint
from tilewright.llm.config import Config
from tilewright.llm.description import Description
from tilewright.llm.families import deepseek, gemma, llama, qwen
from tilewright.llm.sources import Sources

FAMILIES: dict[str, tuple[Callable[[Config], Description], Mapping[str, Any]]] = {
    "deepseek_v3": (deepseek.deepseek_v3, deepseek.DEEPSEEK_V3),
    "gemma4": (gemma.gemma4, gemma.GEMMA4),
    "gemma4_unified": (gemma.gemma4, gemma.GEMMA4_UNIFIED),
    "llama": (llama.llama, llama.LLAMA),
    "qwen3": (qwen.qwen3, qwen.QWEN3),
    "qwen3_5": (qwen.qwen3_5, qwen.QWEN3_5),
    "qwen3_5_moe": (qwen.qwen3_5_moe, qwen.QWEN3_5_MOE),
    "qwen3_moe": (qwen.qwen3_moe, qwen.QWEN3_MOE),
    "qwen3_next": (qwen.qwen3_next, qwen.QWEN3_NEXT),
}
# These can be the `text_config` of a model that also sees or hears.
FAMILIES |= {
    f"{name}_text": FAMILIES[name]
    for name in ("gemma4", "gemma4_unified", "qwen3_5", "qwen3_5_moe")
}


def describe_config(config: Config) -> Description:
    model_type = config.choice("model_type", sorted(FAMILIES))
    text = config.section("text_config") if config.get("text_config") else config
    family, defaults = FAMILIES[text.choice("model_type", sorted(FAMILIES), model_type)]
    changes = {"model_type": model_type}
    if config.flag("tie_word_embeddings"):
        changes["tie_word_embeddings"] = True
    return family(text.with_defaults(defaults).with_changes(changes))


def describe(checkpoint: Checkpoint) -> Description:
    """Refuses whatever could not be loaded. It reads the files' headers, and no weights."""
    description = describe_config(checkpoint.settings)
    sources = Sources(checkpoint)
    head = replace(description.head, name=HEAD)
    if sources.has(head):  # even if the config ties it, as in transformers
        description = replace(description, head=head)
    sources.check(description)
    _check_depth(checkpoint, len(description.layers))
    return description


def _check_depth(checkpoint: Checkpoint, layers: int) -> None:
    """A model that is cut short still prints text. DeepSeek stores a draft head as a last layer."""
    name = f"layers.{layers}"
    is_draft = checkpoint.has(f"{name}.enorm.weight")
    if checkpoint.has(f"{name}.input_layernorm.weight") and not is_draft:
        raise ValueError(
            f"{checkpoint.name} has {checkpoint.full_name(name)}, but num_hidden_layers is "
            f"{layers}; {SAME_MODEL}"
        )
