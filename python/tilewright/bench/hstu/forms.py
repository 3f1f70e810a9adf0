"""What the operator's other forms cost, each beside our own plain call."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

import tilewright as tw
from tilewright.bench.data import TOLERANCE, given, normal
from tilewright.bench.hstu.case import Case
from tilewright.bench.hstu.workloads import WORKLOADS, Workload
from tilewright.bench.race import Race

_PAGE_SIZE = 32  # the smaller of FBGEMM's two
_BUCKETS = 128
_RANKING = Workload(4, 128, 2304, (2304,) * 2, (2048,) * 2)


class _Paged(Case):
    """The histories lie in shuffled pages, and k and v hold only the new tokens."""

    def options(self, dtype: str) -> dict[str, Any]:
        cached = np.subtract(self.workload.lengths, self.workload.targets)
        offsets = np.cumsum([0, *-(-cached // _PAGE_SIZE)])
        ids = np.random.default_rng(0).permutation(offsets[-1])
        cache = np.zeros((len(ids), 2, _PAGE_SIZE, *self.qkv[1].shape[1:]), np.float32)
        for b, count in enumerate(cached):
            page, slot = np.divmod(np.arange(count), _PAGE_SIZE)
            for side, rows in enumerate(self.qkv[1:]):
                cache[ids[offsets[b] + page], side, slot] = rows[self.key_offsets[b] :][:count]
        last_lens = (cached - 1) % _PAGE_SIZE + 1
        paged = tw.PagedCache(given(cache, dtype), given(offsets), given(ids), given(last_lens))
        return super().options(dtype) | {"paged_cache": paged}

    def operands(self, dtype: str, *, grad: bool) -> list[Any]:
        ends = zip(self.key_offsets[1:], self.workload.queries, strict=True)
        new = np.concatenate([np.arange(end - count, end) for end, count in ends])
        return [given(x, dtype) for x in (self.qkv[0], self.qkv[1][new], self.qkv[2][new])]


class _Biased(Case):
    """Events are seconds to weeks apart."""

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        n = workload.max_seq_len
        gaps = np.exp(np.random.default_rng(4).uniform(0, 14, (len(workload.lengths), n)))
        self.times = 1_600_000_000 + gaps.astype(np.int64).cumsum(1)
        self.ts_w, self.pos_w = normal(5, _BUCKETS + 1), normal(6, 2 * n - 1)

    def options(self, dtype: str) -> dict[str, Any]:
        bias = tw.TimeBias(given(self.times), given(self.ts_w), given(self.pos_w))
        return super().options(dtype) | {"time_bias": bias}

    def bias(self, b: int) -> Any:
        n, j = self.workload.max_seq_len, np.arange(self.workload.lengths[b])
        i = j[:, None]
        gaps = np.abs(self.times[b, np.minimum(i + 1, n - 1)] - self.times[b, j])
        buckets = np.minimum(np.log(np.maximum(gaps, 1)) / 0.301, _BUCKETS).astype(int)
        return self.pos_w[n - 1 + j - i].astype(np.float64) + self.ts_w[buckets]


def races(quick: bool) -> Iterator[Race]:
    serving, long_tail = WORKLOADS["serve-delta"], WORKLOADS["long-tail"]
    for name, case, peer, plain, passes in (
        ("serve-delta paged", _Paged(serving), "unpaged", serving, (False,)),
        ("long-tail time bias", _Biased(long_tail), "no bias", long_tail, (False, True)),
        (
            "2048 targets",
            Case(_RANKING),
            "causal",
            replace(_RANKING, targets=(0, 0)),
            (False, True),
        ),
    ):
        for dtype in ("float32",) if quick else TOLERANCE:
            for backward in passes:
                rival = Case(plain).fused(dtype, backward=backward)
                yield case.race(name, dtype, backward, {peer: rival})
