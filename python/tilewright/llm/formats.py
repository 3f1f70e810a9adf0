"""The INT4 file formats. In all, a 32-bit word holds 8 codes, nibble j in bits 4j to 4j + 3.

                    codes                   scales     zero points
compressed-tensors  [N, K/8]                [N, ng]    [N/8, ng]
GPTQ                [K/8, N]                [ng, N]    [ng, N/8]; version 1 stores z - 1
AWQ                 [K, N/8], shuffled      [ng, N]    [ng, N/8], shuffled
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np

from tilewright.llm.checkpoint import Checkpoint
from tilewright.llm.config import Config, read_json
from tilewright.llm.description import Linear
from tilewright.llm.tensors import Array, Stored
from tilewright.llm.weights import CODES_PER_WORD, Weights, ceil_div, unpack

# By role: "matrix", "scales", and if needed "zeros" and "groups". Then the group size.
Found: TypeAlias = tuple[dict[str, Stored], int]

_AWQ_NIBBLES = [0, 4, 1, 5, 2, 6, 3, 7]  # output 8 c + j is in nibble _AWQ_NIBBLES[j] of word c
_WORDS = ("I32",)
_INDICES = ("I32", "I64")
_WHOLE_ROW = -1
# Rows of words transposed at a time. They fill whole cache lines, and their sources stay in L2.
_STRIP = 32


class Format(ABC):
    codes: str  # the suffix of the tensor that marks a quantised linear

    @abstractmethod
    def find(self, checkpoint: Checkpoint, linear: Linear) -> Found:
        """Checks the linear's tensors."""

    @abstractmethod
    def convert(self, arrays: Mapping[str, Array], inputs: int, group_size: int) -> Weights:
        """Takes the arrays by role, and leaves "groups" to the caller."""


class CompressedTensors(Format):
    codes = "weight_packed"

    def __init__(self, config: Config) -> None:
        config.choice("format", ["pack-quantized"])
        if config.get("transform_config"):
            raise config.refuse("transform_config", "empty: rotated weights are not supported")
        config.section("sparsity_config").choice("format", ["dense"], "dense")
        groups = config.section("config_groups")
        if not groups.values:
            raise config.refuse("config_groups", "an object with at least one group")
        self._sizes, self._symmetries = [], set()
        for group in map(groups.section, groups.values):
            if group.get("input_activations"):
                raise group.refuse("input_activations", "null: use a W4A16 release of the model")
            weights = group.section("weights")
            weights.choice("num_bits", [4])
            weights.choice("type", ["int"], "int")
            strategy = weights.choice("strategy", ["group", "channel"], "group")
            self._sizes.append(weights.count("group_size") if strategy == "group" else _WHOLE_ROW)
            self._symmetries.add(weights.flag("symmetric", True))

    def find(self, checkpoint: Checkpoint, linear: Linear) -> Found:
        name, n, k = f"{linear.name}.weight", linear.outputs, linear.inputs
        found = {"matrix": checkpoint.find(f"{name}_packed", (n, _words(k)), _WORDS)}
        # Which of several config groups a linear belongs to shows in its tensors.
        sizes = [_group_size(size, k) for size in self._sizes]
        scales = checkpoint.tensors.get(checkpoint.full_name(f"{name}_scale"))
        size = next((x for x in sizes if scales and scales.shape == (n, ceil_div(k, x))), sizes[0])
        groups = ceil_div(k, size)
        found["scales"] = checkpoint.find(f"{name}_scale", (n, groups))
        has_zeros = checkpoint.has(f"{name}_zero_point") or True not in self._symmetries
        if has_zeros and False in self._symmetries:
            found["zeros"] = checkpoint.find(f"{name}_zero_point", (_words(n), groups), _WORDS)
        if checkpoint.has(f"{name}_g_idx"):
            found["groups"] = checkpoint.find(f"{name}_g_idx", (k,), _INDICES)
        return found, size

    def convert(self, arrays: Mapping[str, Array], inputs: int, group_size: int) -> Weights:
        matrix, zeros = arrays["matrix"], arrays.get("zeros")
        if zeros is not None:
            zeros = _transposed(unpack(zeros.T, len(matrix)))
        return Weights(matrix, inputs, arrays["scales"], group_size, zeros)


class Gptq(Format):
    codes = "qweight"

    def __init__(self, config: Config) -> None:
        config.choice("bits", [4])
        key = "checkpoint_format" if config.get("checkpoint_format") else "format"
        self._is_v1 = config.choice(key, ["gptq", "gptq_v2"], "gptq") == "gptq"
        self._size = _read_group_size(config)
        # Symmetric files with the wrong version are about, so their zeros are not trusted.
        self._has_zeros = not config.flag("sym")
        self._needs_groups = config.flag("desc_act") and not config.flag("static_groups")

    def find(self, checkpoint: Checkpoint, linear: Linear) -> Found:
        shape = (_words(linear.inputs), linear.outputs)
        found, size = _find_by_column(checkpoint, linear, shape, self._size, self._has_zeros)
        if checkpoint.has(f"{linear.name}.g_idx") or (self._needs_groups and size < linear.inputs):
            found["groups"] = checkpoint.find(f"{linear.name}.g_idx", (linear.inputs,), _INDICES)
        return found, size

    def convert(self, arrays: Mapping[str, Array], inputs: int, group_size: int) -> Weights:
        matrix, zeros = _transposed(arrays["matrix"]), arrays.get("zeros")
        if zeros is not None:
            # The writer subtracted from the whole word, so a zero point of 0 has borrowed.
            words = zeros.view(np.uint32) + np.uint32(0x11111111 if self._is_v1 else 0)
            zeros = _transposed(unpack(words, len(matrix)))
        return Weights(matrix, inputs, _transposed(arrays["scales"]), group_size, zeros)


