"""GPTQ over a whole model. src/llm/gptq has the arithmetic.

A layer's residual branches are taken in turn. Each runs once in floats, which gives the Hessians of
its linears, and again once those are rounded, which gives the next branch its input.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from tilewright import _core
from tilewright.llm import description as d
from tilewright.llm.quantize.finished import FinishedLayers
from tilewright.llm.quantize.overlay import Overlay
from tilewright.llm.quantize.plan import Plan
from tilewright.llm.quantize.rtn import round_source
from tilewright.llm.quantize.stream import Port, Runner, Tokens
from tilewright.llm.tensors import Array
from tilewright.llm.weights import Weights

_PROBED_TOKENS = 1024  # on which a branch's error is measured

Stages = list[tuple[d.Block, Array]]


@dataclass(frozen=True)
class Settings:
    act_order: bool
    clips: bool
    damping: float


@dataclass
class LayerReport:
    index: int
    resumed: bool
    errors: list[float] = field(default_factory=list)
    """For each branch, the median token's error relative to what the branch adds to it."""
    warnings: list[str] = field(default_factory=list)


def quantize_layers(
    plan: Plan, sequences: list[list[int]], settings: Settings, finished: FinishedLayers
) -> Iterator[LayerReport]:
    """Layers that are among `finished` only run again, which gives the same inputs as before."""
    if len(finished) == len(plan.layers):
        return
    work = _Work(plan, sequences, settings)
    for index, layer in enumerate(plan.description.layers):
        report = LayerReport(index, resumed=index < len(finished))
        work.rounded = finished.read(index) if report.resumed else {}
        for branch in branches(layer):
            work.take(branch, report)
        if not report.resumed:
            finished.append(work.rounded)
        yield report


def branches(layer: d.Block) -> Sequence[d.Block]:
    return layer.blocks if isinstance(layer, d.Chain) else (layer,)


def as_mlp(experts: d.Experts, expert: int) -> d.Mlp:
    gate, up, down = experts.linears(expert)
    return d.Mlp((gate, up), down, experts.activation)


def ports(root: d.Block) -> Iterator[tuple[d.Block, Port, list[d.Linear]]]:
    """The linears to round, by the input that they share."""
    found: list[tuple[d.Block, Port, object]] = []
    for mlp in d.parts(root, d.Mlp):
        found += [(mlp, Port.FIRST, mlp.gate_up), (mlp, Port.LAST, mlp.down)]
    for small in d.parts(root, d.LayerInput):
        found += [(small, Port.FIRST, small.gate), (small, Port.LAST, small.out)]
    latents = d.parts(root, d.LatentAttention)
    mixers: list[d.Attention | d.DeltaNet | d.LatentAttention] = [*latents]
    for mixer in mixers + d.parts(root, d.Attention) + d.parts(root, d.DeltaNet):
        found += [(mixer, Port.FIRST, mixer.projections), (mixer, Port.LAST, mixer.out)]
    for latent in latents:
        found += [(latent, Port.QUERIES, latent.q_up), (latent, Port.LATENT, latent.key_value_up)]
    for block, port, part in found:
        if linears := [x for x in d.parts(part, d.Linear) if not x.stays_float]:
            yield block, port, linears


