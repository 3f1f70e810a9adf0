"""`tilewright cluster submit`, `model` and `check-model`."""

import json
import math
import re
import signal
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from tilewright.cli.options import AsJson, ClusterName, Force, print_columns, whole_numbers
from tilewright.cluster import jobs, model_check, sweep
from tilewright.cluster import model as time_model
from tilewright.cluster.nodes import SHARED, Cluster

Grids = Annotated[str, typer.Option(help="Process grids, as 2x2,1x4.")]
Size = Annotated[int, typer.Option(min=1, max=10**9, help="The matrix's order.")]
Block = Annotated[int, typer.Option(min=1, max=10**9, help="The block size.")]


def submit(
    script: Annotated[
        Path | None, typer.Argument(help="A job script. Without one, a Linpack sweep.")
    ] = None,
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[-- ARG ...]", help="For the script.")
    ] = None,
    name: ClusterName = "mini",
    copy: Annotated[
        list[Path] | None, typer.Option(help=f"A file to copy into {SHARED} first.")
    ] = None,
    n: Annotated[str | None, typer.Option(help="Sizes, as 2000,4000. Default: 2000.")] = None,
    nb: Annotated[str | None, typer.Option(help="Block sizes, as 64,128. Default: 128.")] = None,
    grid: Annotated[str | None, typer.Option(help="Grids, as 2x2,1x4. Default: 2x2.")] = None,
    bind: Annotated[
        str | None, typer.Option(help="none, core or none,core. Default: none.")
    ] = None,
    timeout: Annotated[
        int, typer.Option(min=0, help="Seconds for each job, queueing too; 0 for no limit.")
    ] = 3600,
    as_json: AsJson = False,
    force: Force = False,
) -> None:
    """Run a job script, or a Linpack sweep, through sbatch, and show its output."""
    cluster = Cluster(name)
    _end_by_exception()
    if script is not None:
        if as_json or (n, nb, grid, bind) != (None,) * 4:
            raise ValueError("--n, --nb, --grid, --bind and --json are for a sweep, not a script")
        text = jobs.read_script(cluster, script)
        jobs.copy_in(cluster, copy or [], force=force)
        job = jobs.submit(cluster, script.name, text, arguments or [])
        _say(f"Submitted job {job}.")
        outcome = jobs.follow(cluster, job, timeout, _show)
        _say(str(outcome))
        raise typer.Exit(outcome.status)

    plan = sweep.Sweep(
        whole_numbers("--n", "2000" if n is None else n),
        whole_numbers("--nb", "128" if nb is None else nb, least=1),
        _grids("2x2" if grid is None else grid),
        re.split(r"[,;\s]+", (bind or "none").strip().lower()),
    )
    jobs.copy_in(cluster, copy or [], force=force)
    runs = sweep.run(cluster, plan, timeout, (lambda _: None) if as_json else _show, _say)
    if as_json:
        print(json.dumps({"runs": [asdict(run) for run in runs]}, indent=2))
    else:
        _summarise(runs)
    raise typer.Exit(0 if all(run.passed for run in runs) else 1)


def model(
    n: Size,
    gflops: Annotated[float, typer.Option(help="Linpack's rate on one rank.")],
    latency_us: Annotated[float, typer.Option(help="Of a short message, one way.")],
    gbit: Annotated[float, typer.Option(help="Each rank's link, in Gbit/s.")],
    nb: Block = 256,
    grid: Grids = "1x1,1x2,2x2,2x4,4x4,4x8,8x8",
    as_json: AsJson = False,
) -> None:
    """Project Linpack's time on any number of nodes and any network. Needs no cluster."""
    hardware = time_model.Hardware(
        _positive("--gflops", gflops),
        _positive("--latency-us", latency_us),
        _positive("--gbit", gbit),
    )
    rows = []
    for p, q in _grids(grid):
        time = time_model.predict(n, nb, (p, q), hardware)
        rate = time_model.flops(n) / time.total / 1e9
        rows.append(
            {"p": p, "q": q, "seconds": time.total, **asdict(time), "gflops": rate}
            | {"efficiency": rate / (p * q * gflops), "gib_per_rank": 8 * n**2 / (p * q) / 2**30}
        )
    if as_json:
        print(json.dumps({"measured": False, "n": n, "nb": nb, "projections": rows}, indent=2))
        return
    print(f"Projected by a model, not measured, for N = {n} and NB = {nb}:")
    columns = {
        "grid": "{p}x{q}",
        "seconds": "{seconds:.2f}",
        "computing": "{compute:.2f}",
        "bandwidth": "{bandwidth:.2f}",
        "latency": "{latency:.2f}",
        "GFLOPS": "{gflops:.1f}",
        "efficiency": "{efficiency:.0%}",
        "GiB a rank": "{gib_per_rank:.2f}",
    }
    _print_table(columns, rows)


