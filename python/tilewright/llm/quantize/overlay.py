"""A checkpoint in which some linears stand rounded, for the engine to run."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tilewright.llm.description import Experts, Linear
from tilewright.llm.quantize.plan import Plan
from tilewright.llm.sources import Source, Sources
from tilewright.llm.weights import Weights


@dataclass(frozen=True)
class _Rounded(Source):
    make: Callable[[], Weights] = field(kw_only=True)

    def read(self) -> Weights:
        return self.make()


class Overlay(Sources):
    """It also finds an expert's linears by their own names, however the experts are stored."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan.checkpoint)
        self._group_size = plan.group_size
        self._floats = {source.linear: source for source in plan.sources}
        self._rounded: dict[Linear, Source] = {}

    def floats(self, linear: Linear) -> Source:
        return self._floats[linear]

    def cover(self, linear: Linear, make: Callable[[], Weights]) -> None:
        tensors = self._floats[linear].tensors
        self._rounded[linear] = _Rounded(linear, tensors, group_size=self._group_size, make=make)

    def uncover(self, linear: Linear) -> None:
        del self._rounded[linear]

    def linear(self, linear: Linear) -> Source:
        return self._rounded.get(linear) or self._floats.get(linear) or super().linear(linear)

    def experts(self, experts: Experts) -> list[tuple[Source, ...]]:
        return [tuple(map(self.linear, experts.linears(e))) for e in range(experts.count)]
