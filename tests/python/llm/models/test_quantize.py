"""`tilewright quantize`, its rounding, and the random models that share its writer."""

import re
import shutil
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
import torch

from support import llm_folders, llm_runs, tiny_models
from support.llm_folders import MODELS, read_config, read_tensors
from tilewright.bench.llm_models import write_random_int4
from tilewright.llm.checkpoint import Checkpoint
from tilewright.llm.families import describe
from tilewright.llm.loading import weight_bytes
from tilewright.llm.quantize import front, shards
from tilewright.llm.quantize.output import claim, write_model
from tilewright.llm.quantize.plan import make_plan
from tilewright.llm.quantize.rtn import round_model, round_weights

IDS = llm_runs.prompt(70)


@pytest.fixture
def quantize(command):
    return lambda model, output, *more: command(
        "quantize", model, "-o", output, "--method=rtn", *more
    )


def formula(weights, size, symmetric):
    """Each weight's nearest grid value, with scales rounded to the weights' type."""
    groups = weights.astype(np.float32).reshape(-1, size)
    lo, hi = groups.min(1, keepdims=True, initial=0), groups.max(1, keepdims=True, initial=0)
    scales = np.maximum(-lo, hi) / 7.5 if symmetric else (hi - lo) / 15
    scales = scales.astype(weights.dtype).astype(np.float32)
    zeros = 8 if symmetric else np.round(-lo / scales)
    codes = np.clip(np.round(groups / scales) + zeros, 0, 15)
    return (scales * (codes - zeros)).reshape(weights.shape)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize(("n", "k", "size"), [(1, 1, 1), (17, 60, 20), (300, 256, 128)])
def test_rounding_is_the_formula(n, k, size, dtype, symmetric):
    weights = np.random.default_rng(0).standard_normal((n, k)).astype(dtype)
    weights[::3] = abs(weights[::3])
    rounded = round_weights(weights, size, symmetric=symmetric)
    np.testing.assert_array_equal(rounded.decode(), formula(weights, size, symmetric))


def test_ties_go_to_even():
    weights = np.array([[7.5, -7.5, 0.5, 1.5, 2.5, -0.5, -1.5, 6.5]], np.float32)
    assert round_weights(weights, 8).decode().tolist() == [[7, -8, 0, 2, 2, 0, -2, 6]]


@pytest.mark.parametrize("symmetric", [True, False])
def test_scales_stay_positive(symmetric):
    weights = np.array([[0] * 8, [2**-24] * 8], np.float16)
    rounded = round_weights(weights, 8, symmetric=symmetric)
    assert (rounded.scales > 0).all()
    np.testing.assert_array_equal(rounded.decode(), weights)


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("name", MODELS)
def test_the_result_is_transformers_model_with_rounded_weights(
    tiny, quantize, tmp_path, name, symmetric
):
    saved, int4 = tiny(name), tmp_path / "int4"
    assert quantize(saved.folder, int4, *["--asymmetric"][symmetric:]).status == 0
    before, after = read_tensors(saved.folder), read_tensors(int4)
    for key in before.keys() & after.keys():
        np.testing.assert_array_equal(after[key], before[key], strict=True)
    rounded = {key: formula(before[key], 8, symmetric) for key in before.keys() - after.keys()}
    assert all(key in rounded for key in before if re.search(r"(up|down|o)_proj(\.weight)?$", key))
    twin = llm_folders.write(tmp_path / "twin", read_config(saved.folder), before | rounded)
    expected = llm_folders.their_logits(llm_folders.load(twin), IDS)
    np.testing.assert_allclose(llm_runs.logits(int4, IDS), expected, rtol=0, atol=1e-3)
    for precision in ("a16", "a8"):
        got = llm_runs.logits(int4, IDS, precision)
        distance = llm_runs.distance(got, expected, is_mixture=saved.is_mixture)
        assert distance <= llm_runs.limit(precision, is_mixture=saved.is_mixture), precision


