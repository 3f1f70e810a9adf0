"""Facts about this machine, as `tilewright info` and the benchmarks report them."""

import platform
import re
from pathlib import Path
from typing import Any

from tilewright import __version__, _core, _cuda
from tilewright.bench import limits
from tilewright.bench.race import FEW_ROUNDS, take_turn

MEMORY_BYTES = 512 << 20  # a buffer that no CPU's caches hold
BLAS_LIBRARY = Path(_core.__file__).with_name("libtilewright_blas.so")


def describe() -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    model = re.search(r"(?:model name|uarch)\s*: (.*)", text)
    # Arm's cores have only numbers, and a board may have two kinds.
    parts = dict.fromkeys(re.findall(r"CPU (implementer|part)\s*: (.*)", text))
    cpu = model[1] if model else ", ".join([platform.machine(), *map(" ".join, parts)])
    return {"version": __version__, "cpu": cpu, **_core.describe(), **_cuda.describe()}


def rate(load: limits.Load) -> float:
    """Flops or bytes a second."""
    return load.amount / min(take_turn(load.run) for _ in range(FEW_ROUNDS))


def measure() -> dict[str, Any]:
    types = ("float64", "float32", "bfloat16", "int8")
    tiles = {dtype: limits.tile_peak(dtype) for dtype in types}
    return {
        "peak_gflops": {dtype: rate(limits.vector_peak(dtype)) / 1e9 for dtype in types},
        "tile_peak_gflops": {dtype: rate(load) / 1e9 for dtype, load in tiles.items() if load},
        "read_gb_per_s": rate(limits.read_rate(MEMORY_BYTES)) / 1e9,
    }
