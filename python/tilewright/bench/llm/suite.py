"""Whole calls of `tw.LLM` in a8. Decode rows are per token."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import tilewright as tw
from tilewright import _core
from tilewright.bench.limits import Limit, read_rate
from tilewright.bench.llm import llama_cpp_peer
from tilewright.bench.llm.shapes import MODELS
from tilewright.bench.llm_models import write_random_int4
from tilewright.bench.race import Race

_PREFILL, _BATCH = 512, 8
_CHAT, _NEXT_MESSAGE = 2000, 32
_TOLERANCE = 0.09  # of a8's logits against fp32's, in relative L2
_RANDOM = np.random.default_rng(0)


def races(quick: bool) -> Iterator[Race]:
    for name in list(MODELS)[: 1 if quick else None]:
        with TemporaryDirectory() as folder:
            yield from _races_of(name, Path(folder))


def _fresh(tokens: int) -> list[int]:
    """Never seen before, so that no remembered prefix helps."""
    return [int(token) for token in _RANDOM.integers(40_000, size=tokens)]


def _generate(llm: Any, requests: int, prompt: int, new: int, start: list[int]) -> None:
    prompts = [start + _fresh(prompt) for _ in range(requests)]
    llm.generate(prompts, max_new_tokens=new, stop_token_ids=[])


def _races_of(name: str, folder: Path) -> Iterator[Race]:
    config, group_size, steps = MODELS[name]
    write_random_int4(config, folder, group_size)
    ids = _fresh(16)
    with tw.LLM(folder, precision="fp32") as exact:
        expected = exact.logits(ids)
    with tw.LLM(folder, precision="a8", batch_size=_BATCH) as llm:
        error = float(np.linalg.norm(llm.logits(ids) - expected) / np.linalg.norm(expected))

        def race(what: str, ours: Any, peers: dict[str, Any], **more: Any) -> Race:
            return Race(f"{name} {what}", "a8", ours, lambda: error, _TOLERANCE, peers, **more)

        run = partial(_generate, llm, start=[])
        threads = _core.describe()["threads"]
        with llama_cpp_peer.settings(config, folder / "peer.gguf", threads) as peers:
            prefill = {peer: partial(call, _PREFILL, 0) for peer, call in peers.items()}
            yield race("prefill", partial(run, 1, _PREFILL, 1), prefill)
            decode = {peer: partial(call, 1, steps - 1) for peer, call in peers.items()}
            limits = {"bandwidth": Limit.of(read_rate(1 << 30), llm.statistics()["weight_bytes"])}
            yield race("decode", partial(run, 1, 1, steps), decode, limits=limits, calls=steps)
        singly = {"one at a time": lambda: [run(1, 1, steps // 4) for _ in range(_BATCH)]}
        yield race(
            "8 at once", partial(run, _BATCH, 1, steps // 4), singly, calls=_BATCH * steps // 4
        )
        if name == next(iter(MODELS)):
            second = partial(_generate, llm, 1, _NEXT_MESSAGE, 1, _fresh(_CHAT))
            second()
            yield race("second turn", second, {"first turn": partial(run, 1, _CHAT, 1)})
