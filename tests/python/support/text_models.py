"""Tiny language models with tokenizers and chat templates, as folders that last for the session."""

import json
import shutil
import tempfile
import time
from functools import cache
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from support import tiny_models

VOCABULARY = 336  # the last ids have no token, as in published models
PAD, BOS, EOS, TURN = range(4)
_SPECIAL = ["<pad>", "<bos>", "<eos>", "<turn>"]
_CORPUS = ["the quick brown fox jumps over the lazy dog", "hello there, how are you today?"]
TEMPLATE = (
    "{% if tools %}<turn>tools\n{{ tools | tojson }}<eos>{% endif %}"
    "{% for m in messages %}"
    "{% if m.role == 'villain' %}{{ raise_exception('no villains') }}{% endif %}"
    "<turn>{{ m.role }}\n{{ m.content }}"
    "{% for call in m.tool_calls %}{{ call.function.arguments.city }}{% endfor %}<eos>"
    "{% endfor %}"
    # Later turns lack what follows the role here, as with templates that drop old reasoning.
    "{% if add_generation_prompt %}<turn>assistant:\n{{ opening }}{% endif %}"
)
# By the kind of cache that each needs.
_FAMILIES = {
    "paged": ("llama", {}),
    "ring": ("gemma4_unified_text", {"sliding_window": 16, "tie_word_embeddings": False}),
    "delta": ("qwen3_5_text", {}),
}
KINDS = tuple(_FAMILIES)
WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "parameters": {"properties": {"city": {"type": "string"}, "days": {"type": "integer"}}},
    },
}
_SCRATCH = tempfile.TemporaryDirectory()


def byte_level_tokenizer():
    """As Qwen's and Llama 3's: a token may be any part of a character. It adds no BOS."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=296, special_tokens=_SPECIAL, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(_CORPUS, trainer)
    return tokenizer


def byte_fallback_tokenizer():
    """As Llama 2's: bytes for unknown characters, and a space in front that decoding drops."""
    entries = [*_SPECIAL, *(f"<0x{byte:02X}>" for byte in range(256)), *"▁abcdefghijklmnop"]
    vocabulary = {entry: id_ for id_, entry in enumerate(entries)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], byte_fallback=True))
    tokenizer.add_special_tokens(_SPECIAL)
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    return tokenizer


def write_text_files(folder, tokenizer, **config):
    tokenizer.save(str(folder / "tokenizer.json"))
    named = {"bos_token": {"content": "<bos>"}, "eos_token": "<eos>", "chat_template": TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(named | config))
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [EOS]}))
    return folder


def their_model(kind="paged"):
    family, changes = _FAMILIES[kind]
    return tiny_models.tiny(family, vocab_size=VOCABULARY, max_position_embeddings=2**16, **changes)


@cache
def folder_of(kind="paged"):
    return _save(their_model(kind), byte_level_tokenizer())


def variant(kind="paged", *, tokenizer=True, **generation_config):
    """A copy to change, with this generation_config.json."""
    folder = Path(tempfile.mkdtemp(dir=_SCRATCH.name))
    shutil.copytree(folder_of(kind), folder, dirs_exist_ok=True)
    (folder / "generation_config.json").write_text(json.dumps(generation_config))
    if not tokenizer:
        (folder / "tokenizer.json").unlink()
    return folder


@torch.no_grad()
def parrot(pieces, special=()):
    """A model that answers anything with these distinct pieces, a token each, and then EOS."""
    tokenizer = byte_level_tokenizer()
    tokenizer.add_special_tokens(list(special))
    tokenizer.add_tokens([piece for piece in pieces if piece not in special])
    ids = [tokenizer.token_to_id(piece) for piece in pieces]
    model = their_model()
    for parameter in model.parameters():
        parameter.zero_()
    # With silent layers, the head sees only the last token: its place in the answer, one-hot.
    places = torch.zeros(VOCABULARY, dtype=torch.long)
    places[ids] = torch.arange(1, len(ids) + 1)
    model.model.embed_tokens.weight[range(VOCABULARY), places] = 1
    model.model.norm.weight += 1
    model.lm_head.weight[[*ids, EOS], range(len(ids) + 1)] = 10
    return _save(model, tokenizer)


def their_decoding(folder, ids):
    return Tokenizer.from_file(str(folder / "tokenizer.json")).decode(ids)


def eventually(condition):
    """For what another thread does. The deadline only keeps a failure from hanging."""
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def _save(model, tokenizer):
    folder = Path(tempfile.mkdtemp(dir=_SCRATCH.name))
    model.save_pretrained(folder)
    return write_text_files(folder, tokenizer)
