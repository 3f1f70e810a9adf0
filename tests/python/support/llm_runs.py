"""Loads a folder and drives the engine itself, with no tokenizer in between."""

import numpy as np

from tilewright import _core
from tilewright.llm.checkpoint import Checkpoint
from tilewright.llm.device import parse_device
from tilewright.llm.families import describe
from tilewright.llm.loading import load_model


def load(folder, precision="fp32", device="cpu", *, streamed=False):
    """`streamed` is for all layers but the first."""
    checkpoint = Checkpoint(folder)
    description = describe(checkpoint)
    layers = len(description.layers) - 1 if streamed else 0
    return load_model(
        checkpoint, description, precision, device=parse_device(device), streamed_layers=layers
    )


def run(model, prompts, *, new_tokens=0, chunk_tokens=256, batch_size=1):
    """Each prompt's logits [T, V], and its greedy continuation."""
    engine = _core.Engine(
        model.core, batch_size=batch_size, chunk_tokens=chunk_tokens, cache_bytes=2**28
    )
    logits = [np.full((len(ids), model.core.vocabulary), np.nan, np.float32) for ids in prompts]
    tokens = {
        engine.submit(ids, {"max_new_tokens": new_tokens}, out): []
        for ids, out in zip(prompts, logits, strict=True)
    }
    running = len(prompts)
    while running:
        for event in engine.step():
            running -= bool(event.finish)
            if event.token >= 0:
                tokens[event.request].append(event.token)
    return logits, list(tokens.values())


def logits(folder, ids, precision="fp32"):
    return run(load(folder, precision), [ids])[0][0]


def prompt(length, seed=0):
    """Ids that no tiny model treats specially."""
    return np.random.default_rng(seed).integers(2, 97, length).tolist()


def distance(got, expected, *, is_mixture=False):
    """Relative L2. Rounding flips a mixture's routing at some tokens, so there the median row's."""
    axis = 1 if is_mixture else None
    return np.median(
        np.linalg.norm(got - expected, axis=axis) / np.linalg.norm(expected, axis=axis)
    )


def limit(precision, *, is_mixture=False):
    """On `distance`. transformers in bfloat16 is itself 0.025 from its float32 on a tiny Gemma."""
    return 0.15 if is_mixture else {"a16": 0.06, "a8": 0.09}[precision]
