"""The memory that a run needs on a GPU, from shapes alone, so that it is refused before it starts.

Nothing that a run does follows the memory that it finds, so the limit never changes its result.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tilewright import _core
from tilewright.llm import description as d
from tilewright.llm import placement
from tilewright.llm.memory import format_size
from tilewright.llm.placement import Sketch, allocated
from tilewright.llm.quantize.gptq import as_mlp, branches, ports
from tilewright.llm.quantize.overlay import Overlay, rounded_to_nearest
from tilewright.llm.quantize.plan import Plan
from tilewright.llm.sources import Source
from tilewright.llm.tensors import TYPES


class Need(NamedTuple):
    nbytes: int
    widest: d.Linear  # of the part that needs them


def check(plan: Plan, needs: Iterator[Need]) -> None:
    need = max(needs, key=lambda need: need.nbytes)
    nbytes = need.nbytes + placement.MARGIN
    room, source = placement.room_on(plan.device, plan.memory_limit)
    if nbytes > room:
        raise ValueError(
            f"{source} is less than the {format_size(nbytes)} that quantising "
            f"{plan.checkpoint.full_name(need.widest.name)} needs; use more memory, or the CPU"
        )


def rtn_needs(plan: Plan) -> Iterator[Need]:
    for source in plan.sources:
        yield Need(_solver_bytes(plan, source), source.linear)


def gptq_needs(plan: Plan, lengths: list[int]) -> Iterator[Need]:
    """For calibration sequences of these lengths."""
    floats, rounded = Overlay(plan), rounded_to_nearest(plan)
    lenders: dict[d.Cache, d.Block] = {}
    for branch in (branch for layer in plan.description.layers for branch in branches(layer)):
        mixers = d.parts(branch, d.Attention)
        runs = [[*(lenders[x.cache] for x in mixers if not x.has_keys), branch]]
        lenders |= {x.cache: branch for x in mixers if x.has_keys}
        runs += [[as_mlp(experts, 0)] for experts in d.parts(branch, d.Experts)]
        for blocks in runs:
            for overlay in (floats, rounded):
                yield _need(plan, overlay, blocks, lengths)


def _need(plan: Plan, overlay: Overlay, blocks: Sequence[d.Block], lengths: list[int]) -> Need:
    """The blocks' weights are gone before a factor is made, and the two steps share one pool."""
    model = plan.description
    sketch = Sketch(overlay, model.width, "a16", plan.device)
    if model.layer_inputs:
        sketch.layer_inputs(model.layer_inputs)
    lasting = sketch.device_bytes(0)
    made = [sketch.block(block) for block in blocks]
    inputs = sketch.core.inputs(sketch.embedding(model.embedding))
    running = _core.calibration_bytes(sketch.core.layout(), inputs, made, lengths)
    running += sketch.borrowed_bytes(_core.CALIBRATION_ROWS)

    shared = [linears for _, _, linears in ports(blocks[-1])]
    sources = [overlay.floats(linear) for linears in shared for linear in linears]
    hessians = sum(allocated(_core.Hessian.bytes(linears[0].inputs)) for linears in shared)
    factor = max((_core.Factor.device_bytes(x.linear.inputs) for x in sources), default=0)
    solving = max((_solver_bytes(plan, source) for source in sources), default=0)
    held = max(sketch.device_bytes(0), lasting + allocated(factor))
    widest = max(d.parts(blocks[-1], d.Linear), key=lambda linear: linear.inputs)
    return Need(hessians + held + max(running, solving), widest)


def _solver_bytes(plan: Plan, source: Source) -> int:
    dtype = TYPES[source.tensors["matrix"].dtype].name
    return _core.solver_bytes(source.linear.outputs, source.linear.inputs, plan.group_size, dtype)
