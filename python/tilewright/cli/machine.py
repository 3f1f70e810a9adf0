"""`tilewright info` and `tilewright bench`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from tilewright import _machine
from tilewright import bench as suites
from tilewright._files import check_output
from tilewright.bench import report
from tilewright.bench.gemm import report as gemm_report
from tilewright.cli.options import AsJson, Force, Plot, check_plot


def info(as_json: AsJson = False) -> None:
    """Show the CPU, the instruction-set level in use, the measured peaks, and any GPUs."""
    facts = _machine.describe() | _machine.measure()
    facts["blas_library"] = str(_machine.BLAS_LIBRARY)
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    lines = {
        "Tilewright": facts["version"],
        "CPU": facts["cpu"],
        "Caches": f"L1 {facts['l1_bytes'] >> 10} KiB, L2 {facts['l2_bytes'] >> 10} KiB a core",
        "Level": f"{facts['isa']} (of {', '.join(facts['supported_isas'])})",
        "Threads": facts["threads"],
        "Vector peak": _rates(facts["peak_gflops"]),
        "Tile peak": _rates(facts["tile_peak_gflops"]) or "no tiles at this level",
        "Memory read": f"{facts['read_gb_per_s']:.0f} GB/s",
        "Drop-in BLAS": facts["blas_library"],
        "CUDA library": facts["cuda_library"] or "none",
    }
    if facts["isa_advice"]:
        lines["Level"] += f"; {facts['isa_advice']}"
    if facts["gpu"] is None:
        lines["GPU"] = f"none: {facts['no_gpu_because']}"
    for index, gpu in enumerate(facts["gpu"] or ()):
        lines[f"GPU {index}"] = (
            f"{gpu['name']}, sm_{gpu['capability']}, {gpu['multiprocessors']} multiprocessors, "
            f"{gpu['memory_bytes'] / 2**30:.0f} GiB"
        )
    for label, value in lines.items():
        print(f"{label:<12} {value}")


def _rates(rates: dict[str, float]) -> str:
    return ", ".join(f"{dtype} {rate:.0f} Gop/s" for dtype, rate in rates.items())


def bench(
    ops: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[OP]...", help=f"Any of {', '.join(suites.SUITES)}; default all but linpack."
        ),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Fewer workloads and rounds.")] = False,
    ablate: Annotated[
        bool, typer.Option("--ablate", help="Time each technique on and off, not the peers.")
    ] = False,
    as_json: AsJson = False,
    plot: Plot = None,
    csv: Annotated[
        Path | None, typer.Option(help="gemm only: write the HPC101 lab's CSV into this file.")
    ] = None,
    size: Annotated[
        int | None,
        typer.Option(min=16, max=16384, help="gemm only: run just its sweep, at this size."),
    ] = None,
    force: Force = False,
) -> None:
    """Check each workload, then time it beside the installed peers and the machine's limit."""
    check_plot(plot, force=force)
    modules = suites.choose(ops or [], quick=quick, ablate=ablate)
    only_gemm = list(modules) == ["gemm"]
    if (csv or size) and not only_gemm:
        raise ValueError("bench: --csv and --size need gemm as the only OP")
    if csv:
        check_output(csv, force=force)
    settings = {"size": size} if size else {}
    machine = _machine.describe()
    title = f"{machine['cpu']}, {machine['isa']}, {machine['threads']} threads"
    console, progress = Console(highlight=False, markup=False), Console(stderr=True)
    if not as_json:
        console.print(f"{title}. Each 'vs' is that runner's time divided by ours.", soft_wrap=True)
    results = []
    for op, module in modules.items():
        own = []
        # Redrawn only between races: a spinner's thread would take time from them.
        with progress.status(f"{op}...", refresh_per_second=0.2) as status:
            for result in suites.run({op: module}, quick=quick, **settings):
                own.append(result)
                status.update(f"{op}: {len(own)} done")
        if not as_json:
            tables = gemm_report.tables(own) if op == "gemm" else [report.table(op, own)]
            console.print(*tables, crop=False)
        results += own
    if as_json:
        print(json.dumps({"machine": machine, "results": [asdict(r) for r in results]}, indent=2))
    if csv:
        gemm_report.write_csv(results, csv)
    if plot:
        (gemm_report if only_gemm else report).plot(results, title, plot)
