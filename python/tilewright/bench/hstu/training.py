"""The operator on each workload, beside the unfused ways of computing it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from tilewright.bench.data import HAS_TORCH, TOLERANCE, peer_dtype, peer_note
from tilewright.bench.hstu.case import Case
from tilewright.bench.hstu.workloads import WORKLOADS
from tilewright.bench.race import Race, Runner

_QUICK = ("ml-short", "long-tail")


def races(quick: bool) -> Iterator[Race]:
    for name in _QUICK if quick else WORKLOADS:
        case = Case(WORKLOADS[name])
        # Padded, long-tail takes seconds a call and gigabytes.
        with_padded = not (quick and name == "long-tail")
        for dtype in TOLERANCE:
            for backward in (False,) if case.workload.new_tokens else (False, True):
                peers = _peers(case, peer_dtype(dtype), backward, with_padded)
                yield replace(case.race(name, dtype, backward, peers), details=peer_note(dtype))


def _peers(case: Case, dtype: str, backward: bool, with_padded: bool) -> dict[str, Runner]:
    if not HAS_TORCH:
        return {"unfused NumPy": partial(case.unfused, np.float32, backward=backward)}
    import torch

    from tilewright.bench.hstu.peers import blocked, padded

    return {
        form.__name__: case.with_autograd(
            form(case.workload, getattr(torch, dtype)), dtype, backward
        )
        for form in ((padded, blocked) if with_padded else (blocked,))
    }
