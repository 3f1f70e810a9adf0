"""The `tilewright` command. Each module here defines commands and imports its work lazily."""

import sys

import typer

from tilewright import _programs
from tilewright._extras import MissingExtraError
from tilewright.cli import (
    bbh,
    chat,
    cluster,
    cluster_jobs,
    evaluate,
    generate,
    hstu_plan,
    machine,
    quantize,
    recommender,
    serve,
)

app = typer.Typer(
    help="Fused CPU kernels and the programs built on them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(machine.info)
app.command()(machine.bench)
app.command()(generate.generate)
app.command()(chat.chat)
app.command()(serve.serve)
app.command()(quantize.quantize)
app.command("eval")(evaluate.evaluate)
hstu = typer.Typer(
    help="Train and query an HSTU recommender, or plan its attention.", no_args_is_help=True
)
hstu.command()(recommender.train)
hstu.command()(recommender.recommend)
hstu.command()(hstu_plan.plan)
app.add_typer(hstu, name="hstu")
nodes = typer.Typer(help="Run a four-node Slurm cluster on this machine.", no_args_is_help=True)
nodes.command()(cluster.up)
nodes.command()(cluster.status)
nodes.command(context_settings={"allow_interspersed_args": False})(cluster.run)
nodes.command()(cluster_jobs.submit)
nodes.command()(cluster.down)
nodes.command()(cluster_jobs.model)
nodes.command()(cluster_jobs.check_model)
app.add_typer(nodes, name="cluster")
# Only for the list of commands: main() starts a program before any argument is parsed.
for name, program in _programs.PROGRAMS.items():
    app.command(name, help=program.summary)(lambda: None)


def main() -> None:
    """Runs a command. Status 2 is bad input and 1 a failed run; neither prints a traceback."""
    try:
        if sys.argv[1:3] == ["bbh", "plot"]:
            bbh.app(sys.argv[3:], prog_name="tilewright bbh plot")
        if sys.argv[1:] and sys.argv[1] in _programs.PROGRAMS:
            _programs.execute(sys.argv[1], sys.argv[2:])
        app()
    except (ValueError, OSError, MissingExtraError, RuntimeError, MemoryError) as error:
        print(f"tilewright: {error}", file=sys.stderr)
        bad_path = FileNotFoundError | IsADirectoryError | NotADirectoryError | PermissionError
        sys.exit(2 if isinstance(error, ValueError | MissingExtraError | bad_path) else 1)
