"""How a file of text becomes sequences of tokens."""

import json

import pytest

from support import text_models
from tilewright.llm.corpus import Corpus
from tilewright.llm.prompter import Prompter

TEXT = "the quick brown fox jumps over the lazy dog. " * 5
LIMIT = 16


@pytest.fixture(scope="module")
def prompter():
    """Gemma's, which adds a BOS."""
    return Prompter(
        text_models.folder_of(), {"model_type": "gemma4"}, text_models.VOCABULARY, LIMIT
    )


@pytest.fixture
def corpus(tmp_path):
    def make(text, name="data.txt"):
        (tmp_path / name).write_text(text)
        return Corpus(tmp_path / name)

    return make


def test_each_piece_of_a_long_text_has_a_bos(corpus, prompter):
    bos, *ids = prompter.tokenizer.encode(TEXT)
    pieces = corpus(json.dumps({"text": TEXT})).to_calibrate(prompter, 1000)
    assert len(pieces) > 2
    assert pieces == [[bos, *ids[i : i + LIMIT - 1]] for i in range(0, len(ids), LIMIT - 1)]


def test_given_ids_are_only_cut(corpus, prompter):
    ids = list(range(20))
    assert corpus(json.dumps({"input_ids": ids})).to_calibrate(prompter, 99) == [ids[:16], ids[16:]]


def test_plain_text_keeps_its_indents(corpus, prompter):
    code = "if a:\n  b\n"
    assert corpus(code).to_score(prompter) == [prompter.tokenizer.encode(code)]


def test_json_lines_are_known_by_their_start(corpus, prompter):
    loose = corpus(' { "input_ids": [3, 4] }\n')
    assert loose.to_score(prompter) == [[3, 4]]
    assert loose.sha256 == corpus('{ "input_ids": [3, 4] }', "data.jsonl").sha256


@pytest.mark.parametrize(
    "text",
    [TEXT * 1000, json.dumps({"text": TEXT * 1000}), (json.dumps({"text": TEXT}) + "\n") * 1000],
    ids=["plain", "one line", "many lines"],
)
def test_calibration_leaves_most_of_a_large_file_untokenised(corpus, prompter, text):
    assert 100 < sum(map(len, corpus(text).to_calibrate(prompter, 100))) < 2000
