"""The machine's limits, as loads that are timed in the same run as the work they bound."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from tilewright import _core

_PEAK_ROUNDS = 500_000  # 2 to 10 ms: long enough for the clock to settle
_READ_BYTES = 64 << 20  # at least, a run: small buffers are read many times over
# Of the levels with a matrix unit: the level without it, and the types that it takes.
_BELOW_TILES = {"amx": "avx512-bf16", "ime": "rvv256"}
_TILE_TYPES = {"amx": ("bfloat16", "int8"), "ime": ("int8",)}


@dataclass(frozen=True)
class Load:
    """Runs at one of the machine's limits, doing `amount` flops or bytes a call."""

    name: str
    run: Callable[[], float]
    amount: float

    @staticmethod
    def of(name: str, run: Callable[[], float]) -> "Load":
        return Load(name, run, run())


@dataclass(frozen=True)
class Limit:
    """The least time that some work could take, given each load's rate by name."""

    loads: tuple[Load, ...]
    seconds: Callable[[Mapping[str, float]], float]

    @staticmethod
    def of(load: Load, amount: float) -> "Limit":
        return Limit((load,), lambda rates: amount / rates[load.name])


def vector_peak(dtype: str) -> Load:
    """The fastest vector multiply-add for a type. For bfloat16 that may be the float32 one."""
    isa = _core.describe()["isa"]
    run = partial(_core.peak_loop, dtype, _PEAK_ROUNDS, {"max_isa": _BELOW_TILES.get(isa, isa)})
    return Load.of(f"{dtype} peak", run)


def tile_peak(dtype: str) -> Load | None:
    if dtype not in _TILE_TYPES.get(_core.describe()["isa"], ()):
        return None
    return Load.of(f"{dtype} tile peak", partial(_core.peak_loop, dtype, _PEAK_ROUNDS, {}))


def read_rate(size: int) -> Load:
    """A streaming read of a buffer of `size` bytes, split among the threads."""
    memory = np.ones(size // 4 + 16, np.float32)
    aligned = memory[-memory.ctypes.data % 64 // 4 :][: size // 4]
    return Load.of(f"read {size}", partial(_core.read_loop, aligned, max(1, _READ_BYTES // size)))


def peaks(dtype: str, flops: float) -> dict[str, Limit]:
    """The limits of work that is bound by arithmetic."""
    loads = {"peak": vector_peak(dtype), "tile peak": tile_peak(dtype)}
    return {name: Limit.of(load, flops) for name, load in loads.items() if load}
