"""How a GPU's memory is shared out for Gemma 4 12B, whose files here are headers and holes."""

import os
from types import SimpleNamespace

import pytest

from tilewright.bench.llm.shapes import GEMMA_4_12B
from tilewright.bench.llm_models import write_random_int4
from tilewright.llm import memory, placement
from tilewright.llm.checkpoint import Checkpoint
from tilewright.llm.device import Device
from tilewright.llm.families import describe
from tilewright.llm.quantize import shards

GIB = 1 << 30
WEIGHTS = 7.109 * GIB  # 5.234 GiB of INT4 linears, and 1.875 GiB of head


@pytest.fixture(scope="module")
def checkpoint(gpus, tmp_path_factory):
    folder, write = tmp_path_factory.mktemp("12b"), shards.Shards.append

    def append(self, name, data):
        place = self._places[name]
        os.truncate(place.path, max(place.path.stat().st_size, place.offset + place.nbytes))
        if name.endswith(("weight_shape", "layer_scalar")):
            write(self, name, data)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shards.Shards, "append", append)
        patch.setattr(shards.Shards, "check_complete", lambda self: None)
        patch.setattr(shards.shutil, "disk_usage", lambda _: SimpleNamespace(free=8 * GIB))
        write_random_int4(GEMMA_4_12B, folder, group_size=128)
    return Checkpoint(folder)


@pytest.fixture
def place(checkpoint, monkeypatch):
    def run(limit, host=64 * GIB):
        monkeypatch.setattr(Device, "free_bytes", lambda self: 80 * GIB)
        monkeypatch.setattr(memory, "available_bytes", lambda: host)
        settings = {"batch_size": 10, "length": 2048, "limit": limit, "may_shorten": False}
        return placement.place(checkpoint, describe(checkpoint), "a16", Device(0), **settings)

    return run


def test_in_10_gib_no_layer_is_streamed(place):
    streamed, plan = place(10 * GIB, host=2 * GIB)
    assert (streamed, plan.max_length) == (0, 2048)
    assert 2 * GIB < plan.cache_bytes < 10 * GIB - WEIGHTS - placement.MARGIN


def test_each_gib_less_streams_a_gib_of_layers(place):
    layer = 5.234 * GIB / 48 + (4 << 20)  # each of its four matrices is rounded up to 2 MiB
    fewer, more = (place(limit * GIB).streamed_layers for limit in (6, 4))
    assert fewer * layer > WEIGHTS - 6 * GIB
    assert more - fewer == pytest.approx(2 * GIB / layer, abs=1)


def test_what_neither_side_can_hold_is_refused(place):
    with pytest.raises(ValueError, match=r"2\.00 GiB, cannot hold the model even if"):
        place(2 * GIB)
    with pytest.raises(ValueError, match=r"it is packed\), which has only 1\.00 GiB available"):
        place(4 * GIB, host=GIB)
