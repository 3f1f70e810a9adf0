"""Calibration text that a model writes itself.

It comes from a round-to-nearest copy, which fits in memory where the float model may not, and is
several times faster. Each sequence starts from a random token, so that they cover many subjects.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from tilewright import _core
from tilewright.llm.loading import load_model
from tilewright.llm.prompter import Prompter
from tilewright.llm.quantize.overlay import Overlay
from tilewright.llm.quantize.plan import Plan
from tilewright.llm.quantize.rtn import round_source

_LENGTH = 256
_BATCH = 32  # enough rows for products to be bound by arithmetic, with 2.5 GiB of cache on a 12B


def sample(
    plan: Plan, prompter: Prompter, tokens: int, progress: Callable[[int, int], None]
) -> list[list[int]]:
    """The same arguments give the same text."""
    overlay = Overlay(plan)
    for source in plan.sources:
        overlay.cover(source.linear, partial(round_source, plan, source))
    model = load_model(plan.checkpoint, plan.description, "a8", sources=overlay).core
    start = prompter.tokenizer.encode("") if prompter.tokenizer else []
    length = max(min(_LENGTH, prompter.max_length), len(start) + 2)
    cache = _BATCH * model.cache_bytes(length, _LENGTH)
    engine = _core.Engine(model, batch_size=_BATCH, chunk_tokens=_LENGTH, cache_bytes=cache)
    banned = [(token, -np.inf) for token in prompter.settings.suppressed]
    options = {"max_new_tokens": length - len(start) - 1, "temperature": 1.0, "logit_bias": banned}
    firsts = np.random.default_rng(0).integers(prompter.vocabulary, size=-(-tokens // length))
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