@pytest.mark.parametrize("name", ["qwen3_5", "qwen3_next", "gemma4_unified", "gemma4-experts"])
def test_ignore_matches_just_the_float_linears(tiny, quantize, tmp_path, name):
    quantize(tiny(name).folder, tmp_path)
    ignore, tensors = read_config(tmp_path)["quantization_config"]["ignore"], read_tensors(tmp_path)
    patterns = [x[3:] if x.startswith("re:") else f"{re.escape(x)}$" for x in ignore]
    for module, layer in tiny(name).model.named_modules():
        if isinstance(layer, torch.nn.Linear):
            is_ignored = any(re.match(pattern, module) for pattern in patterns)
            assert is_ignored != (f"{module}.weight_packed" in tensors), module


@pytest.mark.parametrize("exists", [False, True])
def test_all_else_is_kept(llama, quantize, tmp_path, exists):
    source, int4 = llm_folders.altered(llama, tmp_path / "source", note="é"), tmp_path / "a" / "b"
    if exists:
        int4.mkdir(parents=True)
    (source / "additional_chat_templates").mkdir()
    kept = ["tokenizer.json", "LICENSE", "additional_chat_templates/tools.jinja"]
    for file in [*kept, "pytorch_model.bin", "pytorch_model.bin.index.json"]:
        (source / file).write_text(file)
    done = quantize(source, int4)
    assert (
        "128 does not divide the 48 inputs of model.layers.0.self_attn.q_proj; using 8" in done.err
    )
    files = {str(path.relative_to(int4)) for path in int4.rglob("*") if path.is_file()}
    assert files == {*kept, "config.json", "generation_config.json", "model.safetensors"}
    assert all((int4 / file).read_text() == file for file in kept)
    config = read_config(int4)
    weights = config.pop("quantization_config")["config_groups"]["group_0"]["weights"]
    assert (weights["num_bits"], weights["symmetric"], weights["group_size"]) == (4, True, 8)
    assert config == read_config(source)


def test_the_default_group_is_lowered_to_an_odd_size_if_need_be(quantize, tmp_path):
    model = tiny_models.build(
        "llama", hidden_size=60, intermediate_size=90, num_attention_heads=2, head_dim=30
    )
    model.save_pretrained(tmp_path / "source")
    done = quantize(tmp_path / "source", tmp_path / "int4")
    assert (done.status, "; using 30" in done.err) == (0, True), done.err
    assert read_tensors(tmp_path / "int4")["model.layers.0.mlp.down_proj.weight_scale"].shape == (
        60,
        3,
    )


def test_a_large_model_is_sharded_and_aligned(llama, quantize, tmp_path, monkeypatch):
    quantize(llama, tmp_path / "one")
    monkeypatch.setattr(shards, "SHARD_BYTES", 10_000)
    monkeypatch.setattr(shards, "_COPY_BYTES", 1000)
    quantize(llama, tmp_path / "many")
    tensors = Checkpoint(tmp_path / "many").tensors.values()
    assert len({stored.path for stored in tensors}) > 2
    assert all(stored.is_aligned for stored in tensors)
    np.testing.assert_equal(read_tensors(tmp_path / "many"), read_tensors(tmp_path / "one"))


def test_what_transformers_cannot_load_is_noted(tiny, quantize, tmp_path):
    assert "cannot load" not in quantize(tiny("qwen3_moe").folder, tmp_path / "a").err
    assert "cannot load" in quantize(tiny("qwen3_moe").folder, tmp_path / "b", "--asymmetric").err
    assert "cannot load" in quantize(tiny("gemma4-experts").folder, tmp_path / "c").err


def test_refusals_change_nothing(llama, quantize, tmp_path):
    source, int4 = llm_folders.altered(llama, tmp_path / "source"), tmp_path / "int4"
    quantize(source, int4)
    fp8 = llm_folders.altered(llama, tmp_path / "fp8", quantization_config={"quant_method": "fp8"})
    before = contents(tmp_path)
    for arguments, message in [
        ((source, tmp_path / "new", "--group-size", 16), "16 does not divide the 40 inputs of"),
        ((int4, tmp_path / "new"), "already quantised"),
        ((fp8, tmp_path / "new"), "already quantised"),
        ((source, int4), "pass --force"),
        ((source, source, "--force"), "holds the model to quantise"),
        ((source, tmp_path / "new/../source", "--force"), "holds the model to quantise"),
        ((source, source / "config.json", "--force"), "is a file"),
        ((source, source / "config.json" / "new"), "cannot write"),
    ]:
        done = quantize(*arguments)
        assert done.status == 2
        assert message in done.err
        assert contents(tmp_path) == before


