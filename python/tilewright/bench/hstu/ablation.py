"""Each technique switched the other way. A ratio above 1 means that the default is faster."""

from collections.abc import Iterator
from typing import Any

from tilewright import HSTUTuning
from tilewright.bench.data import TOLERANCE
from tilewright.bench.hstu.case import Case
from tilewright.bench.hstu.workloads import WORKLOADS
from tilewright.bench.race import Race, Runner
from tilewright.hstu.arguments import SCHEDULERS

_SCHEDULES = {name: {"scheduler": name} for name in SCHEDULERS if name != "dynamic"}
_FORWARD = {
    "interleave": {"tuning": HSTUTuning(interleave=True)},
    "swizzle": {"tuning": HSTUTuning(swizzle=True)},
}
_BACKWARD = {"no reuse": {"tuning": HSTUTuning(reuse_operands=False)}}


def races(quick: bool) -> Iterator[Race]:
    for name in ("long-tail",) if quick else WORKLOADS:
        case = Case(WORKLOADS[name])
        for dtype in ("float32",) if quick else TOLERANCE:
            for backward in (False,) if case.workload.new_tokens else (False, True):
                switches: dict[str, Any] = {**_SCHEDULES, **(_BACKWARD if backward else _FORWARD)}
                variants: dict[str, Runner] = {
                    label: case.fused(dtype, backward=backward, **options)
                    for label, options in switches.items()
                }
                yield case.race(name, dtype, backward, variants)
