"""Which linears of a checkpoint become INT4, and on what grid."""

import math
from dataclasses import dataclass

from tilewright.llm.checkpoint import Checkpoint
from tilewright.llm.description import Description
from tilewright.llm.families import describe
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

    @property
    def sources(self) -> list[Source]:
        return [source for layer in self.layers for source in layer]


def make_plan(
    checkpoint: Checkpoint, group_size: int | None = None, *, symmetric: bool = True
) -> Plan:
    """transformers loads only groups that divide the rows, so the default is lowered to fit."""
    if (
        checkpoint.config.get("quantization_config")
        or (checkpoint.folder / "quantize_config.json").is_file()
    ):
        raise ValueError(f"{checkpoint.name} is already quantised; start from the float model")
    description, sources = describe(checkpoint), Sources(checkpoint)
    layers = tuple(
        tuple(source for source in sources.linears(layer) if not source.linear.stays_float)
        for layer in description.layers
    )
    linears = [source.linear for layer in layers for source in layer]
    wanted = GROUP_SIZE if group_size is None else group_size
    misfit = next((x for x in linears if x.inputs % wanted), None)
    if misfit is None:
        return Plan(checkpoint, description, layers, wanted, symmetric, ())
    fits = math.gcd(GROUP_SIZE, *(x.inputs for x in linears))
    cause = (
        f"a group size of {wanted} does not divide the {misfit.inputs} inputs of "
        f"{checkpoint.full_name(misfit.name)}"
    )
    if group_size is not None or fits < _LEAST_DEFAULT:
        raise ValueError(f"{cause}; pass one that divides all, such as --group-size {fits}")
    return Plan(checkpoint, description, layers, fits, symmetric, (f"{cause}; using {fits}",))
