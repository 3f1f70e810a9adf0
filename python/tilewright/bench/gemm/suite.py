"""Every way to multiply the same FP64 matrices takes turns: emulated ones, and native DGEMMs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import sqrt
from typing import Any

import numpy as np

from tilewright import emulated_gemm
from tilewright._matmul import matmul
from tilewright.bench import limits
from tilewright.bench.data import HAS_TORCH
from tilewright.bench.gemm.workload import Workload
from tilewright.bench.limits import Limit
from tilewright.bench.race import Race, Runner
from tilewright.gemm import Scheme

_QUICK_SIZE = 192
_SWEEP_SIZE = 512  # a round of the sweep is over 400 products: at 4096³, minutes without AMX
_LARGE_SIZES = (1024, 4096)
_OPENBLAS_SPIN_SECONDS = 0.15  # its idle threads spin for 0.14 s at 2 GHz before they sleep
_UNIT = 2.0**-53


@dataclass(frozen=True)
class Method:
    scheme: Scheme
    terms: int | None
    prune: bool = False

    @property
    def name(self) -> str:
        return "automatic" if self.terms is None else self.scheme + " pruned" * self.prune

    def tolerance(self, k: int) -> float:
        """Eight times the error of rounding each operand to the bits that the method keeps."""
        if self.terms is None:
            return _native_tolerance(k)
        # A modulus has at least 7.7 bits. Both operands share them, with room for a sum of k.
        crt_bits = (7.7 * self.terms - 1 - np.log2(k)) / 2
        bits = crt_bits if self.scheme == "crt" else 8 * self.terms - 2
        return float(8 * 2.0**-bits) + _native_tolerance(k)


_AUTOMATIC, _FIFTEEN = Method("crt", None), Method("crt", 15)
_SWEEP = (
    _AUTOMATIC,
    *(Method("crt", terms) for terms in (4, 6, 8, 10, 12, 13, 14, 15, 16, 20)),
    *(Method("slices", terms) for terms in (2, 4, 6, 7, 8)),
    *(Method("classic", terms, prune) for prune in (False, True) for terms in (2, 4, 6, 8)),
)
_QUICK_SWEEP = (
    _AUTOMATIC,
    *(Method("crt", terms) for terms in (8, 15)),
    *(Method(scheme, terms) for scheme in ("slices", "classic") for terms in (4, 7)),
)


def races(quick: bool, size: int | None = None) -> Iterator[list[Race]]:
    sweep_size = size or (_QUICK_SIZE if quick else _SWEEP_SIZE)
    yield _races_on(Workload(sweep_size), _QUICK_SWEEP if quick else _SWEEP)
    if not (quick or size):
        for large in _LARGE_SIZES:
            yield _races_on(Workload(large), (_AUTOMATIC, _FIFTEEN))


def _native_tolerance(k: int) -> float:
    """A few times the error of summing k random terms in order."""
    return (sqrt(k) + 4) * _UNIT


def _natives(work: Workload, out: Any) -> dict[str, Runner]:
    natives: dict[str, Runner] = {"NumPy": partial(np.matmul, work.a, work.b, out=out)}
    if HAS_TORCH:
        import torch

        a, b, c = map(torch.from_numpy, (work.a, work.b, out))
        natives["torch"] = partial(torch.matmul, a, b, out=c)
    return natives | {"our DGEMM": partial(matmul, work.a, work.b, out=out)}


def _races_on(work: Workload, methods: Sequence[Method]) -> list[Race]:
    heat = _Heat(work)
    return [*map(heat.emulated, methods), *map(heat.native, heat.natives)]


class _Heat:
    """Makes the races on one workload, which share an output, their peers and the peaks."""

    def __init__(self, work: Workload) -> None:
        self.work, self.flops = work, 2.0 * work.size**3
        self.out = np.empty_like(work.a)
        self.natives = _natives(work, self.out)
        self.f64_peak = Limit.of(limits.vector_peak("float64"), self.flops)
        self.int8_peak = limits.tile_peak("int8") or limits.vector_peak("int8")

    def native(self, name: str) -> Race:
        run, details = self.natives[name], {"method": name, "terms": 0, "products": 0}
        return self._race(name, run, run, _native_tolerance(self.work.size), details, {})

    def emulated(self, method: Method) -> Race:
        run = partial(emulated_gemm, self.work.a, self.work.b, out=self.out, **vars(method))
        details: dict[str, Any] = {"method": method.name}

        def run_with_info() -> None:
            info: Any = run(return_info=True)[1]
            details.update(terms=info.terms, products=info.products)

        def least_seconds(rates: Mapping[str, float]) -> float:
            return float(details["products"] * self.flops / rates[self.int8_peak.name])

        name = f"{method.name} {method.terms or ''}".strip()
        peak = {"int8 peak": Limit((self.int8_peak,), least_seconds)}
        return self._race(name, run, run_with_info, method.tolerance(self.work.size), details, peak)

    def _race(
        self,
        name: str,
        run: Runner,
        checked_run: Runner,
        tolerance: float,
        details: dict[str, Any],
        peaks: dict[str, Limit],
    ) -> Race:
        def error() -> float:
            self.out.fill(np.nan)  # or the previous runner's result would pass
            checked_run()
            l2, largest = self.work.errors(self.out)
            details.update(size=self.work.size, max_abs_error=largest)
            return l2

        return Race(
            f"{self.work.size}³ {name}",
            "float64",
            ours=run,
            error=error,
            tolerance=tolerance,
            peers={peer: native for peer, native in self.natives.items() if peer != name},
            flops=self.flops,
            limits={"f64 peak": self.f64_peak, **peaks},
            rest_seconds=_OPENBLAS_SPIN_SECONDS if name == "NumPy" else 0,
            details=details,
        )
