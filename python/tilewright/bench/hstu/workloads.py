"""Batches that stand for HSTU's uses. All are causal, with V = D and alpha = 1 / sqrt(D)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Workload:
    heads: int
    dim: int
    max_seq_len: int
    lengths: tuple[int, ...]
    targets: tuple[int, ...]
    new_tokens: int | None = None
    """When serving, only each sequence's last tokens are queries."""

    @property
    def queries(self) -> tuple[int, ...]:
        return tuple(self.new_tokens or length for length in self.lengths)

    @property
    def alpha(self) -> float:
        return 1 / math.sqrt(self.dim)

    def mask(self, b: int) -> Any:
        """[queries, keys]: a query sees itself, and what came before it apart from targets."""
        length = self.lengths[b]
        i, j = np.arange(length - self.queries[b], length)[:, None], np.arange(length)
        return (j == i) | ((j < i) & (j < length - self.targets[b]))

    def pairs(self) -> int:
        return sum(int(self.mask(b).sum()) for b in range(len(self.lengths)))

    def flops(self, *, backward: bool) -> float:
        """Two products over the visible pairs, and five more with the backward pass."""
        return 2.0 * self.heads * self.pairs() * self.dim * (7 if backward else 2)


def _targets(batch: int) -> tuple[int, ...]:
    return tuple(1 + 7 * b % 20 for b in range(batch))


_MOVIELENS = tuple(min(200, int(20 * math.exp(3.2 * (37 * b % 128) / 127))) for b in range(128))

WORKLOADS = {
    "ml-short": Workload(1, 50, 211, _MOVIELENS, (0,) * 128),
    "long-tail": Workload(
        4, 64, 2048, tuple(2048 // (1 + 7 * b % 16) for b in range(16)), _targets(16)
    ),
    "near-full": Workload(4, 128, 1024, tuple(921 + 37 * b % 103 for b in range(8)), _targets(8)),
    "one-long": Workload(1, 128, 4096, (64, 4096, 64, 64), (20,) * 4),
    "serve-delta": Workload(
        4, 128, 2304, tuple(256 + 2048 // (1 + 3 * b % 8) for b in range(8)), (256,) * 8, 256
    ),
}
