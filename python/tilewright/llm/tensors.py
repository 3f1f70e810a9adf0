"""Tensors in safetensors files. Each is mapped alone, so its pages go when its array does.

The library checks a file. It cannot serve the data: it copies, which would double a 2 GiB table,
and whatever it has read stays resident until the file is closed.
"""

import json
import math
import mmap
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from safetensors import SafetensorError, safe_open

Array: TypeAlias = np.ndarray[Any, Any]

TYPES: dict[str, np.dtype[Any]] = {
    "BF16": np.dtype(ml_dtypes.bfloat16),
    "F16": np.dtype(np.float16),
    "F32": np.dtype(np.float32),
    "I32": np.dtype(np.int32),
    "I64": np.dtype(np.int64),
}
FLOATS = ("BF16", "F16", "F32")
LENGTH_BYTES = 8  # of the number that opens a file: the size of its header


@dataclass(frozen=True)
class Stored:
    """Where a tensor's bytes are. `dtype` is as the file spells it, and may be outside TYPES."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    path: Path
    offset: int
    nbytes: int

    @property
    def is_aligned(self) -> bool:
        return self.offset % TYPES[self.dtype].itemsize == 0

    def matrix(self, index: int, rows: int) -> "Stored":
        """One of the equal runs of rows, with all axes but the last taken as rows."""
        nbytes = rows * self.shape[-1] * TYPES[self.dtype].itemsize
        offset = self.offset + index * nbytes
        return replace(self, shape=(rows, self.shape[-1]), offset=offset, nbytes=nbytes)

    def map(self) -> tuple[Array, mmap.mmap]:
        """A read-only array, which may be unaligned, and the pages under it."""
        lead = self.offset % mmap.ALLOCATIONGRANULARITY
        with self.path.open("rb") as file:
            pages = mmap.mmap(
                file.fileno(), lead + self.nbytes, offset=self.offset - lead, prot=mmap.PROT_READ
            )
        array = np.frombuffer(pages, TYPES[self.dtype], math.prod(self.shape), lead)
        return array.reshape(self.shape), pages

    def read(self) -> Array:
        if self.is_aligned:
            return self.map()[0]
        array = np.fromfile(self.path, np.uint8, self.nbytes, offset=self.offset)
        return array.view(TYPES[self.dtype]).reshape(self.shape)


def list_tensors(path: Path) -> dict[str, Stored]:
    try:
        with safe_open(path, "np"):
            pass
    except SafetensorError as error:
        raise ValueError(
            f"{path} is truncated or damaged ({error}); download it again, "
            "with `git lfs pull` if the folder is a clone"
        ) from None
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(LENGTH_BYTES), "little")))
        start = file.tell()
    header.pop("__metadata__", None)
    tensors = {}
    for name, entry in header.items():
        begin, end = entry["data_offsets"]
        shape = tuple(entry["shape"])
        tensors[name] = Stored(name, entry["dtype"], shape, path, start + begin, end - begin)
    return tensors
