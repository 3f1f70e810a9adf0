"""The format that we write: compressed-tensors' `pack-quantized`. llm/formats.py has its layout."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tilewright.llm.description import Linear
from tilewright.llm.quantize.shards import Entry, Shards
from tilewright.llm.weights import CODES_PER_WORD, Weights, ceil_div, pack


def entries(
    name: str, linear: Linear, scale_type: str, group_size: int, *, symmetric: bool = True
) -> list[Entry]:
    """What replaces the weight of the module `name`: codes, scales, shape, and maybe zeros."""
    n, k, groups = linear.outputs, linear.inputs, linear.inputs // group_size
    found = [
        Entry.of(f"{name}.weight_packed", "I32", n, ceil_div(k, CODES_PER_WORD)),
        Entry.of(f"{name}.weight_scale", scale_type, n, groups),
        Entry.of(f"{name}.weight_shape", "I64", 2),
    ]
    zeros = Entry.of(f"{name}.weight_zero_point", "I32", ceil_div(n, CODES_PER_WORD), groups)
    return found if symmetric else [*found, zeros]


def write_linear(shards: Shards, name: str, weights: Weights) -> None:
    assert weights.scales is not None
    shards.append(f"{name}.weight_packed", weights.matrix)
    shards.append(f"{name}.weight_scale", weights.scales)
    shards.append(f"{name}.weight_shape", np.array([len(weights.matrix), weights.inputs], np.int64))
    if weights.zeros is not None:
        shards.append(f"{name}.weight_zero_point", pack(weights.zeros.T).T)


def write_config(
    folder: Path,
    config: Mapping[str, Any],
    group_size: int,
    ignore: list[str],
    *,
    symmetric: bool = True,
) -> None:
    """`ignore` must match each linear that stays float, by name or as "re:" and a pattern."""
    weights = {
        "num_bits": 4,
        "type": "int",
        "symmetric": symmetric,
        "strategy": "group",
        "group_size": group_size,
    }
    group = {"targets": ["Linear"], "input_activations": None, "weights": weights}
    quantization = {
        "quant_method": "compressed-tensors",
        "format": "pack-quantized",
        "quantization_status": "compressed",
        "config_groups": {"group_0": group},
        "ignore": ignore,
    }
    text = json.dumps({**config, "quantization_config": quantization}, indent=2)
    (folder / "config.json").write_text(text + "\n")
