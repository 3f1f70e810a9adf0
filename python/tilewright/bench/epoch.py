"""One epoch of the recommender's base recipe, beside the same recipe in plain PyTorch.

The log is the file that TILEWRIGHT_BENCH_LOG names, or else a random one of MovieLens-100K's size.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tilewright.bench.hstu.workloads import WORKLOADS
from tilewright.bench.plain_recipe import epoch_runners
from tilewright.bench.race import Race, relative_error
from tilewright.recommender.log import read_log
from tilewright.recommender.sequences import Sequences


def races(quick: bool) -> Iterator[Race]:
    if path := os.environ.get("TILEWRIGHT_BENCH_LOG"):
        log = read_log(Path(path))
        name, sequences, items = Path(path).name, log.sequences.without_last(), len(log.items)
    else:
        name, items = "random log", 1682
        sequences = _random_sequences(128 if quick else 943, items)
    runners = epoch_runners(sequences, items)
    yield Race(
        name,
        "float32",
        ours=runners["fused"],
        # Both start from the same weights and draws, so their first epochs have the same loss.
        error=lambda: relative_error(runners["fused"](), runners["plain"]()),
        tolerance=1e-4,
        peers={"plain PyTorch": runners["plain"]},
    )


def _random_sequences(users: int, items: int) -> Sequences:
    random = np.random.default_rng(0)
    offsets = np.cumsum([0, *np.resize(WORKLOADS["ml-short"].lengths, users)])
    times = random.integers(3600, size=offsets[-1]).cumsum()
    return Sequences(offsets, random.integers(items, size=offsets[-1]), times)
