"""Language models on a GPU. Those with `large` in their names are for `make test-cuda`."""

import json
import re
from bisect import bisect_left
from functools import partial

import numpy as np
import pytest
from safetensors.numpy import load_file

import tilewright as tw
from support import llm_folders, llm_runs, vectors
from support.emulated_torch import EmulatedGpus
from support.text_models import folder_of, parrot
from tilewright.llm import loading, placement

pytestmark = pytest.mark.usefixtures("gpus")
QUICK = ("gemma4-experts", "qwen3_5")
MIB = 1 << 20


def check_family(saved, lengths, chunk_tokens):
    prompts = [llm_runs.prompt(length, seed=length) for length in lengths]
    expected = np.concatenate([llm_folders.their_logits(saved.model, ids) for ids in prompts])
    check(saved.folder, prompts, expected, chunk_tokens, is_mixture=saved.is_mixture)


def check(folder, prompts, expected, chunk_tokens, *, is_mixture=False):
    """In one batch, with all layers resident and with all but the first streamed."""

    def logits(streamed):
        model = llm_runs.load(folder, "a16", "cuda", streamed=streamed)
        found, _ = llm_runs.run(model, prompts, chunk_tokens=chunk_tokens, batch_size=len(prompts))
        return np.concatenate(found)

    resident = logits(False)
    distance = llm_runs.distance(resident, expected, is_mixture=is_mixture)
    assert distance <= llm_runs.limit("a16", is_mixture=is_mixture)
    np.testing.assert_array_equal(logits(True), resident)


@pytest.mark.parametrize("name", QUICK)
def test_logits_are_transformers(tiny, name):
    check_family(tiny(name), lengths=(11, 1, 4), chunk_tokens=8)


@pytest.mark.parametrize("name", llm_folders.MODELS)
def test_large_prompts_in_every_family(tiny, name):
    check_family(tiny(name), lengths=(70, 1, 19), chunk_tokens=32)


@pytest.mark.parametrize("name", ["gemma4_tiny", "gemma4_tiny_w4"])
def test_large_vectors(name):
    folder = vectors.FOLDER / "llm" / name
    if not folder.is_dir():
        pytest.skip(f"no vectors in {folder}; set TILEWRIGHT_VECTORS")
    expected = load_file(folder / "expected.safetensors")
    ids, logits = expected["input_ids"].tolist(), expected["logits"]
    check(folder, [ids, ids[:7]], np.concatenate([logits, logits[:7]]), chunk_tokens=24)


def least_limit(folder, **settings):
    """The smallest that is accepted, to the KiB, with no layer streamed and with any."""
    checkpoint = loading.Checkpoint(folder)
    arguments = checkpoint, llm_runs.describe(checkpoint), "a16", llm_runs.parse_device("cuda")

    def streamed(limit):
        try:
            return placement.place(*arguments, limit=limit, **settings).streamed_layers
        except ValueError:
            return np.inf

    limits = range(placement.MARGIN, placement.MARGIN + 64 * MIB, 1024)
    return tuple(
        limits[bisect_left(limits, True, key=lambda limit: streamed(limit) <= most)]
        for most in (0, 1000)
    )


def test_a_limit_streams_the_layers_that_do_not_fit(tiny, monkeypatch):
    folder = tiny("gemma4_unified").folder
    whole, least = least_limit(folder, batch_size=1, length=16, may_shorten=False)
    load = partial(tw.LLM, folder, device="cuda", batch_size=1, max_length=16)
    with load(memory_limit=whole) as resident, load(memory_limit=least) as streaming:
        assert resident.statistics()["streamed_layers"] == 0
        assert streaming.statistics()["streamed_layers"] >= 3
        first, second = (
            llm.generate([[5, 6, 7]], max_new_tokens=2)[0] for llm in (resident, streaming)
        )
        assert first.token_ids == second.token_ids
        for llm, limit in ((resident, whole), (streaming, least)):
            used = llm.statistics()
            assert used["weight_bytes"] + used["reserved_bytes"] <= limit - placement.MARGIN

    monkeypatch.setattr(loading, "load_model", None)  # the refusals come before it
    with pytest.raises(ValueError, match="a request of 16 tokens needs"):
        load(memory_limit=least - 1024)
    with pytest.raises(ValueError, match="64 MiB, cannot hold the model even if its layers are"):
        load(memory_limit="64MiB")


def test_the_free_memory_is_a_limit_too(tiny, gpus):
    if not isinstance(gpus, EmulatedGpus):
        pytest.skip("needs the emulator, which has a memory limit")
    folder, spare = tiny("qwen3_5").folder, np.empty(MIB, np.uint8)
    with gpus.memory_for(spare), pytest.raises(ValueError, match="memory of cuda:0, 1 MiB"):
        tw.LLM(folder, device="cuda", memory_limit="10GiB")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"device": "cuda:99"}, "device is cuda:99, but the GPUs here are cuda:0"),
        ({"device": "cuda", "precision": "fp32"}, "precision must be a16 or a8 on a GPU"),
    ],
)
def test_refusals(tiny, settings, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        tw.LLM(tiny("qwen3_5").folder, **settings)


def test_eval_from_the_command_line(command, tmp_path):
    data = tmp_path / "data.jsonl"
    data.write_text(json.dumps({"input_ids": [5, 9, 7, 30, 11, 8]}))
    on_cpu, on_gpu = (
        json.loads(command("eval", folder_of(), "--data", data, "--device", device).out)["mean_nll"]
        for device in ("cpu", " CUDA:0")
    )
    assert on_gpu == pytest.approx(on_cpu, rel=0.02)


@pytest.mark.parametrize(("name", "flags"), [("generate", ["--prompt", "x"]), ("chat", [])])
def test_text_from_the_command_line(command, name, flags):
    done = command(name, parrot(["Gut", "en Tag"]), "--device", "cuda", *flags, typed="x")
    assert (done.status, done.out) == (0, "Guten Tag\n")
