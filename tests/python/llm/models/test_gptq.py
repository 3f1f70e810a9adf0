"""`tilewright quantize` by GPTQ, and `tilewright eval`."""

import errno
import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from support import llm_folders, llm_runs, text_models
from support.llm_folders import MODELS, read_config, read_tensors
from tilewright.llm.checkpoint import Checkpoint
from tilewright.llm.description import Experts, parts
from tilewright.llm.families import describe
from tilewright.llm.quantize import stream
from tilewright.llm.quantize.finished import FinishedLayers
from tilewright.llm.quantize.stream import Runner, Tokens
from tilewright.llm.sources import Sources

SEQUENCES = [
    llm_runs.prompt(length, seed) for seed, length in enumerate([200, 3, 250, 230, 240, 200])
]


def write_ids(path, sequences):
    path.write_text("".join(json.dumps({"input_ids": ids}) + "\n" for ids in sequences))
    return path


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def data(tmp_path_factory):
    return write_ids(tmp_path_factory.mktemp("data") / "ids.jsonl", SEQUENCES)


@pytest.fixture
def gptq(command, data):
    return lambda model, output, *more: command(
        "quantize", model, "-o", output, "--calibration", data, *more
    )


@pytest.fixture
def stop_after(monkeypatch):
    """Makes the next run fail once that many layers are on disk."""
    append = FinishedLayers.append

    def arrange(layers, error):
        def append_or_fail(self, rounded):
            if len(self) == layers:
                monkeypatch.setattr(FinishedLayers, "append", append)
                raise error
            append(self, rounded)

        monkeypatch.setattr(FinishedLayers, "append", append_or_fail)

    return arrange


@pytest.mark.parametrize("name", MODELS)
def test_every_family_is_closer_than_by_rtn_and_resumes_to_the_same_bytes(
    tiny, gptq, stop_after, tmp_path, name
):
    saved, ids = tiny(name), SEQUENCES[0]
    layers = read_config(saved.folder).get("text_config", read_config(saved.folder))[
        "num_hidden_layers"
    ]
    done = gptq(saved.folder, tmp_path / "gptq")
    assert (done.status, done.err.count(": error ")) == (0, layers), done.err
    gptq(saved.folder, tmp_path / "rtn", "--method", "rtn")
    exact = llm_runs.logits(saved.folder, ids)
    ours, plain = (
        llm_runs.distance(llm_runs.logits(tmp_path / x, ids), exact, is_mixture=True)
        for x in ("gptq", "rtn")
    )
    assert ours < 0.95 * plain

    stop_after(layers - 1, KeyboardInterrupt)
    assert gptq(saved.folder, tmp_path / "resumed").status == 130
    assert gptq(saved.folder, tmp_path / "resumed").err.count(": error ") == 1
    assert files(tmp_path / "resumed") == files(tmp_path / "gptq")
    assert {path.name for path in tmp_path.iterdir()} == {"gptq", "rtn", "resumed"}


@pytest.mark.parametrize(
    ("after", "layers"), [("finished.FinishedLayers.append", 1), ("shards.Shards.copy", 2)]
)
def test_a_killed_run_resumes_with_its_own_text(llama, command, tmp_path, after, layers):
    arguments = ["quantize", str(llama), "--asymmetric", "--calibration-tokens", "600", "-o"]
    script = f"""if True:
        import os, signal, tilewright.cli
        from tilewright.llm.quantize import finished, shards
        step = {after}
        {after} = lambda *args: step(*args) or os.kill(os.getpid(), signal.SIGKILL)
        tilewright.cli.main()"""
    killed = subprocess.run([sys.executable, "-c", script, *arguments, tmp_path / "a"], timeout=120)
    assert killed.returncode == -signal.SIGKILL
    assert not (tmp_path / "a").exists()
    assert f"Resuming after {layers} finished" in command(*arguments, tmp_path / "a").err
    assert command(*arguments, tmp_path / "b").status == 0
    assert files(tmp_path / "a") == files(tmp_path / "b")
    assert {path.name for path in tmp_path.iterdir()} == {"a", "b"}


@pytest.mark.parametrize("damaged", ["text.json", "layer-0.safetensors"])
def test_damaged_work_is_done_again(llama, command, stop_after, tmp_path, damaged):
    arguments = ["quantize", llama, "--calibration-tokens", 300, "-o"]
    stop_after(1, KeyboardInterrupt)
    command(*arguments, tmp_path / "a")
    [path] = tmp_path.rglob(damaged)
    path.write_bytes(path.read_bytes()[:-100] + bytes(100))
    assert command(*arguments, tmp_path / "a").status == 0
    command(*arguments, tmp_path / "b")
    assert files(tmp_path / "a") == files(tmp_path / "b")