class Awq(Format):
    codes = "qweight"

    def __init__(self, config: Config) -> None:
        config.choice("bits", [4], 4)
        config.choice("version" if config.get("version") else "format", ["gemm"], "gemm")
        self._size = _read_group_size(config)
        self._needs_zeros = config.flag("zero_point", True)

    def find(self, checkpoint: Checkpoint, linear: Linear) -> Found:
        shape = (linear.inputs, _words(linear.outputs))
        has_zeros = self._needs_zeros or checkpoint.has(f"{linear.name}.qzeros")
        return _find_by_column(checkpoint, linear, shape, self._size, has_zeros)

    def convert(self, arrays: Mapping[str, Array], inputs: int, group_size: int) -> Weights:
        scales, zeros = _transposed(arrays["scales"]), arrays.get("zeros")
        outputs = len(scales)
        if zeros is not None:
            nibbles = unpack(zeros[..., None], CODES_PER_WORD)[..., _AWQ_NIBBLES]
            zeros = _transposed(nibbles.reshape(len(zeros), -1)[:, :outputs])
        return Weights(_repacked(arrays["matrix"])[:outputs], inputs, scales, group_size, zeros)


_FORMATS: dict[str, Callable[[Config], Format]] = {
    "compressed-tensors": CompressedTensors,
    "gptq": Gptq,
    "awq": Awq,
}


def format_of(checkpoint: Checkpoint) -> Format | None:
    """None for a float checkpoint. It looks at no weights."""
    config = checkpoint.settings.section("quantization_config")
    old_file = checkpoint.folder / "quantize_config.json"
    if old_file.is_file():
        old = Config({"quant_method": "gptq"} | read_json(old_file), f"{old_file}: ")
        config = config.with_defaults(old.values) if config.values else old
    if not config.values:
        return None
    return _FORMATS[config.choice("quant_method", _FORMATS)](config)


def _words(codes: int) -> int:
    return ceil_div(codes, CODES_PER_WORD)


def _read_group_size(config: Config) -> int:
    return _WHOLE_ROW if config.get("group_size") == _WHOLE_ROW else config.count("group_size", 128)


def _group_size(given: int, inputs: int) -> int:
    return inputs if given == _WHOLE_ROW else min(given, inputs)


def _find_by_column(
    checkpoint: Checkpoint, linear: Linear, shape: tuple[int, int], size: int, has_zeros: bool
) -> Found:
    """What GPTQ and AWQ have in common. `shape` is that of the codes."""
    size = _group_size(size, linear.inputs)
    name, n, groups = linear.name, linear.outputs, ceil_div(linear.inputs, size)
    found = {
        "matrix": checkpoint.find(f"{name}.qweight", shape, _WORDS),
        "scales": checkpoint.find(f"{name}.scales", (groups, n)),
    }
    if has_zeros:
        found["zeros"] = checkpoint.find(f"{name}.qzeros", (groups, _words(n)), _WORDS)
    return found, size


def _transposed(matrix: Array) -> Array:
    result = np.empty(matrix.shape[::-1], matrix.dtype)
    for row in range(0, len(matrix), _STRIP):
        result[:, row : row + _STRIP] = matrix[row : row + _STRIP].T
    return result


def _repacked(words: Array) -> Array:
    """AWQ's [K, N/8] as [N, K/8]: each 8 x 8 block of nibbles is transposed by three exchanges."""
    inputs, columns = words.shape
    result = np.empty((columns, CODES_PER_WORD, _words(inputs)), np.uint32)
    for first in range(0, _words(inputs), _STRIP):
        strip = words[first * CODES_PER_WORD : (first + _STRIP) * CODES_PER_WORD].view(np.uint32)
        strip = np.pad(strip, ((0, -len(strip) % CODES_PER_WORD), (0, 0)))
        for distance, mask in ((4, 0x0000FFFF), (2, 0x00FF00FF), (1, 0x0F0F0F0F)):
            upper, lower = strip.reshape(-1, 2, distance * columns).swapaxes(0, 1)
            difference = ((upper >> 4 * distance) ^ lower) & mask
            lower ^= difference
            upper ^= difference << 4 * distance
        blocks = strip.reshape(-1, CODES_PER_WORD, columns)
        for output, nibble in enumerate(_AWQ_NIBBLES):
            result[:, output, first : first + _STRIP] = blocks[:, nibble].T
    return result.reshape(columns * CODES_PER_WORD, -1).view(np.int32)
