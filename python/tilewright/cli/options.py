"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from tilewright import _extras
from tilewright._files import check_output

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]
Plot = Annotated[Path | None, typer.Option(help="Draw a plot into this .png, .svg or .pdf file.")]
Force = Annotated[bool, typer.Option("--force", help="Replace an existing file.")]


def check_plot(path: Path | None, *, force: bool) -> None:
    """Refuses a plot that could not be written, before the work that it would show."""
    if path is None:
        return
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"--plot must name a .png, .svg or .pdf file, got {path}")
    _extras.require("plot", "--plot")
    check_output(path, force=force)
