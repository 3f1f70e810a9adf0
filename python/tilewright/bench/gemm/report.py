"""The suite's results as tables, as a plot, and as the HPC101 lab's CSV."""

import csv
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Table

from tilewright._files import replacing
from tilewright.bench.race import Result

_HEADERS = ("terms", "products", "L2 error", "ms", "GFLOP/s", "of peak", "vs best native")
_CSV_COLUMNS = "size_M,size_N,size_K,method,splits,time_ms,gflops,max_abs_err,l2_rel_err"


def _grouped(results: Sequence[Result], detail: str) -> dict[Any, list[Result]]:
    return {key: list(group) for key, group in groupby(results, lambda r: r.details[detail])}


def _peak(results: Sequence[Result], name: str) -> float:
    """The rate of a peak loop in Gop/s, from an emulated run's share of it."""
    result = next(result for result in results if "int8 peak" in result.share_of)
    products: int = result.details["products"] if name == "int8 peak" else 1
    return products * (result.gflops or 0) / result.share_of[name]


def tables(results: Sequence[Result]) -> list[Table]:
    """One for each size. The best native DGEMM is, for a native one, the best of the others."""
    return [_table(size, group) for size, group in _grouped(results, "size").items()]


def _table(size: int, results: Sequence[Result]) -> Table:
    caption = (
        f"Peaks: int8 {_peak(results, 'int8 peak'):.0f} Gop/s, for an emulation's products "
        f"times its rate; f64 {_peak(results, 'f64 peak'):.0f}."
    )
    grid = Table(box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0), caption=caption, caption_justify="left")
    grid.add_column(f"gemm {size}³", no_wrap=True)
    for header in _HEADERS:
        grid.add_column(header, justify="right", min_width=max(map(len, header.split())))
    for result in results:
        grid.add_row(
            result.details["method"],
            str(result.details["terms"] or ""),
            str(result.details["products"] or ""),
            f"{result.error:.1e}",
            f"{result.seconds * 1e3:.5g}",
            f"{result.gflops:.1f}",
            f"{result.share_of.get('int8 peak', result.share_of['f64 peak']):.2f}",
            f"{min(result.speedup_over.values()):.2f}",
        )
    return grid


def write_csv(results: Sequence[Result], path: Path) -> None:
    with replacing(path) as temporary, temporary.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(_CSV_COLUMNS.split(","))
        for result in results:
            size, method, terms = (result.details[key] for key in ("size", "method", "terms"))
            errors = result.details["max_abs_error"], result.error
            figures = (f"{x:.6g}" for x in (result.seconds * 1e3, result.gflops, *errors))
            writer.writerow((size, size, size, method.replace(" ", "_"), terms, *figures))


def plot(results: Sequence[Result], title: str, path: Path) -> None:
    """The sweep: each scheme is a curve, and each native DGEMM a level."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    size, sweep = next(iter(_grouped(results, "size").items()))
    figure = Figure(figsize=(12, 4.8), layout="constrained")
    rates, errors = figure.subplots(1, 2, sharex=True)
    for index, (method, runs) in enumerate(_grouped(sweep, "method").items()):
        products = [run.details["products"] for run in runs]
        style: dict[str, Any] = {"label": method, "color": f"C{index}"}
        for axes, values in ((rates, [r.gflops for r in runs]), (errors, [r.error for r in runs])):
            if not any(products):
                axes.axhline(values[0], linestyle="--", linewidth=1, **style)
            elif method == "automatic":
                axes.plot(products, values, "*", markersize=14, zorder=3, **style)
            else:
                axes.plot(products, values, "o-", markersize=4, **style)

    counts = sorted({run.details["products"] for run in sweep} - {0})
    ceiling = [_peak(sweep, "int8 peak") / count for count in counts]
    rates.plot(counts, ceiling, color="grey", linewidth=1, label="int8 peak / products")
    rates.axhline(_peak(sweep, "f64 peak"), color="black", linewidth=1, label="f64 peak")
    rates.set(ylabel="GFLOP/s")
    errors.set(ylabel="relative L2 error against the exact product")
    ticks = [4, 8, 16, 32, 64]
    for axes in (rates, errors):
        axes.set(xlabel="INT8 products", xscale="log", yscale="log")
        axes.set_xticks(ticks, map(str, ticks))
        axes.set_xticks([], minor=True)
        axes.grid(alpha=0.3)
    rates.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    rates.yaxis.set_major_formatter("{x:g}")
    rates.yaxis.set_minor_formatter(NullFormatter())
    figure.legend(*rates.get_legend_handles_labels(), loc="outside right center")
    figure.suptitle(f"FP64 products of {size}³ on {title}")
    with replacing(path) as temporary:
        figure.savefig(temporary)
