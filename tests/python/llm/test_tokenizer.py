"""Encoding, the BOS, and decoding a token at a time."""

import numpy as np
import pytest
from tokenizers.processors import TemplateProcessing

from support.text_models import (
    BOS,
    VOCABULARY,
    byte_fallback_tokenizer,
    byte_level_tokenizer,
    write_text_files,
)
from tilewright.llm import Options
from tilewright.llm.prompter import Prompter
from tilewright.llm.tokenizer import Detokenizer, Tokenizer

BOTH = pytest.mark.parametrize("make", [byte_level_tokenizer, byte_fallback_tokenizer])
HELLO = [{"role": "user", "content": "hello"}]


def ours(folder, backend):
    return Tokenizer(write_text_files(folder, backend), bos=None, needs_bos=False)


def prompter(folder, model_type, *, adds=False, **config):
    backend = byte_level_tokenizer()
    if adds:
        backend.post_processor = TemplateProcessing("<bos> $A", special_tokens=[("<bos>", BOS)])
    write_text_files(folder, backend, **config)
    return Prompter(folder, {"model_type": model_type, "bos_token_id": BOS}, VOCABULARY, 1000)


@pytest.mark.parametrize(
    ("model_type", "settings", "wants"),
    [
        ("gemma4_unified", {}, True),
        ("gemma4_text", {"bos_token": None}, True),
        ("gemma4", {"adds": True}, True),
        ("llama", {"adds": True}, True),
        ("deepseek_v3", {"add_bos_token": True}, True),
        ("llama", {}, False),
    ],
)
def test_text_has_exactly_one_bos_if_the_model_wants_it(tmp_path, model_type, settings, wants):
    model = prompter(tmp_path, model_type, **settings)
    plain = byte_level_tokenizer().encode("hello").ids
    assert model.ids("hello") == [BOS] * wants + plain
    assert model.ids("<bos>hello") == [BOS, *plain]
    assert model.ids(plain) == plain
    assert model.ids([BOS, BOS]) == [BOS, BOS]


@pytest.mark.parametrize(
    ("model_type", "start", "count"),
    [
        ("gemma4", "{{ bos_token }}", 1),
        ("gemma4", "", 1),
        ("llama", "{{ bos_token }}", 1),
        ("llama", "", 0),
    ],
)
def test_a_chat_has_its_templates_bos_and_gemmas_always_one(tmp_path, model_type, start, count):
    template = start + "{{ messages[0].content }}{{ '<turn>' if add_generation_prompt }}"
    model = prompter(tmp_path, model_type, adds=True, chat_template=template)
    request = model.chats(HELLO, [Options()])[0].request
    assert request.prompt == [BOS] * count + byte_level_tokenizer().encode("hello<turn>").ids
    assert request.options["marks"] == [len(request.prompt) - 1]


@BOTH
def test_pieces_join_to_the_librarys_decoding(tmp_path, make):
    backend = make()
    tokenizer = ours(tmp_path, backend)
    valid = backend.encode("a 𝄞é漢 b").ids
    random = np.random.default_rng(0)
    for _ in range(300):
        ids = valid[: random.integers(len(valid) + 1)]
        for token in random.choice([*range(VOCABULARY), *valid * 20, BOS], random.integers(8)):
            ids.insert(random.integers(len(ids) + 1), int(token))
        detokenizer = Detokenizer(tokenizer, tokenizer.special_ids.values(), continues=False)
        text = "".join(map(detokenizer.push, ids)) + detokenizer.pending
        assert text == backend.decode(ids)


def test_an_unfinished_character_is_held_back(tmp_path):
    tokenizer = ours(tmp_path, byte_level_tokenizer())
    detokenizer = Detokenizer(tokenizer, (), continues=False)
    assert [detokenizer.push(token) for token in tokenizer.encode("漢x")] == ["", "", "漢", "x"]


def test_a_continuation_keeps_its_leading_space(tmp_path):
    tokenizer = ours(tmp_path, byte_fallback_tokenizer())
    ids = tokenizer.encode("a")
    assert (tokenizer.decode(ids), tokenizer.decode(ids, continues=True)) == ("a", " a")


@BOTH
def test_tokens_bytes_join_to_the_text(tmp_path, make):
    tokenizer = ours(tmp_path, make())
    text = "a 𝄞é\u00ad漢\n\ufffd b"
    assert b"".join(map(tokenizer.token_bytes, tokenizer.encode(text))).lstrip() == text.encode()


def test_the_files_truncation_is_ignored_and_a_huge_text_refused(tmp_path):
    backend = byte_level_tokenizer()
    backend.enable_truncation(4)
    tokenizer = ours(tmp_path, backend)
    assert len(tokenizer.encode("#" * 100, limit=100)) == 100
    with pytest.raises(ValueError, match="longer than the length limit, 100"):
        tokenizer.encode("#" * 10**7, limit=100)


@pytest.mark.parametrize("name", ["tokenizer", "tokenizer_config", "generation_config"])
def test_a_damaged_file_is_named(tmp_path, name):
    write_text_files(tmp_path, byte_level_tokenizer())
    (tmp_path / f"{name}.json").write_text('{"cut": ')
    with pytest.raises(ValueError, match=f"{name}.json is not"):
        Prompter(tmp_path, {}, VOCABULARY, 100)