class _Work:
    def __init__(self, plan: Plan, sequences: list[list[int]], settings: Settings) -> None:
        self._plan, self._settings = plan, settings
        self._overlay = Overlay(plan)
        self._runner = Runner(self._overlay, plan.description, plan.device)
        self._tokens = Tokens.of(sequences)
        self._x = np.empty((len(self._tokens.ids), plan.description.width), np.float32)
        self._runner.run(self._tokens, [], self._x)
        mixers = d.parts(plan.description, d.Attention)
        self._borrowed = {mixer.cache for mixer in mixers if not mixer.has_keys}
        # A branch whose keys others borrow is kept with its input, and runs again before them.
        self._lenders: dict[d.Cache, tuple[d.Block, Array]] = {}
        self.rounded: dict[d.Linear, Weights] = {}  # of the present layer

    def take(self, branch: d.Block, report: LayerReport) -> None:
        mixers = d.parts(branch, d.Attention)
        stages = [*(self._lenders[x.cache] for x in mixers if not x.has_keys), (branch, self._x)]
        lent = [x.cache for x in mixers if x.has_keys and x.cache in self._borrowed]
        self._lenders |= {cache: (branch, self._x.copy()) for cache in lent}
        before = self._x[:_PROBED_TOKENS].copy()
        exact = np.empty_like(before)
        if not report.resumed:
            self._round(self._tokens, stages, exact, report.warnings.append)
        linears = [x.linear for x in self._overlay.linears(branch) if x.linear in self.rounded]
        for linear in linears:
            self._overlay.cover(linear, partial(replace, self.rounded[linear]))
        self._runner.run(self._tokens, stages, self._x)
        for linear in () if lent else linears:
            self._overlay.uncover(linear)
        if not report.resumed:
            scale = branch.scale if isinstance(branch, d.Residual) else None
            before *= self._overlay.tensor(scale).read().astype(np.float32) if scale else 1
            miss, added = (
                np.linalg.norm(x - exact, axis=1) for x in (self._x[: len(exact)], before)
            )
            report.errors.append(float(np.median(miss / np.maximum(added, 1e-30))))

    def _round(self, tokens: Tokens, stages: Stages, y: Array, warn: Callable[[str], None]) -> None:
        """Rounds the linears of the last stage, whose float result goes to `y`."""
        root = stages[-1][0]
        shared, device = list(ports(root)), self._plan.device.index
        hessians = {
            (block, port): _core.Hessian(linears[0].inputs, device)
            for block, port, linears in shared
        }
        routed = {
            x: (np.empty_like(self._x), np.empty((len(self._x), x.routing.top_k), np.int32))
            for x in d.parts(root, d.Experts)
        }
        if tokens.lengths:
            self._runner.run(tokens, stages, y, hessians, routed)
        for block, port, linears in shared:
            factor = self._factor(hessians.pop((block, port)), linears[0], warn)
            for linear in linears:
                source = self._overlay.floats(linear)
                self.rounded[linear] = round_source(
                    self._plan, source, clips=self._settings.clips, factor=factor
                )
            del factor  # before the next is made: they may take a gigabyte each
        for experts, (inputs, ids) in routed.items():
            self._round_experts(experts, inputs, ids, warn)

    def _factor(
        self, hessian: "_core.Hessian", linear: d.Linear, warn: Callable[[str], None]
    ) -> "_core.Factor":
        name, damping = self._plan.checkpoint.full_name(linear.name), self._settings.damping
        try:
            factor = _core.Factor(
                hessian,
                group_size=self._plan.group_size,
                act_order=self._settings.act_order,
                damping=damping,
            )
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        if factor.dead_columns:
            dead = f"{factor.dead_columns} of {linear.inputs} inputs were always 0"
            warn(f"{name}: {dead}, so their columns are rounded to nearest")
        if factor.damping > damping:
            warn(f"{name}: its Hessian needed a damping of {factor.damping:g}")
        return factor

    def _round_experts(
        self, experts: d.Experts, inputs: Array, ids: Array, warn: Callable[[str], None]
    ) -> None:
        """Each in turn, as an MLP on its own tokens: all their Hessians would not fit at once."""
        counts = np.bincount(ids.ravel(), minlength=experts.count)
        for expert in range(experts.count):
            x = inputs[(ids == expert).any(axis=1)]
            tokens = Tokens(np.zeros(len(x), np.int32), [len(x)] if len(x) else [])
            self._round(tokens, [(as_mlp(experts, expert), x)], x[:0], lambda _: None)
        name, width = self._plan.checkpoint.full_name(experts.name), experts.router.inputs
        if unused := np.count_nonzero(counts == 0):
            warn(
                f"{name}: {unused} of {experts.count} saw no token, so they are rounded to nearest"
            )
        if starved := np.count_nonzero((counts > 0) & (counts < width)):
            warn(f"{name}: {starved} of {experts.count} saw fewer tokens than their {width} inputs")
