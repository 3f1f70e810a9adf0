"""Results made by transformers, GPTQModel and compressed-tensors. See support/vectors.py."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file

from support import llm_folders, llm_runs, vectors
from tilewright.llm import description
from tilewright.llm.checkpoint import Checkpoint
from tilewright.llm.config import Config
from tilewright.llm.families import describe_config
from tilewright.llm.sources import Sources

FOLDER = vectors.FOLDER / "llm"
pytestmark = pytest.mark.skipif(
    not FOLDER.is_dir(), reason=f"no vectors in {FOLDER}; set TILEWRIGHT_VECTORS"
)
gemmas = pytest.mark.parametrize("name", ["gemma4_tiny", "gemma4_tiny_w4"])


@gemmas
@pytest.mark.parametrize("chunk_tokens", [1, 5, 256])
def test_gemma_in_fp32(name, chunk_tokens):
    expected = load_file(FOLDER / name / "expected.safetensors")
    (logits,), (tokens,) = llm_runs.run(
        llm_runs.load(FOLDER / name),
        [expected["input_ids"].tolist()],
        new_tokens=len(expected["greedy_ids"]),
        chunk_tokens=chunk_tokens,
    )
    np.testing.assert_allclose(logits, expected["logits"], rtol=0, atol=1e-3)
    assert tokens == expected["greedy_ids"].tolist()


@gemmas
@pytest.mark.parametrize("precision", ["a16", "a8"])
def test_gemma_with_narrow_activations(name, precision):
    expected = load_file(FOLDER / name / "expected.safetensors")
    logits = llm_runs.logits(FOLDER / name, expected["input_ids"].tolist(), precision)
    assert llm_runs.distance(logits, expected["logits"]) <= llm_runs.limit(precision)


def test_the_12b_has_its_published_size():
    config = json.loads((FOLDER / "gemma4_12b" / "config.json").read_text())
    model = describe_config(Config(config))
    linears = [x.outputs * x.inputs for x in description.parts(model.layers, description.Linear)]
    others = [np.prod(x.shape) for x in description.parts(model, description.Tensor)]
    assert (len(linears), sum(linears)) == (328, 10_899_947_520)
    assert sum(linears) + sum(others) == 11_907_350_272 + 48  # layer scalars are no parameters


_GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 64}
_WEIGHTS = {"num_bits": 4, "group_size": 64, "symmetric": False}
FORMATS = {
    "awq": {"quant_method": "awq", "bits": 4, "group_size": 64},
    "ct_asym": {
        "quant_method": "compressed-tensors",
        "format": "pack-quantized",
        "config_groups": {"all": {"weights": _WEIGHTS}},
    },
    "gptq_v1_sym": _GPTQ | {"sym": True},
    "gptq_v1_asym_gidx": _GPTQ | {"sym": False, "desc_act": True},
    "gptq_v1_asym_zero0": _GPTQ | {"sym": False},
    "gptq_v2_asym": _GPTQ | {"sym": False, "checkpoint_format": "gptq_v2"},
}


@pytest.mark.parametrize("name", FORMATS)
def test_int4_formats_decode_exactly(name, tmp_path):
    tensors = {f"model.{k}": v for k, v in load_file(FOLDER / "int4_formats.safetensors").items()}
    expected = tensors[f"model.{name}.expected"]
    llm_folders.write(tmp_path, {"quantization_config": FORMATS[name]}, tensors)
    source = Sources(Checkpoint(tmp_path)).linear(description.Linear(name, *expected.shape))
    np.testing.assert_array_equal(source.read().decode(), expected, strict=True)
