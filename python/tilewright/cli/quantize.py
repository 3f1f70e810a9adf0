"""`tilewright quantize`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from tilewright._extras import require
from tilewright.cli.language_model import DeviceName, note, progress_bar
from tilewright.llm.device import parse_device
from tilewright.llm.quantize import front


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
            max=front.MAX_TOKENS,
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
        typer.Option(
            min=0, max=front.MAX_DAMPING, help="Added to Hessians, as a share of their diagonal."
        ),
    ] = 0.01,
    device: DeviceName = "cpu",
    memory_limit: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Of a GPU's memory, such as 10GiB.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a model that is in DIR.")] = False,
) -> None:
    """Write an INT4 copy of a language model, in the compressed-tensors format.

    If it is interrupted, the same command goes on from the last finished layer.
    """
    require("llm", "tilewright quantize")
    front.quantize(
        model,
        output,
        method=method.value,
        calibration=calibration,
        calibration_tokens=calibration_tokens,
        group_size=group_size,
        asymmetric=asymmetric,
        act_order=act_order,
        clip=clip,
        damping=damping,
        device=str(parse_device(device, "--device")),
        memory_limit=memory_limit,
        force=force,
        note=note,
        bar=progress_bar,
    )
