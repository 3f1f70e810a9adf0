"""Folders as people have them: each spelling gives the same model, and each fault its message."""

import json
import shutil
import subprocess
import sys
from fnmatch import fnmatch

import huggingface_hub
import numpy as np
import pytest
from huggingface_hub.errors import LocalEntryNotFoundError

from support import llm_runs
from support.llm_folders import altered, read_config, read_tensors, write
from tilewright.llm.checkpoint import Checkpoint
from tilewright.llm.families import describe

IDS = llm_runs.prompt(30)


def assert_same_model(folder, original):
    assert np.array_equal(llm_runs.logits(folder, IDS), llm_runs.logits(original, IDS))


def assert_refused(folder, message):
    with pytest.raises(ValueError, match=message):
        describe(Checkpoint(folder))


@pytest.fixture
def sharded(tiny, tmp_path):
    tiny("llama").model.save_pretrained(tmp_path / "sharded", max_shard_size="50KB")
    assert len(list((tmp_path / "sharded").glob("*.safetensors"))) == 3
    return tmp_path / "sharded"


def test_shards(sharded, llama):
    assert_same_model(sharded, llama)


@pytest.mark.parametrize("prefix", ["model.language_model.", "language_model.model.", ""])
def test_any_prefix_serves_whatever_the_config_says(llama, tmp_path, prefix):
    tensors = {prefix + k.removeprefix("model."): v for k, v in read_tensors(llama).items()}
    tensors["mtp.mask"] = np.ones(3, bool)
    assert_same_model(write(tmp_path, read_config(llama), tensors), llama)


@pytest.mark.parametrize("shift", [1, 2])
def test_unaligned_tensors(tiny, tmp_path, shift):
    original = tiny("gemma4-shared").folder
    file = altered(original, tmp_path / "odd") / "model.safetensors"
    data = file.read_bytes()
    size = int.from_bytes(data[:8], "little")
    header = data[8 : 8 + size] + b" " * shift
    file.write_bytes(len(header).to_bytes(8, "little") + header + data[8 + size :])
    assert_same_model(file.parent, original)


@pytest.mark.parametrize("key", ["type", "rope_type"])
def test_the_old_spelling_of_rope(tiny, tmp_path, key):
    original = tiny("llama-biases").folder
    scaling = read_config(original)["rope_parameters"]
    theta, kind = scaling.pop("rope_theta"), scaling.pop("rope_type")
    changes = {"rope_theta": int(theta), "rope_scaling": scaling | {key: kind}}
    old = altered(original, tmp_path / "old", drop=["rope_parameters"], **changes)
    assert_same_model(old, original)


def test_both_spellings_of_gemmas_heads(tiny, tmp_path):
    original = tiny("gemma4_unified").folder
    text = read_config(original)["text_config"]
    by_layer = text.pop("per_layer_config")
    spellings = {
        "published": {"global_head_dim": 32, "num_global_key_value_heads": 1},
        "padded": {"per_layer_config": {f"0{layer}": x for layer, x in by_layer.items()}},
    }
    for name, keys in spellings.items():
        assert_same_model(altered(original, tmp_path / name, text_config=text | keys), original)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows(llama, tmp_path, encoding):
    file = altered(llama, tmp_path / "copy") / "config.json"
    file.write_text(json.dumps(read_config(llama), indent=2), encoding, newline="\r\n")
    assert_same_model(file.parent, llama)


def test_a_stored_head_wins_over_tying(tiny, tmp_path):
    original = tiny("qwen3").folder
    assert_same_model(altered(original, tmp_path / "tied", tie_word_embeddings=True), original)


def test_deepseeks_draft_layer_is_skipped(tiny, tmp_path):
    original = tiny("deepseek_v3").folder
    names = (f"model.layers.2.{name}.weight" for name in ("enorm", "input_layernorm"))
    tensors = read_tensors(original) | dict.fromkeys(names, np.ones(48, np.float32))
    assert_same_model(write(tmp_path, read_config(original), tensors), original)


