"""`tilewright bbh plot`. The other `bbh` commands belong to the native program."""

from pathlib import Path
from typing import Annotated

import typer

from tilewright.cli.options import Force, check_plot

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def plot(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a run.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", help="A .png, .svg or .pdf file; DIR/plot.png if not given."
        ),
    ] = None,
    force: Force = False,
) -> None:
    """Draw a run's orbits, constraints and waveform."""
    if not (folder / "case.toml").is_file():
        raise ValueError(f"{folder} is not the folder of a run: it has no case.toml")
    path = output or folder / "plot.png"
    check_plot(path, force=force, option="-o", feature="bbh plot")
    from tilewright._bbh_plot import draw

    draw(folder, path)
    print(f"wrote {path}")
