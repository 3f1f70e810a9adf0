"""Rows of hidden states, one for each calibration token, and blocks that run over them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import accumulate

import numpy as np

from tilewright import _core
from tilewright.llm import description as d
from tilewright.llm.device import CPU, Device
from tilewright.llm.loading import Builder
from tilewright.llm.sources import Sources
from tilewright.llm.tensors import Array

# For one call of the engine, between which Ctrl-C is heard: a few seconds on a 12B.
_CALL_TOKENS = 4096


class Port(IntEnum):
    """As in src/llm/step.h."""

    FIRST = 0
    LAST = 1
    QUERIES = 2
    LATENT = 3


@dataclass(frozen=True)
class Tokens:
    ids: Array
    lengths: list[int]

    @staticmethod
    def of(sequences: Sequence[Sequence[int]]) -> "Tokens":
        return Tokens(np.concatenate(sequences, dtype=np.int32), [len(ids) for ids in sequences])


class Runner:
    """Runs blocks with the weights that `sources` has at the time. The rows stay on the host."""

    def __init__(self, sources: Sources, model: d.Description, device: Device = CPU) -> None:
        self._sources, self._model, self._device = sources, model, device
        builder = Builder(sources, model.width, "a16", device)
        embedding = builder.embedding(model.embedding)
        self._plain_inputs = builder.core.inputs(embedding)
        if model.layer_inputs:
            builder.layer_inputs(model.layer_inputs)
        self._all_inputs = builder.core.inputs(embedding)

    def run(
        self,
        tokens: Tokens,
        stages: Sequence[tuple[d.Block, Array]],
        y: Array,
        hessians: Mapping[tuple[d.Block, Port], "_core.Hessian"] | None = None,
        routed: Mapping[d.Experts, tuple[Array, Array]] | None = None,
    ) -> None:
        """The arguments are those of `Pass` and `Watch` in src/llm/gptq/calibration.h."""
        builder = Builder(self._sources, self._model.width, "a16", self._device)
        blocks = [builder.block(block) for block, _ in stages]
        needs_all = any(d.parts(block, d.LayerInput) for block, _ in stages)
        watched = [
            (builder.made[block], int(port), h) for (block, port), h in (hessians or {}).items()
        ]
        ends = [0, *accumulate(tokens.lengths)]
        first = 0
        for end in range(1, len(ends)):
            if end + 1 < len(ends) and ends[end + 1] - ends[first] <= _CALL_TOKENS:
                continue
            rows = slice(ends[first], ends[end])
            _core.calibrate(
                layout=builder.core.layout(),
                inputs=self._all_inputs if needs_all else self._plain_inputs,
                tokens=tokens.ids[rows],
                lengths=tokens.lengths[first:end],
                stages=[(block, x[rows]) for block, (_, x) in zip(blocks, stages, strict=True)],
                y=y[rows],
                hessians=watched,
                routed=[
                    (builder.made[block], x[rows], ids[rows])
                    for block, (x, ids) in (routed or {}).items()
                ],
            )
            first = end
