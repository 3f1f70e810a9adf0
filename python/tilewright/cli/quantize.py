"""`tilewright quantize`."""

import math
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from tilewright._extras import require
from tilewright.cli.language_model import note, progress_bar


class Method(StrEnum):
    GPTQ = "gptq"
    RTN = "rtn"


def quantize(
    model: Annotated[
        str, typer.Argument(help="A Hugging Face folder or name, with float weights.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for the INT4 model.")
    ],
    method: Annotated[
        Method,
        typer.Option(
            case_sensitive=False, help="gptq corrects each rounding's error; rtn only rounds."
        ),
    ] = Method.GPTQ,
    calibration: Annotated[
        Path | None,
        typer.Option(
            metavar="F",
            help="Typical text for gptq: plain, or JSON Lines as for eval.",
            show_default="the model writes its own",
        ),
    ] = None,
    calibration_tokens: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=2**24,
            metavar="N",
            help="The most tokens to calibrate on.",
            show_default="65536 of a file, 16384 of its own",
        ),
    ] = None,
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
    act_order: Annotated[bool, typer.Option(help="Round the most active inputs first.")] = True,
    clip: Annotated[
        bool | None,
        typer.Option(help="Search for a narrower range in each group.", show_default="on for gptq"),
    ] = None,
    damping: Annotated[
        float,
        typer.Option(min=0, max=1000, help="Added to Hessians, as a share of their diagonal."),
    ] = 0.01,
    force: Annotated[bool, typer.Option("--force", help="Replace a model that is in DIR.")] = False,
) -> None:
    """Write an INT4 copy of a language model, in the compressed-tensors format.

    If it is interrupted, the same command goes on from the last finished layer.
    """
    require("llm", "tilewright quantize")
    from tilewright.llm.checkpoint import Checkpoint
    from tilewright.llm.corpus import Corpus
    from tilewright.llm.quantize import job
    from tilewright.llm.quantize.gptq import Settings
    from tilewright.llm.quantize.output import check_folder, claim
    from tilewright.llm.quantize.plan import make_plan

    if math.isnan(damping):
        raise ValueError("--damping must be a number")
    if calibration and method is Method.RTN:
        note("Note: rtn does not use --calibration")
    corpus = Corpus(calibration) if calibration and method is Method.GPTQ else None
    checkpoint = Checkpoint(model)
    check_folder(output, checkpoint, force=force)
    plan = make_plan(checkpoint, group_size, symmetric=not asymmetric)
    for line in plan.notes:
        note(f"Note: {line}")
    screen = job.Screen(note, progress_bar)
    with claim(output) as claimed:
        if method is Method.RTN:
            job.run_rtn(plan, claimed, screen, clips=bool(clip))
        else:
            settings = Settings(act_order, clip is not False, damping)
            job.run_gptq(plan, claimed, screen, settings, corpus, calibration_tokens)
    note(f"{len(plan.sources)} linears, in groups of {plan.group_size}: the model is in {output}")
