"""`tilewright eval`."""

import json
import math
from itertools import accumulate
from pathlib import Path
from typing import Annotated

import typer

from tilewright._extras import require
from tilewright._files import check_output, replacing
from tilewright.cli import language_model as shared
from tilewright.cli.options import Force


def evaluate(
    model: shared.Model,
    data: Annotated[
        Path,
        typer.Option(
            metavar="F", help='Lines of {"text": ...} or {"input_ids": [...]}, or plain text.'
        ),
    ],
    device: shared.DeviceName = "cpu",
    precision: shared.Activations = shared.Precision.A16,
    reference: Annotated[
        Path | None,
        typer.Option(metavar="REPORT", help="An earlier report, usually of the float model."),
    ] = None,
    max_delta_nll: Annotated[
        float | None,
        typer.Option(
            metavar="X", help="Exit with status 1 if the NLL is further above the reference's."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="REPORT", help="For the JSON.", show_default="standard output"
        ),
    ] = None,
    force: Force = False,
    memory_limit: shared.MemoryLimit = None,
) -> None:
    """Measure a model's negative log-likelihood (NLL) on a text, and what quantising cost."""
    require("llm", "tilewright eval")
    from tilewright.llm import quality
    from tilewright.llm.checkpoint import Checkpoint
    from tilewright.llm.corpus import Corpus
    from tilewright.llm.families import describe
    from tilewright.llm.prompter import Prompter

    if max_delta_nll is not None and (reference is None or not math.isfinite(max_delta_nll)):
        raise ValueError("--max-delta-nll must be a finite number, and needs --reference")
    if output is not None:
        check_output(output, force=force)
    corpus, checkpoint = Corpus(data), Checkpoint(model)
    shape = describe(checkpoint)
    prompter = Prompter(checkpoint.folder, checkpoint.config, shape.vocabulary, shape.max_positions)
    sequences = corpus.to_score(prompter)
    lengths = [len(ids) for ids in sequences]
    base = None
    if reference is not None:
        base = quality.reference_nll(reference, corpus.sha256, sum(lengths) - len(lengths))

    sums: list[float] = []
    starts = [0, *accumulate(lengths)]
    with shared.leaving_on_interrupt():
        llm = shared.load(model, device, precision, 1, max(lengths), memory_limit)
        with shared.progress_bar("scoring") as progress:
            for ids, done in zip(sequences, starts, strict=False):
                progress(done, starts[-1])
                sums.append(-float(llm.score(ids).sum(dtype=float)))
                llm.forget()
    report = quality.make_report(lengths, sums, corpus.sha256) | {"precision": precision.value}
    summary = f"NLL {report['mean_nll']:.5f} over {report['token_count']} tokens"
    if base is not None:
        report = quality.compare(report, base, max_delta_nll)
        summary += f", {report['delta_nll']:+.5f} from the reference"
    text = json.dumps(report, indent=2)
    if output is None:
        print(text)
    else:
        with replacing(output) as path:
            path.write_text(text + "\n")
    if not report.get("passed", True):
        raise RuntimeError(f"{summary}: over the limit of {max_delta_nll}")
    shared.note(summary)
