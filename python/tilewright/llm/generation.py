"""From the engine's events to results. This runs on the thread that made the request."""

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING

from tilewright import _core
from tilewright.llm.markers import find_first, safe_length
from tilewright.llm.reply import ReplyParser
from tilewright.llm.result import Logprob, Result
from tilewright.llm.worker import Job, Report, Request, Worker

if TYPE_CHECKING:
    from tilewright.llm.tokenizer import Detokenizer

_FINISH_REASONS = (None, "stop", "length")  # by Finish of src/llm/request.h
_FAILED = 3


class Generation:
    """One checked request, and its answer so far. It can be run once."""

    def __init__(
        self,
        request: Request,
        detokenizer: "Detokenizer | None" = None,
        stops: Collection[str] = (),
        reply: ReplyParser | None = None,
    ) -> None:
        self.request, self.stops = request, stops
        self._detokenizer, self._reply = detokenizer, reply
        self._wants_logprobs = request.options.get("logprobs", -1) >= 0
        self._held = ""  # may be the start of a stop string
        self._characters = 0
        self._called = False
        self._cached_tokens = 0
        self._piece = Result()

    @property
    def finished(self) -> bool:
        return self._piece.finish_reason is not None

    def advance(self, event: _core.Event, seconds: float) -> None:
        if event.finish == _FAILED:
            raise RuntimeError(
                "the model's logits are not finite; its weights may be damaged, "
                "or it may need the precision fp32"
            )
        piece, token = self._piece, event.token
        piece.seconds, piece.finish_reason = seconds, _FINISH_REASONS[event.finish]
        self._cached_tokens = max(self._cached_tokens, event.cached_tokens)
        is_new = token >= 0 and not event.is_prompt
        if is_new:
            piece.token_ids.append(token)
            piece.token_seconds.append(seconds)
        if token >= 0 and self._wants_logprobs:
            logprobs = piece.logprobs if is_new else piece.prompt_logprobs
            logprobs.append(Logprob(token, event.logprob, event.top, self._characters))
        if self._detokenizer is not None:
            text = self._detokenizer.push(token) if is_new else ""
            self._characters += len(text)
            self._write(self._before_stop(text, self._detokenizer.pending))

    def take(self) -> Result:
        """What has come since the last call."""
        piece, self._piece = self._piece, Result()
        piece.prompt_tokens, piece.cached_tokens = len(self.request.prompt), self._cached_tokens
        if self._detokenizer is None:
            piece.text = None  # type: ignore[assignment]
        return piece

    def _before_stop(self, text: str, pending: str) -> str:
        """The text that no stop string can claim any more. Finishes at a stop string."""
        text = self._held + text
        if self.stops and (found := find_first(text + pending, self.stops)):
            self._piece.finish_reason = "stop"
            return (text + pending)[: found[0]]
        if self.finished:
            return text + pending
        length = safe_length(text, self.stops)
        self._held = text[length:]
        return text[:length]

    def _write(self, text: str) -> None:
        piece = self._piece
        if self._reply is None:
            piece.text += text
            return
        self._reply.feed(text, piece, last=self.finished)
        self._called |= bool(piece.tool_calls)
        if self._called and piece.finish_reason == "stop":
            piece.finish_reason = "tool_calls"


class Batch:
    """Generations in flight. Whoever gets the worker's reports passes them to `read`."""

    def __init__(
        self,
        worker: Worker,
        generations: Sequence[Generation],
        deliver: Callable[[Report], None],
        *,
        stream: bool,
    ) -> None:
        self._worker, self._stream = worker, stream
        self.unfinished = {
            Job(generation.request, deliver, stream or bool(generation.stops)): (index, generation)
            for index, generation in enumerate(generations)
        }
        worker.submit(list(self.unfinished))

    def read(self, report: Report) -> tuple[int, Result] | None:
        """A generation's index with its next piece or, if not streaming, with its whole result."""
        if report.job not in self.unfinished:  # the engine ran on past a stop string
            return None
        if report.error is not None:
            raise report.error
        index, generation = self.unfinished[report.job]
        for event, seconds in report.events:
            generation.advance(event, seconds)
            if generation.finished:
                if not event.finish:
                    self._worker.cancel([report.job])
                del self.unfinished[report.job]
                return index, generation.take()
        return (index, generation.take()) if self._stream else None

    def close(self) -> None:
        if self.unfinished:
            self._worker.cancel(list(self.unfinished))
            self.unfinished.clear()
