"""The norms with `out=`, beside plain copies of as many bytes, and beside PyTorch.

The peers allocate their results. So does "allocating", which is our own call without `out=`.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import tilewright as tw
from tilewright._arrays import empty
from tilewright.bench.data import HAS_TORCH, given
from tilewright.bench.race import Race, Runner, worst_error

_EPS = 1e-6
_TOLERANCE = {"float16": 1e-3, "bfloat16": 8e-3}
# The float16 ones are the cases of the HPC101 lab.
_ADD_WORKLOADS = (
    ("float16", 1, 4096),
    ("float16", 32, 4096),
    ("float16", 256, 1024),
    ("float16", 1997, 3037),
    ("float16", 2048, 4096),
    ("bfloat16", 1, 2048),
    ("bfloat16", 512, 7168),
)
_QUICK = (("float16", 1, 4096), ("float16", 256, 1024))
_HEADS = ("bfloat16", 65536, 128)  # 2,048 tokens of Qwen3.5's 32 value heads
_ONE_ROW_CALLS = 100  # a single call is too short for the clock


def races(quick: bool) -> Iterator[Race]:
    for workload in _QUICK if quick else _ADD_WORKLOADS:
        yield _add_race(*workload, quick=quick)
    if not quick:
        yield _gated_race(*_HEADS)


def _draw(dtype: str, rows: int, width: int) -> tuple[list[Any], list[Any]]:
    """Two sets of rows and a weight: as a user would hold them, and the same values in float64."""
    random = np.random.default_rng(0)
    arrays = [*random.uniform(-1, 1, (2, rows, width)), random.uniform(0.01, 2, width)]
    exact = [array.astype(dtype).astype(np.float64) for array in arrays]
    return [given(array, dtype) for array in exact], exact


def _unfused(x: Any, weight: Any) -> Any:
    wide = x.astype(np.promote_types(x.dtype, np.float32))
    return (wide / np.sqrt((wide * wide).mean(-1, keepdims=True) + _EPS) * weight).astype(x.dtype)


def _unfused_add(x: Any, residual: Any, weight: Any) -> tuple[Any, Any]:
    total = x + residual
    return _unfused(total, weight), total


def _unfused_gated(x: Any, gate: Any, weight: Any) -> Any:
    return _unfused(x, weight) * gate / (1 + np.exp(-gate))


def _peers(name: str, unfused: Callable[..., Any], args: Any, quick: bool) -> dict[str, Runner]:
    if not HAS_TORCH:
        return {"NumPy": partial(unfused, *args)}
    import torch

    from tilewright.bench import rmsnorm_peers

    eager = partial(getattr(rmsnorm_peers, name), *args, _EPS)
    if quick:  # compiling takes seconds
        return {"eager": eager}
    torch.compiler.reset()  # so that each shape gets a kernel of its own
    compiled = partial(torch.compile(eager.func, dynamic=False), *eager.args)
    compiled()
    return {"eager": eager, "compiled": compiled}


def _two_copies(targets: Any, sources: Any) -> Runner:
    copy = type(targets[0]).copy_ if HAS_TORCH else np.copyto
    (to_a, to_b), (a, b) = targets, sources
    return lambda: (copy(to_a, a), copy(to_b, b))


def _repeated(runner: Runner, calls: int) -> Runner:
    def run() -> None:
        for _ in range(calls):
            runner()

    return run


def _add_race(dtype: str, rows: int, width: int, *, quick: bool) -> Race:
    args, exact = _draw(dtype, rows, width)
    x, residual, weight = args
    out = empty(x, x.shape), empty(x, x.shape)
    ours = partial(tw.add_rmsnorm, x, residual, weight, _EPS, out=out)
    peers: dict[str, Runner] = {
        "two copies": _two_copies(out, (x, residual)),
        "allocating": partial(tw.add_rmsnorm, x, residual, weight, _EPS),
        **_peers("add_then_norm", _unfused_add, args, quick),
    }
    calls = _ONE_ROW_CALLS if rows == 1 else 1
    return Race(
        f"add {rows} x {width}",
        dtype,
        ours=_repeated(ours, calls),
        error=lambda: worst_error(ours(), _unfused_add(*exact)),
        tolerance=_TOLERANCE[dtype],
        peers={name: _repeated(peer, calls) for name, peer in peers.items()},
        calls=calls,
    )


def _gated_race(dtype: str, rows: int, width: int) -> Race:
    """Its traffic is three quarters of the two copies'."""
    args, exact = _draw(dtype, rows, width)
    x, gate, weight = args
    out = empty(x, x.shape), empty(x, x.shape)
    allocating = partial(tw.rmsnorm, x, weight, _EPS, gate=gate)
    ours = partial(allocating, out=out[0])
    return Race(
        "gated_norm_2k",
        dtype,
        ours=ours,
        error=lambda: worst_error([ours()], [_unfused_gated(*exact)]),
        tolerance=_TOLERANCE[dtype],
        peers={
            "two copies": _two_copies(out, (x, gate)),
            "allocating": allocating,
            **_peers("gated_norm", _unfused_gated, args, quick=False),
        },
    )
