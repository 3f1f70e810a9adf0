"""A generated log in which every user walks round one ring of items, and a model trained on it."""

from functools import partial

import numpy as np
import pytest

from tilewright.recommender.job import Job
from tilewright.recommender.log import read_log

_ITEMS = 120


@pytest.fixture(scope="session")
def ring_log(tmp_path_factory):
    """After item `iN` comes `iN+1`, an hour later. All items are about equally popular."""
    random = np.random.default_rng(0)
    rows = [
        f"u{user},i{(first + step) % _ITEMS},{1_700_000_000 + 3600 * step}\n"
        for user, first in enumerate(random.integers(_ITEMS, size=300))
        for step in range(random.integers(4, 10))
    ]
    path = tmp_path_factory.mktemp("ring") / "ring.csv"
    path.write_text("user,item,time\n" + "".join(random.permutation(rows)))
    return path


@pytest.fixture(scope="session")
def ring_model(ring_log):
    """The folder of a finished run. Tests that would change it work on a copy."""
    folder = ring_log.parent / "model"
    Job(read_log(ring_log), folder, epochs=25).run()
    return folder


@pytest.fixture
def hstu(command):
    return partial(command, "hstu")