def test_it_resumes_into_a_folder_made_meanwhile(llama, gptq, stop_after, tmp_path):
    stop_after(1, KeyboardInterrupt)
    gptq(llama, tmp_path / "int4")
    (tmp_path / "int4").mkdir()
    assert "Resuming after 1" in gptq(llama, tmp_path / "int4").err
    assert not list(tmp_path.rglob(".*"))


def test_too_little_room_is_found_first_and_leaves_nothing(llama, gptq, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    done = gptq(llama, tmp_path / "int4")
    assert (done.status, "quantising needs" in done.err, ": error " in done.err) == (1, True, False)
    assert not list(tmp_path.iterdir())


def test_a_full_disk_leaves_no_model_and_other_settings_start_anew(
    llama, gptq, stop_after, tmp_path
):
    source = files(llama)
    stop_after(1, OSError(errno.ENOSPC, "No space left on device"))
    done = gptq(llama, tmp_path / "int4")
    assert (done.status, "No space left" in done.err) == (1, True)
    assert not list(tmp_path.rglob("config.json"))
    assert files(llama) == source
    assert "starts anew" in gptq(llama, tmp_path / "int4", "--no-act-order").err
    gptq(llama, tmp_path / "fresh", "--no-act-order")
    assert files(tmp_path / "int4") == files(tmp_path / "fresh")


@pytest.mark.parametrize(
    ("name", "sequences", "warning"),
    [
        ("llama", [SEQUENCES[0]] * 10, "9 of 10 calibration sequences are repeats"),
        ("llama", [[5, 6, 7]], "3 distinct calibration tokens are fewer than a linear's 64 inputs"),
        ("qwen3_moe", [[5]], "saw no token"),
    ],
)
def test_poor_calibration_gives_finite_weights_and_a_warning(
    tiny, gptq, data, tmp_path, name, sequences, warning
):
    write_ids(data, sequences)
    done = gptq(tiny(name).folder, tmp_path)
    assert (done.status, warning in done.err) == (0, True), done.err
    assert np.isfinite(llm_runs.logits(tmp_path, SEQUENCES[0])).all()


def test_no_more_tokens_are_used_than_were_asked_for(llama, gptq, command, tmp_path):
    cut = gptq(llama, tmp_path / "a", "--calibration-tokens", 20)
    own = command("quantize", llama, "-o", tmp_path / "b", "--calibration-tokens", 20)
    assert "first 20 tokens" in cut.err
    assert all("Warning: 20 distinct calibration tokens" in done.err for done in (cut, own))


def test_dead_inputs_and_bad_weights_are_named(llama, gptq, tmp_path):
    tensors = read_tensors(llama)
    tensors["model.layers.0.input_layernorm.weight"][:2] = 0
    done = gptq(llm_folders.write(tmp_path / "dead", read_config(llama), tensors), tmp_path / "a")
    assert "layers.0.self_attn.q_proj: 2 of 48 inputs were always 0" in done.err
    assert np.isfinite(llm_runs.logits(tmp_path / "a", SEQUENCES[0])).all()
    tensors["model.layers.1.input_layernorm.weight"][0] = np.inf
    done = gptq(llm_folders.write(tmp_path / "bad", read_config(llama), tensors), tmp_path / "b")
    assert (done.status, ": error " in done.err) == (2, False)
    assert "layers.1.input_layernorm.weight: weights must be finite" in done.err


@pytest.mark.parametrize("call_tokens", [300, 4096])
def test_layers_give_transformers_states_however_the_tokens_are_cut(tiny, monkeypatch, call_tokens):
    """In one call, the last sequence spans two of its chunks."""
    monkeypatch.setattr(stream, "_CALL_TOKENS", call_tokens)
    checkpoint, tokens = Checkpoint(tiny("llama").folder), Tokens.of(SEQUENCES)
    model = describe(checkpoint)
    runner = Runner(Sources(checkpoint), model)
    x = np.empty((len(tokens.ids), model.width), np.float32)
    runner.run(tokens, [], x)
    runner.run(tokens, [(model.layers[0], x)], x)
    with torch.no_grad():
        runs = [
            tiny("llama").model(torch.tensor([ids]), output_hidden_states=True) for ids in SEQUENCES
        ]
    expected = np.concatenate([run.hidden_states[1][0].numpy() for run in runs])
    errors = np.linalg.norm(x - expected, axis=1) / np.linalg.norm(expected, axis=1)
    assert errors.max() < 0.02  # five roundings to bfloat16


@pytest.mark.parametrize("shape", [(2, 2), (3, 1)])
def test_an_array_too_small_for_the_experts_choices_is_refused(tiny, shape):
    checkpoint = Checkpoint(tiny("qwen3_moe").folder)
    model = describe(checkpoint)
    experts, x = parts(model, Experts)[0], np.ones((3, model.width), np.float32)
    routed = {experts: (x.copy(), np.empty(shape, np.int32))}
    with pytest.raises(ValueError, match="ids must"):
        Runner(Sources(checkpoint), model).run(
            Tokens.of([[1, 2, 3]]), [(experts, x)], x, {}, routed
        )


def test_plain_text_however_it_was_saved(gptq, data, tmp_path):
    lines = [f"line {i}: the quick brown fox, héllo {i * i}" for i in range(60)]
    for name, text in {
        "a": "\n".join(lines),
        "b": "\ufeff" + " \r\n\r\n".join(lines) + "\r\n",
    }.items():
        (tmp_path / f"{name}.txt").write_bytes(text.encode())
        done = gptq(
            text_models.folder_of(), tmp_path / name, "--calibration", tmp_path / f"{name}.txt"
        )
        assert done.status == 0, done.err
    assert files(tmp_path / "a") == files(tmp_path / "b")


def test_eval_reports_transformers_nll(tiny, command, data):
    done = command("eval", tiny("llama").folder, "--data", data, "--precision", "fp32")
    report, sums = json.loads(done.out), []
    for ids in SEQUENCES:
        logits = torch.from_numpy(llm_folders.their_logits(tiny("llama").model, ids))
        sums.append(
            torch.nn.functional.cross_entropy(
                logits[:-1], torch.tensor(ids[1:]), reduction="sum"
            ).item()
        )
    assert (report["token_count"], report["sequence_count"]) == (1117, 6)
    assert report["nll_sum"] == pytest.approx(sum(sums), rel=1e-5)
    assert report["mean_nll"] == pytest.approx(sum(sums) / 1117, rel=1e-5)
    assert report["perplexity"] == pytest.approx(np.exp(report["mean_nll"]))
    assert report["dataset_sha256"] == hashlib.sha256(data.read_bytes()).hexdigest()
    assert report["by_bucket"]["200"]["mean_nll"] == pytest.approx(
        (sums[0] + sums[5]) / 398, rel=1e-5
    )


def test_eval_against_a_reference(llama, command, data, tmp_path):
    base, run = tmp_path / "base.json", ("eval", llama, "--data", data)
    assert command(*run, "-o", base).status == 0
    assert "--force" in command(*run, "-o", base).err
    report = json.loads(base.read_text())
    base.write_text(json.dumps(report | {"mean_nll": report["mean_nll"] - 0.25}))
    for limit, status in [(0.3, 0), (0.2, 1)]:
        done = command(*run, "--reference", base, "--max-delta-nll", limit)
        got = json.loads(done.out)
        assert (done.status, got["passed"]) == (status, status == 0)
        assert (got["delta_nll"], got["perplexity_ratio"]) == pytest.approx((0.25, np.exp(0.25)))
    faults = [("mean_nll", value) for value in ("other", True, -1, 10**400, np.nan)]
    for key, value in [("dataset_sha256", "other"), ("token_count", 5), *faults]:
        base.write_text(json.dumps(report | {key: value}))
        done = command(*run, "--reference", base)
        assert (done.status, key in done.err) == (2, True)


def test_eval_reports_nothing_for_a_damaged_model(llama, command, data, tmp_path):
    tensors = read_tensors(llama)
    tensors["model.norm.weight"][0] = np.nan
    done = command("eval", llm_folders.write(tmp_path, read_config(llama), tensors), "--data", data)
    assert (done.status, done.out, "not finite" in done.err) == (1, "", True)


def test_eval_refuses_a_read_only_folder_first(command, data, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda _, mode: mode != os.W_OK)  # no mode stops root
    done = command("eval", "no-model", "--data", data, "-o", tmp_path / "report.json")
    assert (done.status, "is read-only" in done.err) == (2, True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"input_ids": [3]}', "at least 2 tokens"),
        ('{"input_ids": [3, 1000000]}', "1000000"),
        ('{"prompt": "a"}', 'write {"text": ...}'),
        ('{"text": "a"}', "needs a tokenizer"),
        ("[3, 4", "not valid JSON"),
    ],
)
def test_a_bad_line_is_named(llama, command, data, line, message):
    data.write_text(f'{{"input_ids": [3, 4]}}\n\n{line}\n')
    done = command("eval", llama, "--data", data)
    assert done.status == 2
    assert "line 3" in done.err
    assert message in done.err
