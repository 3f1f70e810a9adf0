"""Each INT4 format, written here nibble by nibble, against a float model of the same weights."""

import json
import re
from dataclasses import dataclass

import numpy as np
import pytest

from support import llm_folders, llm_runs
from support.core import LEVELS, run_python
from tilewright.llm.checkpoint import Checkpoint
from tilewright.llm.description import Linear
from tilewright.llm.families import describe
from tilewright.llm.sources import Sources

IDS = llm_runs.prompt(30)
_LINEAR = re.compile(r"(.*(?:_proj|_proj_\w+|lm_head|mlp\.gate))\.weight")


def words(nibbles, axis, order=range(8)):
    """Packs along `axis`: nibble n of word c is element 8 c + order[n]."""
    rows = np.moveaxis(nibbles, axis, 0).astype(np.uint32)
    rows = np.pad(rows, ((0, -len(rows) % 8), (0, 0)))
    packed = sum(rows[element::8] << np.uint32(4 * n) for n, element in enumerate(order))
    return np.moveaxis(packed, 0, axis).view(np.int32)


@dataclass(frozen=True)
class Scheme:
    method: str
    size: int = 16  # does not divide every K of the tiny models
    symmetric: bool = False
    version: int = 1
    act_order: bool = False

    def config(self):
        if self.method == "awq":
            return {"quant_method": "awq", "bits": 4, "group_size": self.size, "version": "GEMM"}
        if self.method == "gptq":
            config = {"quant_method": "gptq", "bits": 4, "group_size": self.size}
            config |= {"sym": self.symmetric, "desc_act": self.act_order}
            return config | ({"checkpoint_format": "gptq_v2"} if self.version == 2 else {})
        weights = {"num_bits": 4, "symmetric": self.symmetric, "strategy": "channel"}
        if self.size > 0:
            weights |= {"strategy": "group", "group_size": self.size}
        return {
            "quant_method": "compressed-tensors",
            "format": "pack-quantized",
            "config_groups": {"group_0": {"weights": weights}},
        }

    def draw(self, random, n, k):
        """A random linear's tensors by suffix, and its weights."""
        groups = np.arange(k, dtype=np.int32) // (self.size if self.size > 0 else k)
        shape = (n, groups[-1] + 1)
        if self.act_order:
            random.shuffle(groups)
        codes = random.integers(16, size=(n, k))
        zeros = np.full(shape, 8) if self.symmetric else random.integers(16, size=shape)
        scales = (random.uniform(0.1, 0.2, shape) * k**-0.5).astype(np.float16)
        weights = (scales[:, groups] * (codes - zeros[:, groups])).astype(np.float32)
        if self.method == "awq":
            order = (0, 2, 4, 6, 1, 3, 5, 7)
            packed = {"qweight": words(codes.T, 1, order), "qzeros": words(zeros.T, 1, order)}
            return packed | {"scales": scales.T}, weights
        if self.method == "gptq":
            qzeros = words(zeros.T, 1) - np.int32(0x11111111 * (self.version == 1))
            if self.symmetric:  # as in a file that is labelled with the wrong version
                qzeros = words(zeros.T, 1)
            packed = {"qweight": words(codes.T, 0), "qzeros": qzeros}
            return packed | {"scales": scales.T, "g_idx": groups}, weights
        packed = {"weight_packed": words(codes, 1), "weight_scale": scales}
        if not self.symmetric:
            packed["weight_zero_point"] = words(zeros, 0)
        return packed | ({"weight_g_idx": groups} if self.act_order else {}), weights


SCHEMES = {
    "awq": Scheme("awq"),
    "gptq-v1": Scheme("gptq"),
    "gptq-v2": Scheme("gptq", version=2),
    "gptq-mislabelled": Scheme("gptq", symmetric=True),
    "gptq-act-order": Scheme("gptq", act_order=True),
    "gptq-one-group": Scheme("gptq", size=-1),
    "ct": Scheme("ct", symmetric=True),
    "ct-asymmetric": Scheme("ct"),
    "ct-act-order": Scheme("ct", act_order=True),
    "ct-channel": Scheme("ct", size=-1),
}


def convert(source, folder, scheme, keep=None):
    """A folder in which all linears but those that match `keep` are INT4, and its float twin."""
    config, floats = llm_folders.read_config(source), llm_folders.read_tensors(source)
    random, packed = np.random.default_rng(0), dict(floats)
    for name in sorted(floats):
        if (match := _LINEAR.fullmatch(name)) and not (keep and re.search(keep, name)):
            tensors, floats[name] = scheme.draw(random, *packed.pop(name).shape)
            packed |= {f"{match[1]}.{suffix}": array for suffix, array in tensors.items()}
    quantized = config | {"quantization_config": scheme.config()}
    return (
        llm_folders.write(folder / "int4", quantized, packed),
        llm_folders.write(folder / "float", config, floats),
    )


def assert_same_model(int4, twin):
    got, expected = llm_runs.logits(int4, IDS), llm_runs.logits(twin, IDS)
    np.testing.assert_allclose(got, expected, rtol=0, atol=1e-3, equal_nan=False)


