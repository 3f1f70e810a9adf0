"""`tilewright quantize`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from tilewright._extras import require


class Method(StrEnum):
    RTN = "rtn"


def quantize(
    model: Annotated[
        str, typer.Argument(help="A Hugging Face folder or name, with float weights.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for the INT4 model.")
    ],
    method: Annotated[
        Method, typer.Option(case_sensitive=False, help="rtn rounds each weight to nearest.")
    ] = Method.RTN,
    group_size: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="Inputs that share a scale.",
            show_default="128, or less to fit",
        ),
    ] = None,
    asymmetric: Annotated[
        bool, typer.Option("--asymmetric", help="Give each group a zero point too.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace a model that is in DIR.")] = False,
) -> None:
    """Write an INT4 copy of a language model, in the compressed-tensors format."""
    require("llm", "tilewright quantize")
    from rich.console import Console
    from rich.progress import track

    from tilewright.llm.checkpoint import Checkpoint
    from tilewright.llm.quantize import check_folder, make_plan, round_model, write_model

    checkpoint = Checkpoint(model)
    check_folder(output, checkpoint, force=force)
    plan = make_plan(checkpoint, group_size, symmetric=not asymmetric)
    for note in plan.notes:
        print(f"Note: {note}", file=sys.stderr)
    console, count = Console(stderr=True), len(plan.sources)
    rounded = track(
        {Method.RTN: round_model}[method](plan),
        "quantising",
        total=count,
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    write_model(plan, rounded, output)
    print(
        f"{count} linears, in groups of {plan.group_size}: the model is in {output}",
        file=sys.stderr,
    )
