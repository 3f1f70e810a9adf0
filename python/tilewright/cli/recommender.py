"""`tilewright hstu train` and `tilewright hstu recommend`."""

import io
import sys
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tilewright._extras import require
from tilewright._files import check_output, replacing
from tilewright.recommender.recipe import EPOCHS, Config

if TYPE_CHECKING:
    from tilewright.recommender.job import Job

Columns = Annotated[
    str | None,
    typer.Option(
        metavar="USER,ITEM,TIME",
        help="The log's columns, by name or by number from 1, if its header does not tell.",
    ),
]
TimeFormat = Annotated[
    str | None,
    typer.Option(
        metavar="FORMAT",
        help="For ambiguous times: s, ms, us, ns, serial, or a pattern such as '%d/%m/%Y %H:%M'.",
    ),
]


def train(
    log: Annotated[Path, typer.Argument(help="A table with a user, an item and a time per row.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for the model.")
    ],
    columns: Columns = None,
    time_format: TimeFormat = None,
    config: Annotated[
        Config | None, typer.Option(help="2 layers or 8.", show_default=Config.BASE.value)
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(min=1, help="Passes over the users.", show_default=str(EPOCHS))
    ] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, help="Fixes every random draw.", show_default="0")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue from DIR's checkpoint, with its settings.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace a run that is in DIR.")] = False,
) -> None:
    """Train a next-item model on an interaction log, and test it on each user's last event."""
    require("recommender", "tilewright hstu train")
    from tilewright.recommender.evaluation import METRICS
    from tilewright.recommender.job import Job, check_folder
    from tilewright.recommender.log import read_log

    check_folder(output, resume=resume, force=force)
    events = read_log(log, columns, time_format)
    job = Job(events, output, config=config, epochs=epochs, seed=seed, resume=resume)
    _note(
        f"{len(events.sequences.items):,} events, {len(events.users):,} users, "
        f"{len(events.items):,} items"
    )
    try:
        metrics = _run_with_progress(job)
    except KeyboardInterrupt:
        _note("Interrupted. Run again with --resume to continue from the last finished epoch.")
        raise typer.Exit(130) from None
    print(f"{'':<10}", *(f"{name.upper():>8}" for name in METRICS))
    for ranking in ("model", "popularity"):
        print(f"{ranking:<10}", *(f"{metrics[ranking][name]:8.4f}" for name in METRICS))
    _note(f"The model and its metrics are in {output}")


def recommend(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder that `train` wrote.")],
    history: Annotated[
        Path, typer.Option(metavar="LOG", help="The events of the users to recommend to.")
    ],
    k: Annotated[int, typer.Option("-k", min=1, help="Items per user.")] = 10,
    at: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="The time of the request, as in the log or an ISO date. Later events are ignored.",
            show_default="each user's last event",
        ),
    ] = None,
    include_seen: Annotated[
        bool, typer.Option("--include-seen", help="Also offer items from the user's history.")
    ] = False,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The CSV file.", show_default="standard output"),
    ] = None,
    spreadsheet: Annotated[
        bool,
        typer.Option("--spreadsheet", help="Put ' before every id, so that 007 is not read as 7."),
    ] = False,
    columns: Columns = None,
    time_format: TimeFormat = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the CSV file.")] = False,
) -> None:
    """Write each user's best next items as CSV: user, rank, item, score.

    New users are served like any other.
    Events with an item unknown to the model are skipped.
    A user left with no events gets the most popular items.
    """
    require("recommender", "tilewright hstu recommend")
    from tilewright.recommender.csv_output import first_respelled, write_csv
    from tilewright.recommender.log import read_log
    from tilewright.recommender.recommending import Request
    from tilewright.recommender.storage import load_model

    if output is not None:
        check_output(output, force=force)
    request_time = None if at is None else _request_time(at, time_format)
    trained = load_model(folder)
    events = read_log(history, columns, time_format)
    request = Request(trained, events, request_time)
    for what, count in {
        "Events after --at, ignored": request.later_events,
        "Events with an item unknown to the model, skipped": request.unknown_events,
        "Users with no usable event, given the most popular items": request.cold_users,
    }.items():
        if count:
            _note(f"{what}: {count:,}")
    if not spreadsheet and (id_ := first_respelled(chain(events.users, trained.items))):
        _note(f"A spreadsheet may read ids such as {id_} as numbers; --spreadsheet prevents that.")

    rows = request.top(k, include_seen=include_seen)
    encoding = "utf-8-sig" if spreadsheet else "utf-8"  # Excel needs the mark to see UTF-8
    if output is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding=encoding)
        write_csv(rows, sys.stdout, guard_all=spreadsheet)
    else:
        with replacing(output) as path, path.open("w", encoding=encoding, newline="") as file:
            write_csv(rows, file, guard_all=spreadsheet)


def _request_time(at: str, time_format: str | None) -> int:
    """`--at` in seconds. It may be spelled as the log's times are, or in any unambiguous way."""
    from tilewright.recommender.times import MICROSECONDS, TimeError, parse_times

    if time_format is not None:
        with suppress(TimeError):
            return int(parse_times([at.strip()], time_format)[0]) // MICROSECONDS
    try:
        return int(parse_times([at.strip()])[0]) // MICROSECONDS
    except TimeError:
        raise ValueError(
            f"--at {at!r} is ambiguous or not a time; write it like 2024-03-09T13:30:00"
        ) from None


def _run_with_progress(job: "Job") -> dict[str, Any]:
    """Shows a bar on a terminal, and nothing elsewhere."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    steps = job.trainer.steps_per_epoch
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        done = len(job.trainer.losses) * steps
        task = progress.add_task("starting", total=job.epochs * steps, completed=done)

        def after_step() -> None:
            losses = job.trainer.losses
            loss = f", loss {losses[-1]:.3f}" if losses else ""
            label = f"epoch {len(losses) + 1}/{job.epochs}{loss}"
            progress.update(task, advance=1, description=label)

        return job.run(after_step)


def _note(message: str) -> None:
    print(message, file=sys.stderr)