@pytest.mark.parametrize("shape", [(20, 44), (8, 600)])
@pytest.mark.parametrize("scheme", SCHEMES.values(), ids=SCHEMES)
def test_decoding_is_exact(scheme, shape, tmp_path):
    tensors, weights = scheme.draw(np.random.default_rng(0), *shape)
    tensors = {f"model.x.{suffix}": array for suffix, array in tensors.items()}
    llm_folders.write(tmp_path, {"quantization_config": scheme.config()}, tensors)
    source = Sources(Checkpoint(tmp_path)).linear(Linear("x", *shape))
    np.testing.assert_array_equal(source.read().decode(), weights, strict=True)


@pytest.mark.parametrize("level", LEVELS)
def test_an_int4_model_runs_on_each_level_alone(tiny, level, tmp_path):
    int4, twin = convert(tiny("gemma4_unified").folder, tmp_path, Scheme("ct", size=32))
    source = f"""
        import numpy as np, tilewright as tw
        from tilewright import _core

        logits = [tw.LLM("{int4}", precision=x).logits({IDS}) for x in ("fp32", "a16", "a8")]
        np.save("{tmp_path}/logits.npy", logits)
        print(_core.describe()["isa"])
    """
    assert run_python(source, TILEWRIGHT_ISA=level) == level
    (fp32, a16, a8), expected = np.load(tmp_path / "logits.npy"), llm_runs.logits(twin, IDS)
    np.testing.assert_allclose(fp32, expected, rtol=0, atol=1e-3, equal_nan=False)
    assert llm_runs.distance(a16, expected) <= llm_runs.limit("a16")
    assert llm_runs.distance(a8, expected) <= llm_runs.limit("a8")


@pytest.mark.parametrize("name", ["llama-biases", "qwen3_next", "deepseek_v3"])
@pytest.mark.parametrize("scheme", SCHEMES.values(), ids=SCHEMES)
def test_a_model_runs_as_its_decoded_twin(tiny, name, scheme, tmp_path):
    """Heads and routers are quantised too, and one projection is not."""
    keep = r"k_proj|\.experts\." if scheme.act_order else "k_proj"
    assert_same_model(*convert(tiny(name).folder, tmp_path, scheme, keep))


def test_old_gptq_folders_keep_their_settings_apart(llama, tmp_path):
    int4, twin = convert(llama, tmp_path, SCHEMES["gptq-act-order"])
    old = llm_folders.altered(int4, tmp_path / "old", drop=["quantization_config"])
    with pytest.raises(ValueError, match=r"q_proj is quantised, but config\.json has no"):
        describe(Checkpoint(old))
    settings = {"bits": 4, "group_size": 16, "desc_act": True, "sym": False}
    (old / "quantize_config.json").write_text(json.dumps(settings))
    assert_same_model(old, twin)


def _group(**changes):
    weights = {"num_bits": 4, "group_size": 16} | changes
    return {"config_groups": {"group_0": {"weights": weights}}}


@pytest.mark.parametrize(
    ("scheme", "changes", "message"),
    [
        ("awq", {"quant_method": "bitsandbytes"}, 'quant_method "bitsandbytes" is not supported'),
        ("awq", {"quant_method": "fp8"}, "one of: compressed-tensors, gptq, awq"),
        ("awq", {"version": "gemv"}, 'version "gemv" is not supported'),
        ("gptq-v1", {"bits": 8}, "bits 8 is not supported"),
        ("gptq-v1", {"checkpoint_format": "marlin"}, '"marlin" is not supported'),
        ("gptq-v1", {"group_size": 32}, r"scales must have shape \[2, 64\], got \[3, 64\]"),
        ("ct", {"format": "nvfp4-pack-quantized"}, '"nvfp4-pack-quantized" is not supported'),
        ("ct", {"transform_config": {"config_groups": {}}}, "rotated weights"),
        ("ct", _group(num_bits=8), "weights.num_bits 8 is not supported"),
        ("ct", _group(type="float"), 'type "float" is not supported'),
        ("ct", _group(strategy="block"), 'strategy "block" is not supported'),
        ("ct", _group(symmetric=False), r"lacks the tensor .*weight_zero_point"),
    ],
)
def test_other_schemes_are_refused(llama, tmp_path, scheme, changes, message):
    int4, _ = convert(llama, tmp_path, SCHEMES[scheme])
    changed = SCHEMES[scheme].config() | changes
    folder = llm_folders.altered(int4, tmp_path / "changed", quantization_config=changed)
    with pytest.raises(ValueError, match=message):
        describe(Checkpoint(folder))


def test_a_group_index_out_of_range_is_refused(llama, tmp_path):
    int4, _ = convert(llama, tmp_path, SCHEMES["gptq-act-order"])
    tensors = llm_folders.read_tensors(int4)
    tensors["model.layers.1.mlp.up_proj.g_idx"][5] = 3
    llm_folders.write(int4, llm_folders.read_config(int4), tensors)
    with pytest.raises(ValueError, match=r"up_proj\.g_idx must hold groups in \[0, 2\]"):
        describe(Checkpoint(int4))


@pytest.mark.parametrize(
    ("scheme", "keep", "message"),
    [("gptq-act-order", None, "act-order"), ("awq", r"experts\.2\.", "not all quantised alike")],
)
def test_experts_that_cannot_be_packed_are_refused(tiny, tmp_path, scheme, keep, message):
    int4, _ = convert(tiny("qwen3_moe").folder, tmp_path, SCHEMES[scheme], keep)
    with pytest.raises(
        ValueError, match=rf"layers\.1\.mlp\.experts.*{message}.*tilewright quantize"
    ):
        describe(Checkpoint(int4))
