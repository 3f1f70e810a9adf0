"""Results as a table and as a plot."""

from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.table import Table

from tilewright._files import replacing
from tilewright.bench.race import Result

_SHORT = {"float32": "f32", "bfloat16": "bf16", "float16": "f16"}


def _label(result: Result) -> str:
    return f"{result.workload} {_SHORT.get(result.dtype, result.dtype)}"


def _ratio(value: float) -> str:
    return f"{value:.2f}" if value < 10 else f"{value:.0f}"


def table(op: str, results: Sequence[Result]) -> Table:
    """One operator's results. A peer's column is its time divided by ours."""
    limits = dict.fromkeys(name for result in results for name in result.share_of)
    peers = dict.fromkeys(name for result in results for name in result.speedup_over)
    has_flops = any(result.gflops for result in results)
    notes = dict.fromkeys(result.details["note"] for result in results if "note" in result.details)
    grid = Table(box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0), caption=" ".join(notes))
    grid.add_column(op, no_wrap=True)
    headers = ["error", "ms", *(["GFLOP/s"] if has_flops else [])]
    for header in (*headers, *(f"of {name}" for name in limits), *(f"vs {name}" for name in peers)):
        grid.add_column(header, justify="right", min_width=max(map(len, header.split())))
    for result in results:
        cells = [f"{result.error:.0e}", f"{result.seconds * 1e3:.4g}"]
        cells += [f"{result.gflops or 0:.0f}"] if has_flops else []
        for names, ratios in ((limits, result.share_of), (peers, result.speedup_over)):
            cells += [_ratio(ratios[name]) if name in ratios else "" for name in names]
        grid.add_row(_label(result), *cells)
    return grid


def plot(results: Sequence[Result], title: str, path: Path) -> None:
    """A row per workload: how near its limit it runs, and how much faster than each peer."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 1.8 + 0.28 * len(results)), layout="constrained")
    shares, speedups = figure.subplots(1, 2, sharey=True)
    rows = range(len(results))
    shares.barh(rows, [min(result.share_of.values(), default=0) for result in results])
    shares.set_yticks(rows, [f"{result.op}: {_label(result)}" for result in results])
    shares.set(xlabel="share of the machine's limit", ylim=(len(results) - 0.5, -0.5))
    shares.axvline(1, color="grey", linewidth=1)
    for peer in dict.fromkeys(name for result in results for name in result.speedup_over):
        raced = [row for row in rows if peer in results[row].speedup_over]
        speedups.scatter([results[row].speedup_over[peer] for row in raced], raced, label=peer)
    speedups.set(xlabel="peer's time / ours", xscale="log")
    speedups.axvline(1, color="grey", linewidth=1)
    figure.legend(loc="outside right upper")
    figure.suptitle(title)
    with replacing(path) as temporary:
        figure.savefig(temporary)
