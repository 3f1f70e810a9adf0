"""Calibration text that a model writes itself.

It comes from a round-to-nearest copy, which fits in memory where the float model may not, and is
several times faster. Each sequence starts from a random token, so that they cover many subjects.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from tilewright import _core
from tilewright.llm.loading import load_model
from tilewright.llm.placement import place
from tilewright.llm.prompter import Prompter
from tilewright.llm.quantize.overlay import rounded_to_nearest
from tilewright.llm.quantize.plan import Plan

_LENGTH = 256
_BATCH = 32  # enough rows for products to be bound by arithmetic, with 2.5 GiB of cache on a 12B


def lengths(prompter: Prompter, tokens: int) -> list[int]:
    """Of the sequences that `sample` gives."""
    length = max(min(_LENGTH, prompter.max_length), len(_start(prompter)) + 2)
    return [length] * -(-tokens // length)


def _start(prompter: Prompter) -> list[int]:
    return prompter.tokenizer.encode("") if prompter.tokenizer else []


def _engine(plan: Plan, length: int) -> "_core.Engine":
    overlay, device = rounded_to_nearest(plan), plan.device
    load = partial(load_model, plan.checkpoint, plan.description, "a8", sources=overlay)
    if device.is_gpu:
        streamed, (chunk, cache, _) = place(
            plan.checkpoint,
            plan.description,
            "a8",
            device,
            batch_size=_BATCH,
            length=length,
            limit=plan.memory_limit,
            may_shorten=False,
            sources=overlay,
        )
        model = load(device=device, streamed_layers=streamed).core
    else:
        model, chunk = load().core, _LENGTH
        cache = _BATCH * model.cache_bytes(length, chunk)
    return _core.Engine(model, batch_size=_BATCH, chunk_tokens=chunk, cache_bytes=cache)


def sample(
    plan: Plan, prompter: Prompter, tokens: int, progress: Callable[[int, int], None]
) -> list[list[int]]:
    """The same arguments give the same text, on a GPU if its memory holds the same batch."""
    start, wanted = _start(prompter), lengths(prompter, tokens)
    length = wanted[0]
    engine = _engine(plan, length)
    banned = [(token, -np.inf) for token in prompter.settings.suppressed]
    options = {"max_new_tokens": length - len(start) - 1, "temperature": 1.0, "logit_bias": banned}
    firsts = np.random.default_rng(0).integers(prompter.vocabulary, size=len(wanted))
    prompts = [[*start, int(first)] for first in firsts]
    texts = {engine.submit(ids, options | {"seed": i}, None): ids for i, ids in enumerate(prompts)}
    done, total = 0, len(texts) * (length - len(start) - 1)
    while done < total:
        for event in engine.step():
            if event.token < 0:
                raise ValueError("the model's logits are not finite; its weights may be damaged")
            texts[event.request].append(event.token)
            done += 1
        progress(done, total)
    return list(texts.values())
