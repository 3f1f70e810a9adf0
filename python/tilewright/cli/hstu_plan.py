"""`tilewright hstu plan`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table

from tilewright import _core, _machine
from tilewright._files import replacing
from tilewright.bench import limits
from tilewright.bench.hstu.workloads import WORKLOADS, Workload
from tilewright.cli.options import AsJson, Force, Plot, check_plot, whole_numbers
from tilewright.hstu import planning

_BATCHES = {name: batch for name, batch in WORKLOADS.items() if not batch.new_tokens}
_LIMIT = 1 << 16  # of heads, head size and workers


class Machine(StrEnum):
    cpu = "cpu"
    ascend = "ascend"


class DType(StrEnum):
    float32 = "float32"
    bfloat16 = "bfloat16"
    float16 = "float16"


def _count(text: str) -> Any:
    return typer.Option(min=1, max=_LIMIT, help=text)


def plan(
    lengths: Annotated[str | None, typer.Option(help="Sequence lengths, as 2048,310,64.")] = None,
    workload: Annotated[
        str | None, typer.Option(help=f"In place of --lengths: {', '.join(_BATCHES)}.")
    ] = None,
    targets: Annotated[str | None, typer.Option(help="One count for all, or one each.")] = None,
    heads: Annotated[int | None, _count("Default: the workload's, or 1.")] = None,
    head_dim: Annotated[int | None, _count("Default: the workload's, or 64.")] = None,
    workers: Annotated[int | None, _count("Default: this CPU's threads, or Ascend's 24.")] = None,
    machine: Annotated[Machine, typer.Option(case_sensitive=False)] = Machine.cpu,
    dtype: Annotated[DType, typer.Option(help="Ascend's is always 16 bits.")] = DType.float32,
    causal: bool = True,
    max_attn_len: Annotated[int, typer.Option(min=0, help="The window; 0 for none.")] = 0,
    as_json: AsJson = False,
    plot: Plot = None,
    force: Force = False,
) -> None:
    """Show the tile choice, and each scheduler's load per worker, for a batch and a machine."""
    check_plot(plot, force=force)
    batch = _batch(lengths, workload, targets)
    ascend = machine == Machine.ascend
    result = planning.plan(
        batch.lengths,
        batch.targets,
        planning.ASCEND_910B if ascend else _measured_rates(dtype),
        heads=heads or batch.heads,
        head_dim=head_dim or batch.dim,
        workers=workers or (24 if ascend else _core.describe()["threads"]),
        causal=causal,
        max_attn_len=min(max_attn_len, planning.MAX_LENGTH),
        dtype=dtype.value,
        ascend=ascend,
    )
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        _print(result)
    if plot:
        _plot(result, plot)


def _batch(lengths: str | None, workload: str | None, targets: str | None) -> Workload:
    if lengths is not None and workload is None:
        sizes = whole_numbers("plan: --lengths", lengths)
        batch = Workload(1, 64, max(sizes), sizes, (0,) * len(sizes))
    elif lengths is None and workload in _BATCHES:
        batch = _BATCHES[workload]
    else:
        raise ValueError(f"plan: give either --lengths, or --workload {'|'.join(_BATCHES)}")
    if targets is None:
        return batch
    counts = whole_numbers("plan: --targets", targets)
    counts *= len(batch.lengths) if len(counts) == 1 else 1
    if len(counts) != len(batch.lengths) or any(map(int.__gt__, counts, batch.lengths)):
        raise ValueError(
            f"plan: --targets must be 1 or {len(batch.lengths)} counts, none above its "
            f"sequence's length, got {targets!r}"
        )
    return Workload(batch.heads, batch.dim, batch.max_seq_len, batch.lengths, counts)


def _measured_rates(dtype: DType) -> planning.Rates:
    facts = _core.describe()
    loads = (
        limits.tile_peak(dtype) or limits.vector_peak(dtype),
        limits.read_rate(facts["threads"] * facts["l2_bytes"] // 2),
        limits.read_rate(_machine.MEMORY_BYTES),
    )
    return planning.Rates(*map(_machine.rate, loads))


def _table(first: str, *headers: str) -> Table:
    table = Table(first, box=box.SIMPLE_HEAD)
    for header in headers:
        table.add_column(header, justify="right")
    return table


def _print(result: dict[str, Any]) -> None:
    tiles = _table("queries x keys", "KiB", "flops/byte", "needs TB/s", "needs hit rate")
    for tile in result["candidates"]:
        tiles.add_row(
            f"{tile['queries']} x {tile['keys']}" + (" (chosen)" if not tiles.rows else ""),
            f"{tile['bytes'] >> 10}",
            f"{tile['intensity']:.1f}",
            f"{tile['needed_bandwidth'] / 1e12:.2g}",
            f"{tile['needed_hit_rate']:.0%}",
        )
    schedules = _table("scheduler", "makespan", "/ mean", "/ bound")
    schedules.add_column("load per worker")
    for name, schedule in result["schedules"].items():
        ratios = (f"{schedule[key]:.2f}" for key in ("over_mean", "over_bound"))
        schedules.add_row(
            name, str(schedule["makespan"]), *ratios, " ".join(map(str, schedule["loads"]))
        )
    summary = (
        "For these workers, tiles are {} x {}, in blocks of {} x {}. ".format(
            *result["tile"], *result["block"]
        )
        + f"There are {result['tasks']} tasks, the largest of {result['largest_task']} tiles. "
        "The bound is the larger of that and the mean load."
    )
    Console(highlight=False).print(tiles, summary, schedules)


def _plot(result: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(12, 6), layout="constrained")
    names = list(result["schedules"])
    axes = figure.subplot_mosaic([["tiles", *names[:2]], ["tiles", *names[2:]]])
    tiles = result["candidates"]
    axes["tiles"].barh(
        [f"{tile['queries']} x {tile['keys']}" for tile in tiles],
        [tile["intensity"] for tile in tiles],
        color=["C1"] + ["C0"] * (len(tiles) - 1),
    )
    axes["tiles"].set(title="tiles that fit (queries x keys)", xlabel="flops per byte")
    axes["tiles"].invert_yaxis()
    top = 1.05 * max(1, *(schedule["makespan"] for schedule in result["schedules"].values()))
    for name, schedule in result["schedules"].items():
        loads = schedule["loads"]
        axes[name].stairs(loads, [worker - 0.5 for worker in range(len(loads) + 1)], fill=True)
        axes[name].axhline(sum(loads) / len(loads), color="C1")
        axes[name].xaxis.set_major_locator(MaxNLocator(integer=True))
        title = f"{name}: {schedule['over_mean']:.2f} x the mean"
        axes[name].set(title=title, xlabel="worker", ylabel="tiles", ylim=(0, top))
    with replacing(path) as temporary:
        figure.savefig(temporary)