def check_model(
    name: ClusterName = "mini",
    n: Size = 4000,
    nb: Block = 128,
    grid: Grids = "1x2,2x1,2x2",
    gbit: Annotated[
        list[float] | None, typer.Option(help="A limit for the links. Default: 1 and 0.25.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, max=sweep.MAX_VALUES, help="The best counts.")] = 3,
    as_json: AsJson = False,
) -> None:
    """Time Linpack on the cluster with its links slowed, beside what the model says."""
    _end_by_exception()
    limits = [_positive("--gbit", limit) for limit in gbit or (1, 0.25)]
    rows = []
    for row in model_check.compare(Cluster(name), n, nb, _grids(grid), limits, rounds):
        rows.append(asdict(row) | {"ratio": row.model_seconds / row.measured_seconds})
        _say(f"Timed {row.p}x{row.q} at {row.hardware.gbit_per_s:.2f} Gbit/s.")
    if as_json:
        print(json.dumps({"n": n, "nb": nb, "runs": rows}, indent=2))
        return
    columns = {
        "grid": "{p}x{q}",
        "GFLOPS a rank": "{hardware[gflops]:.1f}",
        "latency, us": "{hardware[latency_us]:.0f}",
        "Gbit/s": "{hardware[gbit_per_s]:.2f}",
        "measured, s": "{measured_seconds:.2f}",
        "model, s": "{model_seconds:.2f}",
        "model / measured": "{ratio:.2f}",
    }
    _print_table(columns, rows)


def _end_by_exception() -> None:
    """So that a killed command cancels its job, as Ctrl-C does."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


def _show(output: bytes) -> None:
    sys.stdout.buffer.write(output)
    sys.stdout.buffer.flush()


def _say(line: str) -> None:
    print(line, file=sys.stderr)


def _summarise(runs: list[sweep.Run]) -> None:
    """In lines that scripts will not take for HPL's."""
    best = max((run for run in runs if run.passed), key=lambda run: run.gflops, default=None)
    columns = {
        "N": "{n}",
        "NB": "{nb}",
        "grid": "{p}x{q}",
        "binding": "{binding}",
        "GFLOPS": "{gflops:.2f}",
        "residual": "{residual:.2g}",
        "check": "{check}",
    }
    rows = [
        asdict(run) | {"check": "ok, best" if run is best else "ok" if run.passed else "wrong"}
        for run in runs
    ]
    print()
    _print_table(columns, rows)


def _print_table(columns: dict[str, str], rows: list[dict[str, Any]]) -> None:
    """`columns` has each heading with the format of its cells."""
    cells = ([cell.format(**row) for cell in columns.values()] for row in rows)
    print_columns(list(columns), *cells)


def _grids(text: str) -> list[time_model.Grid]:
    grid = r"([1-9][0-9]{0,5})\s*[xX*\N{MULTIPLICATION SIGN}]\s*([1-9][0-9]{0,5})"
    if not re.fullmatch(rf"\s*({grid}([,;\s]+|$))+", text):
        raise ValueError(f"--grid must list grids such as 2x2,1x4, got {text!r}")
    return [(int(p), int(q)) for p, q in re.findall(grid, text)]


def _positive(option: str, value: float) -> float:
    if not (math.isfinite(value) and value > 0):
        raise ValueError(f"{option} must be above 0, got {value:g}")
    return value
