"""The HPC101 lab's matrices, and a sample of their product in exact integer arithmetic."""

from typing import Any

import numpy as np

_SEED_A, _SEED_B = 0x1234, 0x5678  # each plus 7 m
_FRACTION_BITS = 52  # the generator's values are multiples of 2^-52
_SAMPLE = 24  # rows and columns: 576 entries settle an L2 error to a few per cent


def _step(states: Any) -> Any:
    states = states ^ states << np.uint64(13)
    states ^= states >> np.uint64(7)
    return states ^ states << np.uint64(17)


def uniform(seed: int, lines: int, length: int) -> Any:
    """[lines, length] values in [-1, 1), in the order that one xorshift64 stream gives them.

    A step is linear over GF(2). So the images of the 64 single bits after `length` steps give each
    line's first state from the one before, and all lines can then advance together.
    """
    bits = images = np.uint64(1) << np.arange(64, dtype=np.uint64)
    for _ in range(length):
        images = _step(images)
    states = np.full(lines, seed, np.uint64)
    for line in range(1, lines):
        states[line] = np.bitwise_xor.reduce(images[states[line - 1] & bits != 0])
    values = np.empty((length, lines))
    for row in values:
        states = _step(states)
        row[:] = np.ldexp(states >> np.uint64(11), -_FRACTION_BITS) - 1
    return np.ascontiguousarray(values.T)


class Workload:
    """The lab's column-major product, transposed: `a` and `b` are row-major views of B and A."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.a = uniform(_SEED_B + 7 * size, size, size)
        self.b = uniform(_SEED_A + 7 * size, size, size)
        random = np.random.default_rng(0)
        rows, columns = (random.permutation(size)[:_SAMPLE] for _ in range(2))
        self._sample = np.ix_(rows, columns)
        a, b = (
            np.ldexp(x, _FRACTION_BITS).astype(np.int64).astype(object)
            for x in (self.a[rows], self.b[:, columns])
        )
        exact = a @ b
        high = exact.astype(np.float64)
        low = (exact - np.frompyfunc(int, 1, 1)(high)).astype(np.float64)
        self._high, self._low = (np.ldexp(x, -2 * _FRACTION_BITS) for x in (high, low))

    def errors(self, c: Any) -> tuple[float, float]:
        """The relative L2 error and the largest absolute one, on the sample."""
        difference = np.asarray(c)[self._sample] - self._high - self._low
        l2 = np.linalg.norm(difference) / np.linalg.norm(self._high)
        return float(l2), float(np.abs(difference).max())
