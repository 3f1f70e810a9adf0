"""`tw.LLM`."""

import os
import threading
import weakref
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from queue import SimpleQueue
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from tilewright import _core
from tilewright._arrays import Front
from tilewright._extras import require
from tilewright.llm import memory
from tilewright.llm.device import parse_device
from tilewright.llm.generation import Batch, Generation
from tilewright.llm.options import Options, check_integer
from tilewright.llm.result import Result
from tilewright.llm.worker import Report, Request, Worker, thread_setter

# Up to about this many rows, a step costs little more than reading the weights for one.
BATCH_SIZE = 8
_MAX_BATCH_SIZE = 1024

Prompt = str | Sequence[int] | NDArray[np.integer[Any]]
Messages = Sequence[Mapping[str, Any]]
Progress = Callable[[int, int], None]
_T = TypeVar("_T")


class LLM:
    """A language model from a Hugging Face folder or name, in floats or INT4.

    device         "cpu", "cuda" or "cuda:N"
    precision      of the activations: "fp32", "a16" or "a8"
    batch_size     requests that run at once; the others wait. 8 by default
    max_length     of a prompt plus its new tokens; by default the model's, or what fits in memory
    memory_limit   of the whole process, or of a GPU's memory, in bytes or as "10GiB"
    progress       called while loading, with the work done and the total

    Any number of threads may call it: their requests share the engine's steps.
    """

    def __init__(
        self,
        folder_or_hub_name: str | os.PathLike[str],
        *,
        device: str = "cpu",
        precision: str = "a16",
        batch_size: int | None = None,
        max_length: int | None = None,
        memory_limit: int | str | None = None,
        progress: Progress | None = None,
    ) -> None:
        require("llm", "tw.LLM")
        from tilewright.llm import families, loading, placement
        from tilewright.llm.checkpoint import Checkpoint
        from tilewright.llm.prompter import Prompter

        Front("LLM").choice("precision", precision, loading.PRECISIONS)
        where = parse_device(device)
        batch_size = BATCH_SIZE if batch_size is None else batch_size
        check_integer("batch_size", batch_size, 1, _MAX_BATCH_SIZE)
        limit = None if memory_limit is None else memory.parse_size(memory_limit, "memory_limit")
        checkpoint = Checkpoint(folder_or_hub_name)
        description = families.describe(checkpoint)
        length = description.max_positions if max_length is None else max_length
        check_integer("max_length", length, 1, description.max_positions)
        self.prompter = Prompter(
            checkpoint.folder, checkpoint.config, description.vocabulary, int(length)
        )
        self.batch_size, self.device = int(batch_size), str(where)
        may_shorten = max_length is None
        self._streamed_layers, plan = 0, None
        if where.is_gpu:
            self._streamed_layers, plan = placement.place(
                checkpoint,
                description,
                precision,
                where,
                batch_size=self.batch_size,
                length=self.max_length,
                limit=limit,
                may_shorten=may_shorten,
            )
        elif limit is not None:
            memory.check_weights(loading.weight_bytes(checkpoint, description, precision), limit)

        load = partial(loading.load_model, device=where, streamed_layers=self._streamed_layers)
        model = _on_own_thread(partial(load, checkpoint, description, precision), progress)
        model.release_pages()
        self._weight_bytes = model.nbytes
        plan = plan or memory.plan(
            model.core, self.batch_size, self.max_length, limit, may_shorten=may_shorten
        )
        self.prompter.max_length = plan.max_length
        engine = _core.Engine(
            model.core,
            batch_size=self.batch_size,
            chunk_tokens=plan.chunk_tokens,
            cache_bytes=plan.cache_bytes,
        )
        self.worker = Worker(engine, None if limit is None else model.release_pages)
        # Also runs at exit, since the interpreter must not end in the middle of a step.
        self._close = weakref.finalize(self, self.worker.close)

    @property
    def max_length(self) -> int:
        return self.prompter.max_length

    def generate(self, prompts: Sequence[Prompt], **options: Any) -> list[Result]:
        """Continues each text or list of token ids. All are checked before any runs.

        The options, with their defaults: max_new_tokens=32, stop_token_ids=None, stop=None,
        temperature=0.0, top_k=-1, top_p=1.0, seed=None, and the other fields of `Options`.
        """
        checked = Options(**options)
        generations = []
        for index, prompt in enumerate([prompts] if isinstance(prompts, str) else prompts):
            try:
                generations += self.prompter.completions(prompt, [checked])
            except ValueError as error:
                raise ValueError(f"prompts[{index}]: {error}") from None
        return self._results(generations)

    def stream(self, prompt: Prompt, **options: Any) -> Generator[Result, None, None]:
        """Yields a piece for each token. Closing or dropping the stream ends its request."""
        return self._pieces(self.prompter.completions(prompt, [Options(**options)]))

    def chat(
        self,
        messages: Messages,
        *,
        tools: Messages | None = None,
        chat_template_kwargs: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Result:
        """The assistant's next message. Messages and tools have OpenAI's form."""
        chats = self.prompter.chats(messages, [Options(**options)], tools, chat_template_kwargs)
        return self._results(chats)[0]

    def stream_chat(
        self,
        messages: Messages,
        *,
        tools: Messages | None = None,
        chat_template_kwargs: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Generator[Result, None, None]:
        """`chat` in pieces, as `stream` gives them."""
        chats = self.prompter.chats(messages, [Options(**options)], tools, chat_template_kwargs)
        return self._pieces(chats)

    def logits(self, ids: Prompt) -> NDArray[np.float32]:
        """[T, V]. Row t predicts token t + 1."""
        prompt = self.prompter.ids(ids)
        logits = np.empty((len(prompt), self.prompter.vocabulary), np.float32)
        self._results([Generation(Request(prompt, {"max_new_tokens": 0}, logits))])
        return logits

    def score(self, ids: Prompt) -> NDArray[np.float32]:
        """[T - 1]: the log-probability of each token but the first, given those before it."""
        options = {"max_new_tokens": 0, "logprobs": 0, "scores_prompt": True}
        [result] = self._results([Generation(Request(self.prompter.ids(ids), options))])
        return np.array([entry.logprob for entry in result.prompt_logprobs], np.float32)

    def statistics(self) -> dict[str, int]:
        """`weight_bytes`, `streamed_layers`, and the engine's requests, tokens and bytes."""
        model = {"weight_bytes": self._weight_bytes, "streamed_layers": self._streamed_layers}
        return model | self.worker.statistics

    def forget(self) -> None:
        """Drops the remembered prefixes, so that later prompts are computed in full."""
        self.worker.forget()

    def close(self) -> None:
        """Frees the model now instead of when it is collected. Unfinished calls fail."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def run(
        self, generations: Sequence[Generation], *, stream: bool = False
    ) -> Generator[tuple[int, Result], None, None]:
        """Runs what `prompter` made, and yields results or pieces as they come, by index."""
        reports: SimpleQueue[Report] = SimpleQueue()
        with closing(Batch(self.worker, generations, reports.put, stream=stream)) as batch:
            while batch.unfinished:
                if ready := batch.read(reports.get()):
                    yield ready

    def _results(self, generations: Sequence[Generation]) -> list[Result]:
        results = dict(self.run(generations))
        return [results[index] for index in range(len(generations))]

    def _pieces(self, generations: Sequence[Generation]) -> Generator[Result, None, None]:
        with closing(self.run(generations, stream=True)) as pieces:
            for _, piece in pieces:
                yield piece


def _on_own_thread(load: Callable[[Progress], _T], progress: Progress | None) -> _T:
    """Runs `load` on a thread that then ends, and its OpenMP team with it.

    An idle team would stay with the caller. libgomp counts it, finds more threads than cores, and
    lets the engine's team spin so briefly that it falls asleep once for each token.
    """
    abandoned = threading.Event()

    def report(done: int, total: int) -> None:
        if abandoned.is_set():
            raise CancelledError
        if progress is not None:
            progress(done, total)

    with ThreadPoolExecutor(1, initializer=thread_setter()) as pool:
        try:
            return pool.submit(load, report).result()
        finally:
            abandoned.set()  # as on Ctrl-C
