"""A linear's weights in the form of src/ops/int4_linear/linear.h, whatever file they came from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tilewright.llm.tensors import Array

CODES_PER_WORD = 8
MIDDLE = 8  # the zero point of a symmetric grid
_SHIFTS = np.arange(0, 32, 4, dtype=np.uint32)


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def unpack(words: Array, count: int) -> Array:
    """The first `count` nibbles of each row of 32-bit words, lowest first, as int8."""
    nibbles = (words.view(np.uint32)[..., None] >> _SHIFTS).astype(np.int8) & 15
    return nibbles.reshape(*words.shape[:-1], -1)[..., :count]


def pack(nibbles: Array) -> Array:
    """The inverse of `unpack`, for a matrix."""
    padded = np.pad(nibbles, ((0, 0), (0, -nibbles.shape[1] % CODES_PER_WORD)))
    shifted = padded.reshape(len(padded), -1, CODES_PER_WORD).astype(np.uint32) << _SHIFTS
    words: Array = shifted.sum(axis=-1, dtype=np.uint32)
    return words.view(np.int32)


@dataclass(frozen=True)
class Weights:
    """For INT4, W[n, k] = scales[n, g] (code - zeros[n, g]), where g is k's group."""

    matrix: Array  # [N, K] of floats or int8, or [N, ceil(K / 8)] of int32
    inputs: int
    scales: Array | None = None
    group_size: int = 0  # 0 unless INT4
    zeros: Array | None = None  # MIDDLE if absent
    groups: Array | None = None  # k / group_size if absent
    bias: Array | None = None

    def by_row(self) -> dict[str, Array]:
        """The arrays whose first axis is N."""
        arrays = {name: getattr(self, name) for name in ("matrix", "scales", "zeros", "bias")}
        return {name: array for name, array in arrays.items() if array is not None}

    def _with_each(self, make: Callable[[str], Array]) -> "Weights":
        changes: dict[str, Any] = {name: make(name) for name in self.by_row()}
        return replace(self, **changes)

    def rows(self, runs: int, start: int, stop: int) -> "Weights":
        """Rows [start, stop) of each of `runs` equal runs."""
        chosen = np.arange(len(self.matrix)).reshape(runs, -1)[:, start:stop].ravel()
        return self._with_each(lambda name: self.by_row()[name][chosen])

    def joins(self, other: "Weights") -> bool:
        """Whether the two can be stacked into one linear."""
        mine, theirs = ({name: x.dtype for name, x in w.by_row().items()} for w in (self, other))
        if mine != theirs or self.group_size != other.group_size:
            return False
        if self.groups is None or other.groups is None:
            return self.groups is other.groups
        return np.array_equal(self.groups, other.groups)

    def decode(self) -> Array:
        """[N, K] of float32, from floats or INT4. It is exact for 16-bit scales."""
        if self.scales is None:
            return self.matrix.astype(np.float32)
        groups = np.arange(self.inputs) // self.group_size if self.groups is None else self.groups
        zeros = MIDDLE if self.zeros is None else self.zeros[:, groups]
        steps = unpack(self.matrix, self.inputs) - zeros
        return np.ascontiguousarray(self.scales.astype(np.float32)[:, groups] * steps)


def stack(parts: Sequence[Weights]) -> Weights:
    """One linear with the outputs of all, which must join."""
    if len(parts) == 1:
        return parts[0]
    return parts[0]._with_each(lambda name: np.concatenate([x.by_row()[name] for x in parts]))
