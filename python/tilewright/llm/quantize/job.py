"""A whole run of `tilewright quantize`: every check, then the rounding, then the model's folder."""

import errno
import hashlib
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from functools import partial
from time import perf_counter

import numpy as np

from tilewright import _core
from tilewright.llm.corpus import Corpus
from tilewright.llm.description import Tensor, parts
from tilewright.llm.prompter import Prompter
from tilewright.llm.quantize import device_memory, own_text
from tilewright.llm.quantize.finished import FinishedLayers
from tilewright.llm.quantize.gptq import Settings, quantize_layers
from tilewright.llm.quantize.output import Output, write_model
from tilewright.llm.quantize.plan import Plan
from tilewright.llm.quantize.rtn import round_model
from tilewright.llm.sources import Sources

# A token's hidden state takes 4 D bytes: this many make 1 GiB on a 12B. Sampling is slower per
# token than calibrating, so it stops sooner.
FILE_TOKENS, SAMPLED_TOKENS = 65536, 16384
_LONGEST = 2048  # of one sequence, as is customary: attention's cost grows with its square
_CHECKED_VALUES = 2**24  # at a time


@dataclass(frozen=True)
class Screen:
    note: Callable[[str], None]
    bar: Callable[[str], AbstractContextManager[Callable[[int, int], None]]]


def run_rtn(plan: Plan, output: Output, screen: Screen, *, clips: bool) -> None:
    if plan.device.is_gpu:
        device_memory.check(plan, device_memory.rtn_needs(plan))
    _check_finite(plan)
    with screen.bar("rounding") as progress:
        write_model(plan, round_model(plan, progress, clips=clips), output)


def run_gptq(
    plan: Plan,
    output: Output,
    screen: Screen,
    settings: Settings,
    corpus: Corpus | None,
    max_tokens: int | None,
) -> None:
    checkpoint, model = plan.checkpoint, plan.description
    longest = min(_LONGEST, model.max_positions)
    prompter = Prompter(checkpoint.folder, checkpoint.config, model.vocabulary, longest)
    tokens = max_tokens or (FILE_TOKENS if corpus else SAMPLED_TOKENS)
    sequences = corpus.to_calibrate(prompter, tokens) if corpus else []
    if corpus and not sequences:
        raise ValueError(f"{corpus.path} has no text")
    if sum(map(len, sequences)) > tokens:
        screen.note(f"Note: using only the text's first {tokens} tokens; see --calibration-tokens")
    sequences = _first(sequences, tokens)
    if plan.device.is_gpu:
        _check_gpu(plan, [len(ids) for ids in sequences] or own_text.lengths(prompter, tokens))
    text = hashlib.sha256(repr(sequences).encode()).hexdigest() if corpus else tokens
    finished = FinishedLayers(output.work, plan, {"text": text, **asdict(settings)})
    _check_room(plan, finished, output)
    _check_finite(plan)
    if len(finished):
        screen.note(f"Resuming after {len(finished)} finished layers, from {finished.folder}")
    elif finished.has_other_runs:
        screen.note("Note: an unfinished run had other settings or inputs, so this one starts anew")
    if not corpus:
        screen.note(f"No --calibration: the model writes {tokens} tokens of its own")
        with screen.bar("sampling") as progress:
            sample = partial(own_text.sample, plan, prompter, tokens, progress)
            sequences = _first(finished.text(sample), tokens)
    _warn_if_scarce(plan, sequences, screen)

    count, start = len(plan.layers), perf_counter()
    with screen.bar("quantising") as progress:
        progress(0, count)
        for report in quantize_layers(plan, sequences, settings, finished):
            seconds, start = perf_counter() - start, perf_counter()
            for warning in report.warnings:
                screen.note(f"Warning: {warning}")
            if not report.resumed:
                errors = ", ".join(f"{error:.3f}" for error in report.errors)
                screen.note(f"layer {report.index + 1}/{count}: error {errors}; {seconds:.1f} s")
            progress(report.index + 1, count)
    write_model(plan, finished.linears(), output)
    finished.remove()


def _first(sequences: list[list[int]], tokens: int) -> list[list[int]]:
    kept, room = [], tokens
    for ids in sequences:
        if room > 0:
            kept.append(ids[:room])
        room -= len(ids)
    return kept


def _warn_if_scarce(plan: Plan, sequences: list[list[int]], screen: Screen) -> None:
    distinct = {tuple(ids) for ids in sequences}
    tokens, widest = sum(map(len, distinct)), max(x.linear.inputs for x in plan.sources)
    if repeats := len(sequences) - len(distinct):
        screen.note(f"Warning: {repeats} of {len(sequences)} calibration sequences are repeats")
    if tokens < widest:
        screen.note(
            f"Warning: {tokens} distinct calibration tokens are fewer than a linear's {widest} "
            "inputs, so the result will suit other text less well; give more"
        )


def _check_gpu(plan: Plan, lengths: list[int]) -> None:
    device_memory.check(plan, device_memory.gptq_needs(plan, lengths))
    # The least work that needs cuBLAS, whose absence should not show only after sampling.
    _core.Factor(_core.Hessian(1, plan.device.index), group_size=1, act_order=False, damping=0)


def _check_finite(plan: Plan) -> None:
    sources = Sources(plan.checkpoint)
    tensors = [sources.tensor(tensor) for tensor in parts(plan.description, Tensor)]
    tensors += [x for source in sources.linears(plan.description) for x in source.tensors.values()]
    for stored in dict.fromkeys(tensors):
        values = stored.read().reshape(-1)
        for first in range(0, len(values), _CHECKED_VALUES):
            if not np.isfinite(values[first : first + _CHECKED_VALUES]).all():
                fault = "weights must be finite, got a NaN or an infinity"
                raise ValueError(f"{stored.path}: {stored.name}: {fault}")


def _check_room(plan: Plan, finished: FinishedLayers, output: Output) -> None:
    """The finished layers and the model exist together at the end."""
    floats = sum(source.tensors["matrix"].nbytes for source in plan.sources)
    kept = sum(stored.nbytes for stored in plan.checkpoint.tensors.values()) - floats
    # Half a byte for each code, and at most 5 for a group's scale and zero.
    sizes = [
        sum(x.linear.outputs * x.linear.inputs for x in layer) * (0.5 + 5 / plan.group_size)
        for layer in plan.layers
    ]
    needed = kept + sum(sizes) + sum(sizes[len(finished) :])
    if needed > (free := shutil.disk_usage(output.work).free):
        sizes_text = f"{needed / 2**30:.2f} GiB, and its disk has {free / 2**30:.2f} free"
        raise OSError(errno.ENOSPC, f"quantising needs {sizes_text}")
