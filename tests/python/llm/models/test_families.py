"""Every family against transformers, which makes and saves the models."""

import copy

import numpy as np
import pytest
import torch
import transformers

from support import llm_folders, llm_runs
from support.llm_folders import MODELS, their_logits
from tilewright.llm.checkpoint import Checkpoint
from tilewright.llm.config import Config
from tilewright.llm.families import FAMILIES, describe, describe_config
from tilewright.llm.loading import load_model

# The longest passes the window many times, and fills three pages of 64 tokens.
PROMPTS = [llm_runs.prompt(length, seed=length) for length in (200, 1, 65, 19)]


@pytest.mark.parametrize("name", MODELS)
def test_logits_are_transformers_for_any_chunking_and_batching(tiny, name):
    expected = [their_logits(tiny(name).model, ids) for ids in PROMPTS]
    model = llm_runs.load(tiny(name).folder)
    for chunk_tokens, batch_size in ((512, 4), (1, 1), (7, 3), (64, 2)):
        logits, _ = llm_runs.run(model, PROMPTS, chunk_tokens=chunk_tokens, batch_size=batch_size)
        for got, theirs in zip(logits, expected, strict=True):
            np.testing.assert_allclose(got, theirs, rtol=0, atol=1e-3)


@pytest.mark.parametrize("name", MODELS)
def test_greedy_tokens_are_transformers(tiny, name):
    prompts = [llm_runs.prompt(length, seed=length) for length in (58, 3)]
    model = llm_runs.load(tiny(name).folder)
    _, continuations = llm_runs.run(model, prompts, new_tokens=24, chunk_tokens=16, batch_size=2)
    for ids, new in zip(prompts, continuations, strict=True):
        # If each token is their best after those before it, they would have generated the same.
        best = their_logits(tiny(name).model, ids + new).argmax(axis=1)
        assert new == best[len(ids) - 1 :][:24].tolist()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("name", MODELS)
def test_16_bit_weights(tiny, name, dtype, tmp_path):
    model, ids, is_mixture = copy.deepcopy(tiny(name).model), PROMPTS[2], tiny(name).is_mixture
    narrow = {key: value.to(dtype) for key, value in model.state_dict().items()}
    model.load_state_dict(narrow)
    expected = their_logits(model, ids)
    model.to(dtype).save_pretrained(tmp_path)
    np.testing.assert_allclose(llm_runs.logits(tmp_path, ids), expected, rtol=0, atol=1e-3)
    got = llm_runs.logits(tmp_path, ids, "a16")
    distance = llm_runs.distance(got, expected, is_mixture=is_mixture)
    assert distance <= llm_runs.limit("a16", is_mixture=is_mixture)


def test_experts_may_be_fused_or_apart(tiny, tmp_path):
    saved = tiny("qwen3_moe")
    fused = {key: value.numpy() for key, value in saved.model.state_dict().items()}
    assert "model.layers.1.mlp.experts.gate_up_proj" in fused
    assert "model.layers.1.mlp.experts.0.up_proj.weight" in llm_folders.read_tensors(saved.folder)
    llm_folders.write(tmp_path, llm_folders.read_config(saved.folder), fused)
    ids = PROMPTS[3]
    assert np.array_equal(llm_runs.logits(tmp_path, ids), llm_runs.logits(saved.folder, ids))


@pytest.mark.parametrize("model_type", FAMILIES)
def test_missing_keys_take_transformers_defaults(model_type):
    theirs = transformers.AutoConfig.for_model(model_type).to_dict()
    assert describe_config(Config({"model_type": model_type})) == describe_config(Config(theirs))


def test_progress_rises_to_its_total(llama):
    checkpoint, calls = Checkpoint(llama), []
    load_model(checkpoint, describe(checkpoint), "a16", lambda *call: calls.append(call))
    done, totals = zip(*calls, strict=True)
    assert list(done) == sorted(set(done))
    assert set(totals) == {done[-1]}


def test_released_pages_come_back(tiny):
    model = llm_runs.load(tiny("gemma4-shared").folder)
    (before,), _ = llm_runs.run(model, PROMPTS[3:])
    model.release_pages()
    assert np.array_equal(llm_runs.run(model, PROMPTS[3:])[0][0], before)
