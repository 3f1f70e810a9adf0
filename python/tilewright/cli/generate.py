"""`tilewright generate`."""

import json
import sys
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any, TextIO

import typer

from tilewright._extras import require
from tilewright._files import check_output, replacing
from tilewright.cli import language_model as shared
from tilewright.cli.options import Force
from tilewright.llm import LLM
from tilewright.llm.request_file import RequestFile, result_line, summary

# Nobody waits for a single answer of a file, so larger steps are the better trade.
_BATCH_SIZE = 16


def generate(
    model: shared.Model,
    prompt: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Continue this text, with no chat template.")
    ] = None,
    requests: Annotated[
        Path | None, typer.Option(metavar="F.jsonl", help="Answer a request on each line.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="For --requests.", show_default="standard output"),
    ] = None,
    force: Force = False,
    max_new_tokens: shared.MaxNewTokens = 32,
    temperature: shared.Temperature = 0,
    top_k: shared.TopK = -1,
    top_p: shared.TopP = 1,
    seed: shared.Seed = None,
    stop: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="End before this. May be repeated.")
    ] = None,
    device: shared.DeviceName = "cpu",
    precision: shared.Activations = shared.Precision.A16,
    batch_size: shared.BatchSize = _BATCH_SIZE,
    max_length: shared.MaxLength = None,
    memory_limit: shared.MemoryLimit = None,
) -> None:
    """Continue a prompt, or a file of them.

    A line of the file is like {"prompt": "Once upon", "max_new_tokens": 16}.
    What it leaves out is taken from these options.
    """
    require("llm", "tilewright generate")
    if (prompt is None) == (requests is None):
        raise ValueError("give exactly one of --prompt and --requests")
    if output is not None:
        if requests is None:
            raise ValueError("-o is for --requests; the text for --prompt goes to standard output")
        check_output(output, force=force)
    sampling = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "seed": seed}
    options = shared.given_options(max_new_tokens=max_new_tokens, stop=stop, **sampling)
    file = None if requests is None else RequestFile(requests, options)
    if file is not None and file.ignored_keys:
        shared.note(f"Ignoring the keys {', '.join(map(repr, sorted(file.ignored_keys)))}")

    with shared.leaving_on_interrupt():
        llm = shared.load(model, device, precision, batch_size, max_length, memory_limit)
        if file is None:
            totals = _continue(llm, prompt or "", options)
        elif output is None:
            totals = _answer(llm, file, sys.stdout)
        else:
            with replacing(output) as path, path.open("w", encoding="utf-8") as results:
                totals = _answer(llm, file, results)
        shared.note(json.dumps(totals))


def _continue(llm: LLM, prompt: str, options: dict[str, Any]) -> dict[str, Any]:
    started, tokens = perf_counter(), 0
    for piece in llm.stream(prompt, **options):
        shared.show(piece.text)
        tokens += len(piece.token_ids)
    shared.show("\n")
    return summary(1, tokens, perf_counter() - started, llm.batch_size)


def _answer(llm: LLM, file: RequestFile, results: TextIO) -> dict[str, Any]:
    """Writes each result as soon as those before it are written."""
    started, tokens, written = perf_counter(), 0, 0
    generations = file.generations(llm)
    early = {}
    with shared.progress_bar("generating", shown=not results.isatty()) as progress:
        progress(0, len(generations))
        for index, result in llm.run(generations):
            tokens += len(result.token_ids)
            early[index] = result_line(index, result, llm.statistics())
            while written in early:
                print(json.dumps(early.pop(written)), file=results, flush=True)
                written += 1
            progress(written + len(early), len(generations))
    return summary(written, tokens, perf_counter() - started, llm.batch_size)
