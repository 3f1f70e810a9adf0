"""Models of real shapes with random INT4 weights, for benchmarks that cannot download the real."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from tilewright.llm import description as d
from tilewright.llm.checkpoint import HEAD
from tilewright.llm.config import Config
from tilewright.llm.families import describe_config
from tilewright.llm.quantize import compressed
from tilewright.llm.quantize.shards import Entry, Shards
from tilewright.llm.tensors import TYPES, Array
from tilewright.llm.weights import MIDDLE, pack

_FLOAT = "BF16"
# Tensors are cut from pools of this many values at random places: far faster than drawing each.
_POOL = 2**20
_REACH = 7  # codes are within this of the middle, so that weights have a mean of zero
_STEP_DEVIATION = (_REACH * (_REACH + 1) / 3) ** 0.5


def write_random_int4(
    config: dict[str, Any], folder: str | os.PathLike[str], group_size: int
) -> None:
    """A symmetric compressed-tensors model, in which each linear keeps its input's magnitude."""
    model, folder = describe_config(Config(config)), Path(folder)
    prefix = "model.language_model." if "text_config" in config else "model."
    linears = d.parts(model, d.Linear)
    for experts in d.parts(model, d.Experts):
        linears += [x for e in range(experts.count) for x in experts.linears(e)]
    packed = {prefix + x.name: x for x in linears if not x.stays_float}
    floats = {x.name if x.name == HEAD else prefix + x.name: x for x in linears if x.stays_float}
    if misfit := next((x for x in packed.values() if x.inputs % group_size), None):
        raise ValueError(f"group_size must divide {misfit.inputs}, got {group_size}")
    shapes = {prefix + x.name: x.shape for x in d.parts(model, d.Tensor)}
    shapes |= {f"{name}.weight": (x.outputs, x.inputs) for name, x in floats.items()}
    shapes |= {f"{prefix}{x.name}.bias": (x.outputs,) for x in linears if x.has_bias}
    plain = [Entry.of(name, _FLOAT, *shape) for name, shape in shapes.items()]
    int4 = [compressed.entries(name, x, _FLOAT, group_size) for name, x in packed.items()]

    folder.mkdir(parents=True, exist_ok=True)
    shards = Shards(folder, [*plain, *(entry for entries in int4 for entry in entries)])
    random = np.random.default_rng(0)

    def fill(entry: Entry, pool: Array) -> None:
        missing = entry.nbytes // pool.itemsize
        while missing:
            part = pool[random.integers(len(pool)) :][:missing]
            shards.append(entry.name, part)
            missing -= len(part)

    normal = random.standard_normal(_POOL, np.float32)
    constants = {prefix + name: value for name, value in _constants(model).items()}
    for entry in plain:
        if entry.name in constants:
            shards.append(entry.name, np.full(entry.shape, constants[entry.name], TYPES[_FLOAT]))
        else:
            fill(entry, (normal[: entry.nbytes] * entry.shape[-1] ** -0.5).astype(TYPES[_FLOAT]))
    words = pack(MIDDLE + random.integers(-_REACH, _REACH + 1, (1, 8 * _POOL), np.int8))[0]
    spread = random.uniform(0.75, 1.25, _POOL).astype(np.float32) / _STEP_DEVIATION
    for linear, (codes, scales, shape) in zip(packed.values(), int4, strict=True):
        fill(codes, words)
        fill(scales, (spread[: scales.nbytes] * linear.inputs**-0.5).astype(TYPES[_FLOAT]))
        shards.append(shape.name, np.array([linear.outputs, linear.inputs], np.int64))
    shards.check_complete()
    compressed.write_config(folder, config, group_size, [*dict.fromkeys([HEAD, *floats])])


def _constants(model: d.Description) -> dict[str, float]:
    """The tensors that are factors, by name."""
    values = {x.weight.name: 1 - x.offset for x in d.parts(model, d.Norm) if x.weight}
    values |= {x.scale.name: 1 for x in d.parts(model, d.Residual) if x.scale}
    values |= {x.expert_scales.name: 1 for x in d.parts(model, d.Experts) if x.expert_scales}
    for x in d.parts(model, d.Attention):
        if x.k_norm and x.k_norm.weight:  # Gemma's scores have no other 1 / sqrt(d)
            values[x.k_norm.weight.name] = x.cache.head_dim**-0.5 / x.scale - x.k_norm.offset
    return values
