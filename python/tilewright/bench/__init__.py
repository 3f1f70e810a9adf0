"""`tilewright bench`. To add an operator, write a module with `races(quick)` and name it here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module

from tilewright import _extras
from tilewright.bench.race import FEW_ROUNDS, ROUNDS, Race, Result, run_together


@dataclass(frozen=True)
class Suite:
    module: str
    needs: str | None = None
    """An extra. Without it, the suite is left out unless it is asked for by name."""
    in_quick: bool = True
    by_default: bool = True
    """False for one so long that it runs only when it is named."""
    ablation: str | None = None
    """The module that --ablate runs instead."""


SUITES = {
    "matmul": Suite("matmul"),
    "gemm": Suite("gemm.suite"),
    "hstu": Suite("hstu.training", ablation="hstu.ablation"),
    "hstu-forms": Suite("hstu.forms", in_quick=False),
    "loss": Suite("loss"),
    "gdn": Suite("gdn"),
    "moe": Suite("moe.suite"),
    "rmsnorm": Suite("rmsnorm"),
    "linear": Suite("linear", in_quick=False),
    "stu-layer": Suite("hstu.layer", needs="torch", in_quick=False),
    "patch": Suite("patch", needs="transformers", in_quick=False),
    "epoch": Suite("epoch", needs="recommender", in_quick=False),
    "llm": Suite("llm.suite", needs="llm", in_quick=False),
    "linpack": Suite("linpack", by_default=False),
}


def choose(ops: Sequence[str], *, quick: bool, ablate: bool) -> dict[str, str]:
    """The module to run for each operator. No `ops` means all that can run."""
    known = {op: suite for op, suite in SUITES.items() if suite.ablation or not ablate}
    for op in ops:
        if op not in known:
            having = " with --ablate" if ablate else ""
            raise ValueError(f"bench: OP must be one of {', '.join(known)}{having}, got {op!r}")
        if needs := known[op].needs:
            _extras.require(needs, f"bench {op}")
    ops = ops or [
        op
        for op, suite in known.items()
        if suite.by_default
        and (suite.in_quick or not quick)
        and (not suite.needs or _extras.installed(suite.needs))
    ]
    return {op: (ablate and known[op].ablation) or known[op].module for op in ops}


def run(modules: dict[str, str], *, quick: bool, **settings: int | None) -> Iterator[Result]:
    """A suite yields races, or lists of races that are to take turns with each other."""
    for op, module in modules.items():
        suite = import_module(f"{__name__}.{module}")
        for races in suite.races(quick, **settings):
            together = [races] if isinstance(races, Race) else races
            yield from run_together(op, together, FEW_ROUNDS if quick else ROUNDS)
