"""Runs a request's generations, and sends their results whole or as server-sent events."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import ExitStack, suppress
from typing import Any, Protocol

from fastapi import Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from starlette.exceptions import HTTPException

from tilewright.llm import LLM, Result
from tilewright.llm.generation import Batch, Generation
from tilewright.llm.worker import Report
from tilewright.serving.errors import describe, json_response, to_json
from tilewright.serving.protocol import GenerationBody


class Exchange(Protocol):
    """A checked request to one of the routes, and how that route words its results."""

    id_prefix: str
    generations: list[Generation]

    @property
    def body(self) -> GenerationBody: ...

    def object_name(self) -> str: ...

    def choice(self, index: int, result: Result) -> dict[str, Any] | None:
        """For a whole result or a stream's next piece. None if a piece has nothing to show."""


class Answers:
    def __init__(self, llm: LLM, name: str) -> None:
        self._llm, self._name = llm, name
        self._inboxes: set[asyncio.Queue[Report | None]] = set()
        self._stopping = False

    def stop(self) -> None:
        """Ends every answer with an error, without waiting for the engine."""
        self._stopping = True
        for inbox in self._inboxes:
            inbox.put_nowait(None)

    async def respond(self, exchange: Exchange, cleanup: ExitStack) -> Response:
        """Closing `cleanup` frees the request's places in the engine."""
        head = {
            "id": f"{exchange.id_prefix}-{uuid.uuid4().hex}",
            "object": exchange.object_name(),
            "created": int(time.time()),
            "model": self._name,
        }
        results = self._results(exchange, cleanup)
        if exchange.body.stream:
            # The second header keeps nginx from holding the events back.
            headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
            events = _events(exchange, head, results)
            return StreamingResponse(events, headers=headers, media_type="text/event-stream")
        whole = {index: result async for index, result in results}
        return await run_in_threadpool(_whole_response, exchange, head, whole)

    async def _results(
        self, exchange: Exchange, cleanup: ExitStack
    ) -> AsyncIterator[tuple[int, Result]]:
        loop = asyncio.get_running_loop()
        inbox: asyncio.Queue[Report | None] = asyncio.Queue()

        def deliver(report: Report) -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(inbox.put_nowait, report)

        stream = bool(exchange.body.stream)
        batch = Batch(self._llm.worker, exchange.generations, deliver, stream=stream)
        self._inboxes.add(inbox)
        cleanup.callback(self._inboxes.remove, inbox)
        cleanup.callback(batch.close)
        while batch.unfinished:
            if self._stopping or (report := await inbox.get()) is None:
                raise HTTPException(503, "the server is shutting down")
            if ready := batch.read(report):
                yield ready


class _Usage:
    """A prompt counts once, however many answers it has."""

    def __init__(self, answers_per_prompt: int) -> None:
        self._answers_per_prompt = answers_per_prompt
        self._prompt = self._cached = self._completion = 0

    def add(self, index: int, result: Result) -> None:
        self._completion += len(result.token_ids)
        if result.finish_reason and index % self._answers_per_prompt == 0:
            self._prompt += result.prompt_tokens
            self._cached += result.cached_tokens

    def fields(self) -> dict[str, Any]:
        return {
            "prompt_tokens": self._prompt,
            "completion_tokens": self._completion,
            "total_tokens": self._prompt + self._completion,
            "prompt_tokens_details": {"cached_tokens": self._cached},
        }


def _whole_response(
    exchange: Exchange, head: dict[str, Any], results: dict[int, Result]
) -> Response:
    usage, choices = _Usage(exchange.body.n or 1), []
    for index, result in sorted(results.items()):
        usage.add(index, result)
        choices.append(exchange.choice(index, result))
    return json_response(head | {"choices": choices, "usage": usage.fields()})


async def _events(
    exchange: Exchange, head: dict[str, Any], pieces: AsyncIterator[tuple[int, Result]]
) -> AsyncIterator[str]:
    usage, options = _Usage(exchange.body.n or 1), exchange.body.stream_options
    reports_usage = options is not None and options.include_usage
    if reports_usage:
        head = head | {"usage": None}
    try:
        async for index, piece in pieces:
            usage.add(index, piece)
            if choice := exchange.choice(index, piece):
                yield _event(head | {"choices": [choice]})
        if reports_usage:
            yield _event(head | {"choices": [], "usage": usage.fields()})
    except (HTTPException, ValueError, RuntimeError, MemoryError) as error:
        yield _event(describe(error)[1])  # the status has long been sent
    yield "data: [DONE]\n\n"


def _event(body: dict[str, Any]) -> str:
    return f"data: {to_json(body)}\n\n"