def test_loading_needs_neither_torch_nor_transformers(tiny):
    code = "import sys; sys.modules.update(torch=None, transformers=None)\n"
    code += "from tilewright.llm import checkpoint, families, loading, quantize\n"
    code += "folder = checkpoint.Checkpoint(sys.argv[1])\n"
    code += "print(loading.load_model(folder, families.describe(folder), 'a8').core.vocabulary)"
    command = [sys.executable, "-c", code, tiny("qwen3_next").folder]
    assert subprocess.check_output(command, text=True) == "97\n"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "gpt2"}, r'config\.json: model_type "gpt2" is not supported; use .*llama'),
        ({"model_type": None}, "model_type null is not supported"),
        ({"hidden_act": "relu"}, 'hidden_act "relu" is not supported'),
        ({"rope_parameters": {"rope_type": "longrope"}}, 'rope_type "longrope" is not supported'),
        ({"rope_scaling": {"type": "dynamic"}}, 'rope_type "dynamic" is not supported'),
        ({"rope_scaling": {"type": "yarn"}}, r"rope_scaling\.factor must be a positive number"),
        ({"hidden_size": "48"}, 'hidden_size must be an integer in .*, got "48"'),
        ({"num_hidden_layers": 10**9}, r"num_hidden_layers must be an integer in \[1, 4096\]"),
        ({"num_key_value_heads": 3}, "num_key_value_heads must be a divisor"),
        ({"attention_bias": "no"}, "attention_bias must be true or false"),
        ({"num_hidden_layers": 3}, r"lacks the tensor model\.layers\.2\."),
        ({"num_hidden_layers": 1}, r"has model\.layers\.1, but num_hidden_layers is 1"),
        ({"tie_word_embeddings": False}, r"lacks the tensor lm_head\.weight"),
        (
            {"intermediate_size": 41},
            r"gate_proj\.weight must have shape \[41, 48\], got \[40, 48\]",
        ),
    ],
)
def test_a_config_that_cannot_run_is_refused(llama, tmp_path, changes, message):
    assert_refused(altered(llama, tmp_path / "changed", **changes), message)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"use_bidirectional_attention": "all"}, '"all" is not supported'),
        ({"layer_types": ["chunked_attention"] * 4}, '"chunked_attention" is not supported'),
        ({"layer_types": ["full_attention"]}, "a list of num_hidden_layers = 4"),
        ({"hidden_activation": None}, "hidden_activation null is not supported"),
        ({"rope_parameters": {"rope_theta": 1e4}}, "keyed by the types of layers"),
        ({"text_config": {"model_type": "gemma3_text"}}, r'text_config\.model_type "gemma3_text"'),
        ({"num_kv_shared_layers": 3}, "leave a layer of each type"),
        ({"per_layer_config": {"last": {}}}, "keyed by the numbers of layers"),
    ],
)
def test_a_gemma_that_cannot_run_is_refused(tiny, tmp_path, changes, message):
    assert_refused(altered(tiny("gemma4-shared").folder, tmp_path / "changed", **changes), message)


def test_a_tensor_of_another_type_is_refused(llama, tmp_path):
    tensors = read_tensors(llama) | {"model.norm.weight": np.ones(48, np.int8)}
    assert_refused(write(tmp_path, read_config(llama), tensors), r"norm\.weight must be .*got I8")


def test_a_damaged_or_missing_shard_is_named(sharded):
    shard = sharded / "model-00002-of-00003.safetensors"
    whole = shard.read_bytes()
    for data in (whole[:-1], whole[:20], b"", b"version https://git-lfs.github.com/spec/v1\n"):
        shard.write_bytes(data)
        assert_refused(sharded, f"{shard.name} is truncated or damaged .*download it again")
    shard.unlink()
    assert_refused(sharded, f"lacks {shard.name}")
    index = {"weight_map": {"x": "../model.safetensors"}}
    (sharded / "model.safetensors.index.json").write_text(json.dumps(index))
    assert_refused(sharded, "files in the same folder")


@pytest.mark.parametrize(
    ("files", "given", "message"),
    [
        (["q4.GGUF"], "q4.GGUF", "GGUF is not supported; use the model's safetensors"),
        (["q4.gguf"], "", "GGUF is not supported"),
        (["config.json", "pytorch_model.bin"], "", r"\.bin.*call save_pretrained"),
        (["config.json"], "", r"has no model\.safetensors: download it"),
        (["config.json"], "config.json", "is a file; name the folder"),
        ([], "", r"has no config\.json"),
        ([], "absent", "neither a folder nor a hub name"),
    ],
)
def test_what_is_no_model_is_refused(llama, tmp_path, files, given, message):
    for file in files:
        shutil.copy(llama / "config.json", tmp_path / file)
    assert_refused(tmp_path / given, message)


@pytest.mark.parametrize(("text", "message"), [('{"a": 1,}', "line 1 column"), ("[]", "object")])
def test_bad_json_names_its_file(tmp_path, text, message):
    (tmp_path / "config.json").write_text(text)
    assert_refused(tmp_path, rf"config\.json .*{message}")


@pytest.fixture
def hub(monkeypatch, sharded, tmp_path):
    """Serves `sharded` as owner/tiny, and returns the folder that downloads go to."""
    cache = tmp_path / "cache"
    cache.mkdir()

    def download(name, *, allow_patterns, **_):
        if name != "owner/tiny":
            raise LocalEntryNotFoundError("not found")
        for file in sharded.iterdir():
            if any(fnmatch(file.name, pattern) for pattern in allow_patterns):
                shutil.copy(file, cache)
        return str(cache)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    return cache


def test_a_hub_name_fetches_only_what_is_needed(hub, sharded, llama):
    needed = {file.name for file in sharded.iterdir()}
    for other in ("pytorch_model.bin", "consolidated.safetensors"):
        (sharded / other).touch()
    assert_same_model("owner/tiny", llama)
    assert {file.name for file in hub.iterdir()} == needed
    assert_refused("owner/typo", "owner/typo is no folder, and could not be fetched")


def test_a_config_is_refused_before_weights_are_fetched(hub, sharded):
    (sharded / "config.json").write_text('{"model_type": "mamba"}')
    assert_refused("owner/tiny", '"mamba" is not supported')
    assert not list(hub.glob("*.safetensors"))


def test_a_download_that_breaks_off_is_a_failed_run_with_one_message(command, monkeypatch):
    def download(*_, **__):
        raise Exception("peer closed connection\nwithout a complete body")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    done = command("generate", "owner/tiny", "--prompt", "a")
    assert (done.status, done.err.count("\n")) == (1, 1)
    assert "the download of owner/tiny failed (peer closed connection)" in done.err
