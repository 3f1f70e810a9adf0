"""The thread that owns an engine. Other threads queue their commands, and are called back.

It does nothing but step and pass events on: their text is made by the threads that asked.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilewright import _core

# A token maps at least 64 KiB of the embedding's file, so between releases that grows by megabytes,
# and the system call is rare enough not to slow decoding.
_TOKENS_PER_RELEASE = 32


def thread_setter() -> Callable[[], None]:
    """Gives another thread this one's number of threads, which torch.set_num_threads changes."""
    return partial(_core.set_threads, _core.describe()["threads"])


class Request(NamedTuple):
    """The arguments of `_core.Engine.submit`."""

    prompt: list[int]
    options: dict[str, Any]
    logits: NDArray[np.float32] | None = None


class Report(NamedTuple):
    job: "Job"
    events: list[tuple[_core.Event, float]]  # each with the seconds since the job was made
    error: Exception | None = None


@dataclass(eq=False)
class Job:
    request: Request
    deliver: Callable[[Report], None]  # runs on the worker's thread, so it must not block or raise
    # Otherwise the events come together at the end: a thread that wakes for each token takes a core
    # from the engine.
    eager: bool
    started: float = field(default_factory=perf_counter)
    number: int = -1  # the engine's
    events: list[tuple[_core.Event, float]] = field(default_factory=list)


class Worker:
    def __init__(self, engine: _core.Engine, release_pages: Callable[[], None] | None) -> None:
        self.statistics = engine.statistics()  # as of the last step
        self._engine, self._release_pages = engine, release_pages
        self._released_at = 0
        self._jobs: dict[int, Job] = {}
        # The garbage collector cancels dropped streams, and only SimpleQueue is safe for that.
        self._commands: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._lock = threading.Lock()  # so that no job is queued behind the end
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="tilewright-llm", daemon=True)
        self._commands.put(thread_setter())
        self._thread.start()

    def submit(self, jobs: list[Job]) -> None:
        if not self._closed and not self._thread.is_alive():
            raise RuntimeError("an LLM does not survive a fork; make it in the child process")
        with self._lock:
            if self._closed:
                raise RuntimeError("the LLM is closed")
            self._commands.put(partial(self._start, jobs))

    def cancel(self, jobs: list[Job]) -> None:
        """Takes effect before the next step. Reports that are on their way still arrive."""
        self._commands.put(partial(self._stop, jobs))

    def forget(self) -> None:
        self._commands.put(lambda: self._engine.forget())

    def close(self) -> None:
        """Fails the unfinished jobs and frees the engine, once the current step is over."""
        with self._lock:
            self._closed = True
            self._commands.put(None)
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _run(self) -> None:
        while self._obey():
            try:
                self._step()
            except Exception as error:  # such as no memory; later requests may yet succeed
                self._fail_all(error)
        self._fail_all(RuntimeError("the LLM was closed"))
        del self._engine, self._release_pages

    def _obey(self) -> bool:
        """Runs commands until there are none and there is work. False at the end."""
        while not (self._jobs and self._commands.empty()):
            command = self._commands.get()
            if command is None:
                return False
            command()
            del command  # an idle worker must not keep a caller's arrays alive
            self.statistics = self._engine.statistics()
        return True

    def _start(self, jobs: list[Job]) -> None:
        for job in jobs:
            try:
                job.number = self._engine.submit(*job.request)
                self._jobs[job.number] = job
            except Exception as error:
                job.deliver(Report(job, [], error))

    def _stop(self, jobs: list[Job]) -> None:
        for job in jobs:
            if self._jobs.get(job.number) is job:
                self._engine.cancel(job.number)
                del self._jobs[job.number]

    def _step(self) -> None:
        events = self._engine.step()
        now = perf_counter()
        self.statistics = self._engine.statistics()
        computed = self.statistics["computed_tokens"]
        if self._release_pages and computed - self._released_at >= _TOKENS_PER_RELEASE:
            self._release_pages()
            self._released_at = computed
        for event in events:
            job = self._jobs.pop(event.request) if event.finish else self._jobs[event.request]
            job.events.append((event, now - job.started))
            if event.finish or (job.eager and not event.is_prompt):
                report, job.events = Report(job, job.events), []
                job.deliver(report)

    def _fail_all(self, error: Exception) -> None:
        jobs = list(self._jobs.values())
        self._stop(jobs)
        self.statistics = self._engine.statistics()
        for job in jobs:
            job.deliver(Report(job, [], error))
