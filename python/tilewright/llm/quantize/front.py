"""`quantize`, for Python and for the command."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from tilewright._arrays import Front
from tilewright._extras import require
from tilewright.llm.device import parse_device
from tilewright.llm.memory import parse_size
from tilewright.llm.options import check_integer

MAX_TOKENS, MAX_DAMPING = 2**24, 1000

Bar = Callable[[str], AbstractContextManager[Callable[[int, int], None]]]


def quantize(
    model: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    method: str = "gptq",
    calibration: str | os.PathLike[str] | None = None,
    calibration_tokens: int | None = None,
    group_size: int | None = None,
    asymmetric: bool = False,
    act_order: bool = True,
    clip: bool | None = None,
    damping: float = 0.01,
    device: str = "cpu",
    memory_limit: int | str | None = None,
    force: bool = False,
    note: Callable[[str], None] = lambda line: None,
    bar: Bar = lambda title: nullcontext(lambda done, total: None),
) -> None:
    """Writes an INT4 copy of a float model. The options are those of `tilewright quantize`.

    note   is given each line that the command would print
    bar    opens a stage by its title, and gives what to call with the work done and the total
    """
    require("llm", "quantize")
    from tilewright.llm.checkpoint import Checkpoint
    from tilewright.llm.corpus import Corpus
    from tilewright.llm.quantize import job
    from tilewright.llm.quantize.gptq import Settings
    from tilewright.llm.quantize.output import check_folder, claim
    from tilewright.llm.quantize.plan import make_plan

    Front("quantize").choice("method", method, ("gptq", "rtn"))
    if calibration_tokens is not None:
        check_integer("calibration_tokens", calibration_tokens, 1, MAX_TOKENS)
    if group_size is not None:
        check_integer("group_size", group_size, 1)
    if not 0 <= damping <= MAX_DAMPING:
        raise ValueError(f"damping must be a number from 0 to {MAX_DAMPING}, got {damping}")
    where = parse_device(device)
    limit = None if memory_limit is None else parse_size(memory_limit, "the memory limit")
    if limit is not None and not where.is_gpu:
        raise ValueError("the memory limit is of a GPU's memory, and the device is cpu; drop it")
    if calibration and method == "rtn":
        note("Note: rtn does not use --calibration")
    corpus = Corpus(Path(calibration)) if calibration and method == "gptq" else None
    checkpoint, folder = Checkpoint(model), Path(output)
    check_folder(folder, checkpoint, force=force)
    plan = make_plan(
        checkpoint, group_size, symmetric=not asymmetric, device=where, memory_limit=limit
    )
    for line in plan.notes:
        note(f"Note: {line}")
    screen = job.Screen(note, bar)
    with claim(folder) as claimed:
        if method == "rtn":
            job.run_rtn(plan, claimed, screen, clips=bool(clip))
        else:
            settings = Settings(act_order, clip is not False, damping)
            job.run_gptq(plan, claimed, screen, settings, corpus, calibration_tokens)
    note(f"{len(plan.sources)} linears, in groups of {plan.group_size}: the model is in {folder}")
