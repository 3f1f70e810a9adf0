"""A checkpoint in which some linears stand rounded, for the engine to run."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from tilewright.llm.description import Experts, Linear
from tilewright.llm.quantize.plan import Plan
from tilewright.llm.quantize.rtn import round_source
from tilewright.llm.sources import Source, Sources
from tilewright.llm.weights import Weights


@dataclass(frozen=True)
class _Rounded(Source):
    """Its tensors have only the roles, types and sizes that an INT4 file would give them."""

    make: Callable[[], Weights] = field(kw_only=True)

    def read(self) -> Weights:
        return self.make()


class Overlay(Sources):
    """It also finds an expert's linears by their own names, however the experts are stored."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan.checkpoint)
        self._group_size, self._symmetric = plan.group_size, plan.symmetric
        self._floats = {source.linear: source for source in plan.sources}
        self._rounded: dict[Linear, Source] = {}

    def floats(self, linear: Linear) -> Source:
        return self._floats[linear]

    def cover(self, linear: Linear, make: Callable[[], Weights]) -> None:
        floats = self._floats[linear].tensors
        matrix, count = floats["matrix"], linear.outputs * linear.inputs
        tensors = floats | {
            "matrix": replace(matrix, dtype="I32", nbytes=count // 2),
            "scales": replace(matrix, nbytes=matrix.nbytes // self._group_size),
        }
        if not self._symmetric:
            tensors["zeros"] = replace(matrix, dtype="I32", nbytes=count // self._group_size)
        self._rounded[linear] = _Rounded(linear, tensors, group_size=self._group_size, make=make)

    def uncover(self, linear: Linear) -> None:
        del self._rounded[linear]

    def linear(self, linear: Linear) -> Source:
        return self._rounded.get(linear) or self._floats.get(linear) or super().linear(linear)

    def experts(self, experts: Experts) -> list[tuple[Source, ...]]:
        return [tuple(map(self.linear, experts.linears(e))) for e in range(experts.count)]


def rounded_to_nearest(plan: Plan) -> Overlay:
    """Each linear is rounded when it is read."""
    overlay = Overlay(plan)
    for source in plan.sources:
        overlay.cover(source.linear, partial(round_source, plan, source))
    return overlay
