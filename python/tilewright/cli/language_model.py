"""What `generate`, `chat` and `serve` share: their options, loading, and the terminal."""

import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from typing import Annotated, Any

import typer

from tilewright.llm import LLM, Options
from tilewright.llm.device import parse_device
from tilewright.llm.memory import parse_size


class Precision(StrEnum):
    FP32 = "fp32"
    A16 = "a16"
    A8 = "a8"


Model = Annotated[str, typer.Argument(help="A Hugging Face folder, or a name on the Hub.")]
DeviceName = Annotated[
    str, typer.Option("--device", metavar="NAME", help="cpu, or a GPU: cuda or cuda:N.")
]
Activations = Annotated[
    Precision,
    typer.Option("--precision", case_sensitive=False, help="Of activations. a8 is the fastest."),
]
BatchSize = Annotated[int, typer.Option(min=1, help="Requests that run at once.")]
MaxLength = Annotated[
    int | None,
    typer.Option(
        min=1,
        help="The limit on a prompt plus its new tokens.",
        show_default="the model's, or what fits",
    ),
]
MemoryLimit = Annotated[
    str | None,
    typer.Option(metavar="SIZE", help="Of the whole process, or of a GPU's memory, such as 10GiB."),
]
MaxNewTokens = Annotated[int | None, typer.Option(min=0, help="The most tokens in an answer.")]
Temperature = Annotated[float | None, typer.Option(help="0 takes the likeliest token.")]
TopK = Annotated[int | None, typer.Option(help="Sample among this many tokens; -1 for all.")]
TopP = Annotated[float | None, typer.Option(help="Sample among tokens of this total probability.")]
Seed = Annotated[int | None, typer.Option(help="Makes sampling repeatable.")]

# A model's text must not move the cursor or otherwise command a terminal.
_CONTROLS = dict.fromkeys({*range(0x20), *range(0x7F, 0xA0)} - {ord("\n"), ord("\t")})


def load(
    model: str,
    device: str,
    precision: Precision,
    batch_size: int,
    max_length: int | None,
    memory_limit: str | None,
) -> LLM:
    limit = None if memory_limit is None else parse_size(memory_limit, "--memory-limit")
    where = parse_device(device, "--device")
    with progress_bar("loading") as progress:
        llm = LLM(
            model,
            device=str(where),
            precision=precision.value,
            batch_size=batch_size,
            max_length=max_length,
            memory_limit=limit,
            progress=progress,
        )
    if streamed := llm.statistics()["streamed_layers"]:
        note(f"{streamed} layers do not fit on {where} and are streamed, which slows every token.")
    return llm


def given_options(**flags: Any) -> dict[str, Any]:
    """Those that were typed, checked before the model takes its time to load."""
    given = {name: value for name, value in flags.items() if value is not None}
    Options(**given)
    return given


@contextmanager
def progress_bar(label: str, *, shown: bool = True) -> Iterator[Callable[[int, int], None]]:
    """Yields a function of the work done and the total. The bar appears with its first call."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    # Each redraw takes a core from the engine, so they are few.
    bar = Progress(console=console, transient=True, redirect_stdout=False, refresh_per_second=2)
    task = bar.add_task(label)

    def update(done: int, total: int) -> None:
        bar.update(task, completed=done, total=total)
        if shown and console.is_terminal:
            bar.start()

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()


@contextmanager
def leaving_on_interrupt() -> Iterator[None]:
    """An orderly exit waits for the engine's step, which takes a large model many seconds."""
    try:
        yield
    except KeyboardInterrupt:
        with suppress(OSError):
            sys.stdout.flush()
            note("")
        os._exit(130)


def show(text: str, file: Any = None) -> None:
    """Prints a piece of a model's text at once, in UTF-8 whatever the locale."""
    file = file or sys.stdout
    if isinstance(file, io.TextIOWrapper) and file.encoding != "utf-8":
        file.reconfigure(encoding="utf-8")
    print(text.translate(_CONTROLS) if file.isatty() else text, end="", file=file, flush=True)


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