def test_one_run_writes_a_folder_at_a_time(llama, quantize, tmp_path):
    with claim(tmp_path / "int4") as output:
        done = quantize(llama, tmp_path / "int4")
        assert (done.status, "another run is writing" in done.err) == (2, True)
        assert output.work.is_dir()
    assert quantize(llama, tmp_path / "int4").status == 0


def test_force_replaces_the_model_and_nothing_else(llama, quantize, tmp_path):
    for file in ("LICENSE", "chat_template.jinja", "model-00001-of-00002.safetensors"):
        (tmp_path / file).touch()
    assert quantize(llama, tmp_path, "--force").status == 0
    names = {path.name for path in tmp_path.iterdir()}
    assert names == {"LICENSE", "config.json", "generation_config.json", "model.safetensors"}


@pytest.mark.parametrize("value", [np.nan, -np.nan, np.inf, -np.inf])
def test_a_weight_that_is_not_finite_is_named(llama, quantize, tmp_path, value):
    tensors = read_tensors(llama)
    tensors["model.layers.1.mlp.up_proj.weight"][3, 5] = value
    source = llm_folders.write(tmp_path / "source", read_config(llama), tensors)
    done = quantize(source, tmp_path / "int4")
    assert done.status == 2
    assert re.search(r"layers\.1\.mlp\.up_proj\.weight: .*must be finite", done.err)
    assert list(tmp_path.iterdir()) == [source]


def test_an_unfinished_run_leaves_the_old_model(llama, quantize, tmp_path, monkeypatch):
    quantize(llama, tmp_path)
    before, plan = contents(tmp_path), make_plan(Checkpoint(llama), symmetric=False)

    def interrupted():
        yield next(round_model(plan, lambda *_: None, clips=False))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), claim(tmp_path) as output:
        write_model(plan, interrupted(), output)
    with pytest.raises(RuntimeError, match="never written"), claim(tmp_path) as output:
        write_model(plan, list(round_model(plan, lambda *_: None, clips=False))[1:], output)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    done = quantize(llama, tmp_path, "--force")
    assert (done.status, "the model needs" in done.err) == (1, True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", MODELS)
def test_random_models_are_sane(tiny, tmp_path, name):
    write_random_int4(read_config(tiny(name).folder), tmp_path, 8)
    assert 0.5 < llm_runs.logits(tmp_path, IDS, "a8").std() < 2


@pytest.mark.parametrize("precision", ["fp32", "a16", "a8"])
@pytest.mark.parametrize("model_type", ["llama", "qwen3_moe"])
def test_the_estimate_of_memory_is_close(tmp_path, model_type, precision):
    """At sizes that packing need not pad."""
    config = {"model_type": model_type, "vocab_size": 2048, "num_hidden_layers": 1}
    config |= {"hidden_size": 512, "intermediate_size": 1024, "num_attention_heads": 4}
    write_random_int4(config | {"num_experts": 8, "moe_intermediate_size": 256}, tmp_path, 32)
    checkpoint = Checkpoint(tmp_path)
    estimate = weight_bytes(checkpoint, describe(checkpoint), precision)
    assert estimate == pytest.approx(llm_runs.load(tmp_path, precision).nbytes, rel=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "cuda:99"}, "device is cuda:99, but"),
        ({"memory_limit": "1GiB"}, "of a GPU's memory, and the device is cpu"),
        ({"method": "awq"}, "method must be"),
        ({"damping": np.nan}, "damping must be a number"),
        ({"group_size": 0}, "group_size must be"),
    ],
)
def test_python_refuses_bad_options_before_it_opens_the_model(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        front.quantize(tmp_path / "absent", tmp_path / "int4", **options)
    assert not list(tmp_path.iterdir())
