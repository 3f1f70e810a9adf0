"""Writes safetensors files a tensor at a time. The library needs a whole file's tensors at once."""

import errno
import json
import math
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tilewright.llm.checkpoint import INDEX, WEIGHTS
from tilewright.llm.tensors import LENGTH_BYTES, TYPES, Array, Stored

SHARD_BYTES = 5 * 10**9  # customary, and well within the hub's limit on a file
_ALIGNMENT = 64  # a cache line
_COPY_BYTES = 2**24  # at a time: small beside a layer, and large beside a system call


@dataclass(frozen=True)
class Entry:
    name: str
    dtype: str
    shape: tuple[int, ...]
    nbytes: int

    @classmethod
    def of(cls, name: str, dtype: str, *shape: int) -> "Entry":
        return cls(name, dtype, shape, math.prod(shape) * TYPES[dtype].itemsize)


class Shards:
    """The headers and the index are written at once. Tensors then follow in any order."""

    def __init__(self, folder: Path, entries: Iterable[Entry | Stored]) -> None:
        shards: list[list[Entry | Stored]] = [[]]
        total = room = 0
        for entry in entries:
            if shards[-1] and room + entry.nbytes > SHARD_BYTES:
                shards.append([])
                room = 0
            shards[-1].append(entry)
            total, room = total + entry.nbytes, room + entry.nbytes
        if total > (free := shutil.disk_usage(folder).free):
            sizes = f"{total / 2**30:.2f} GiB, and its disk has {free / 2**30:.2f} free"
            raise OSError(errno.ENOSPC, f"the model needs {sizes}")
        self._places: dict[str, Stored] = {}
        for number, shard in enumerate(shards, 1):
            name = f"model-{number:05}-of-{len(shards):05}.safetensors"
            self._start(folder / (name if len(shards) > 1 else WEIGHTS), shard)
        self._missing = {name: place.nbytes for name, place in self._places.items()}
        if len(shards) > 1:
            files = {name: place.path.name for name, place in self._places.items()}
            index = {"metadata": {"total_size": total}, "weight_map": files}
            (folder / INDEX).write_text(json.dumps(index, indent=2, sort_keys=True) + "\n")

    def append(self, name: str, data: Array) -> None:
        """The next part of a tensor, or all of it."""
        place, missing = self._places[name], self._missing[name]
        assert data.nbytes <= missing, f"too much data for {name}"
        with place.path.open("r+b") as file:
            file.seek(place.offset + place.nbytes - missing)
            file.write(data.ravel().view(np.uint8).data)
        self._missing[name] -= data.nbytes

    def copy(self, stored: Stored) -> None:
        for start in range(0, stored.nbytes, _COPY_BYTES):
            size = min(_COPY_BYTES, stored.nbytes - start)
            data = np.fromfile(stored.path, np.uint8, size, offset=stored.offset + start)
            self.append(stored.name, data)

    def check_complete(self) -> None:
        for name, missing in self._missing.items():
            if missing:
                raise RuntimeError(f"{missing} bytes of {name} were never written")

    def _start(self, path: Path, entries: list[Entry | Stored]) -> None:
        # The format allows no gaps, so the order is what keeps tensors aligned.
        entries = sorted(entries, key=lambda entry: -math.gcd(entry.nbytes, _ALIGNMENT))
        header, begins, end = {}, [], 0
        for entry in entries:
            begins.append(end)
            end += entry.nbytes
            offsets = [begins[-1], end]
            header[entry.name] = {
                "dtype": entry.dtype,
                "shape": entry.shape,
                "data_offsets": offsets,
            }
        text = json.dumps({"__metadata__": {"format": "pt"}, **header}).encode()
        text += b" " * (-(LENGTH_BYTES + len(text)) % _ALIGNMENT)
        path.write_bytes(len(text).to_bytes(LENGTH_BYTES, "little") + text)
        for entry, begin in zip(entries, begins, strict=True):
            offset = LENGTH_BYTES + len(text) + begin
            self._places[entry.name] = Stored(
                entry.name, entry.dtype, entry.shape, path, offset, entry.nbytes
            )
