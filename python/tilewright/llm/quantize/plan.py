"""Which linears of a checkpoint become INT4, on what grid, and where the work is done."""

import math
from dataclasses import dataclass

from tilewright.llm.checkpoint import Checkpoint
from tilewright.llm.description import Description, Experts, Linear, parts
from tilewright.llm.device import CPU, Device
from tilewright.llm.families import describe
from tilewright.llm.formats import format_of
from tilewright.llm.sources import Source, Sources

GROUP_SIZE = 128  # the usual choice, and that of vLLM's fastest kernels
_LEAST_DEFAULT = 8  # below it, the scales would take as much room as the codes


@dataclass(frozen=True)
class Plan:
    checkpoint: Checkpoint
    description: Description
    layers: tuple[tuple[Source, ...], ...]  # each decoder layer's linears to round
    group_size: int
    symmetric: bool
    notes: tuple[str, ...]  # for the user
    device: Device
    memory_limit: int | None  # of a GPU

    @property
    def sources(self) -> list[Source]:
        return [source for layer in self.layers for source in layer]


def make_plan(
    checkpoint: Checkpoint,
    group_size: int | None = None,
    *,
    symmetric: bool = True,
    device: Device = CPU,
    memory_limit: int | None = None,
) -> Plan:
    """Makes every check that needs no weights."""
    # format_of would refuse a method that we cannot read, with advice that misleads here.
    if checkpoint.config.get("quantization_config") or format_of(checkpoint):
        raise ValueError(f"{checkpoint.name} is already quantised; start from the float model")
    description, sources = describe(checkpoint), Sources(checkpoint)
    layers = tuple(
        tuple(source for source in sources.linears(layer) if not source.linear.stays_float)
        for layer in description.layers
    )
    linears = [source.linear for layer in layers for source in layer]
    group_size, notes = _fit_groups(checkpoint, linears, group_size)
    if parts(description, Experts):
        # With Gemma's it only warns, and goes on with random experts.
        if description.model_type.startswith("gemma"):
            notes.append("transformers cannot load Gemma's experts in INT4; Tilewright can")
        elif not symmetric:
            notes.append("transformers cannot load asymmetric experts; Tilewright can")
    return Plan(
        checkpoint, description, layers, group_size, symmetric, tuple(notes), device, memory_limit
    )


def _fit_groups(
    checkpoint: Checkpoint, linears: list[Linear], given: int | None
) -> tuple[int, list[str]]:
    """transformers loads only groups that divide the rows, so the default is lowered to fit."""
    wanted = GROUP_SIZE if given is None else given
    misfit = next((x for x in linears if x.inputs % wanted), None)
    if misfit is None:
        return wanted, []
    common = math.gcd(*(x.inputs for x in linears))
    fits = math.gcd(GROUP_SIZE, common)  # kernels are fastest with a power of 2
    if fits < _LEAST_DEFAULT:
        fits = max(size for size in range(1, GROUP_SIZE) if common % size == 0)
    cause = (
        f"a group size of {wanted} does not divide the {misfit.inputs} inputs of "
        f"{checkpoint.full_name(misfit.name)}"
    )
    if given is not None or fits < _LEAST_DEFAULT:
        raise ValueError(f"{cause}; pass one that divides all, such as --group-size {fits}")
    return fits, [f"{cause}; using {fits}"]
