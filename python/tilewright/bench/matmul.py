"""The matrix core on one large product, beside the array library's own."""

from collections.abc import Iterator

import numpy as np

from tilewright._matmul import matmul
from tilewright.bench import limits
from tilewright.bench.data import HAS_TORCH, TOLERANCE, given, normal, peer_dtype, peer_note
from tilewright.bench.race import Race, relative_error

_CHECK_STEP = 17  # every 17th row meets all positions within a register tile


def races(quick: bool) -> Iterator[Race]:
    for dtype in TOLERANCE:
        yield _race(1024 if quick else 2048, dtype)


def _race(size: int, dtype: str) -> Race:
    a, b = normal(0, size, size), normal(1, size, size)
    expected = a[::_CHECK_STEP].astype(np.float64) @ b
    x, y = given(a, dtype), given(b, dtype)
    theirs = given(a, peer_dtype(dtype)), given(b, peer_dtype(dtype))
    flops = 2.0 * size**3
    return Race(
        f"{size}³",
        dtype,
        ours=lambda: matmul(x, y),
        error=lambda: relative_error(matmul(x, y)[::_CHECK_STEP], expected),
        tolerance=TOLERANCE[dtype],
        peers={"torch.matmul" if HAS_TORCH else "NumPy": lambda: theirs[0] @ theirs[1]},
        flops=flops,
        limits=limits.peaks(dtype, flops),
        details=peer_note(dtype),
    )
