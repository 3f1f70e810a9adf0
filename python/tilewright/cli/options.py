"""Options and output that several commands share."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from tilewright import _extras
from tilewright._files import check_output

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]
Plot = Annotated[Path | None, typer.Option(help="Draw a plot into this .png, .svg or .pdf file.")]
Force = Annotated[bool, typer.Option("--force", help="Replace an existing file.")]
ClusterName = Annotated[str, typer.Option(help="Clusters of different names do not touch.")]


def check_plot(
    path: Path | None, *, force: bool, option: str = "--plot", feature: str = "--plot"
) -> None:
    """Refuses a plot that could not be written, before the work that it would show."""
    if path is None:
        return
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"{option} must name a .png, .svg or .pdf file, got {path}")
    _extras.require("plot", feature)
    check_output(path, force=force)


def whole_numbers(option: str, text: str, least: int = 0) -> tuple[int, ...]:
    """From a list as people type it, such as 2048,310 or [2048, 310]."""
    if not re.fullmatch(r"[\[(]?\s*([0-9]{1,18}([,;\s]+|(?=[\])]?$)))+[\])]?", text.strip()):
        raise ValueError(f"{option} must be whole numbers and commas, got {text!r}")
    if re.search(r"[0-9],0[0-9]{2}\b", text):  # 2,048 is not the numbers 2 and 48
        raise ValueError(f"{option} must have no thousands separators, got {text!r}")
    numbers = tuple(map(int, re.findall("[0-9]+", text)))
    if min(numbers) < least:
        raise ValueError(f"{option} must be at least {least}, got {text!r}")
    return numbers


def print_columns(*rows: Sequence[str]) -> None:
    """A plain table that is never wrapped or cut, whatever the terminal's width."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
