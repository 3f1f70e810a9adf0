"""Splits a chat model's output, as it arrives, into reasoning, text and tool calls.

The result does not depend on where the output is cut into pieces. White space beside a tag belongs
to the tag, a reply without tags passes unchanged, and a malformed call stays in the text.
"""

from enum import Enum, auto

from tilewright.llm.markers import find_first, safe_length
from tilewright.llm.result import Result
from tilewright.llm.tool_calls import GEMMA_QUOTE, TAGS, Schemas, parse_calls

# <think> is ordinary text anywhere but at the start. Gemma's tags are special tokens.
_THINK, _CHANNEL, _CHANNEL_END = "<think>", "<|channel>thought", "<channel|>"
_REASONING_TAGS = {_THINK: "</think>", _CHANNEL: _CHANNEL_END}


class _Part(Enum):
    START = auto()
    TEXT = auto()
    REASONING = auto()
    CALL = auto()


class ReplyParser:
    """A template may end its `prompt` inside the reasoning. Without tools, no calls are sought."""

    def __init__(self, prompt: str, tools: Schemas) -> None:
        self._tools = tools
        self._part = _Part.START
        self._held = ""
        self._opening = ""  # of the current part, with the white space before it
        self._closing: str | None = None
        self._after_tag = False
        for tag in _REASONING_TAGS:
            if prompt.rstrip().endswith(tag):
                self._enter(tag)

    def tags(self) -> list[str]:
        """Those that must reach `feed` even if they are special tokens."""
        calls = [*TAGS, *filter(None, TAGS.values()), GEMMA_QUOTE] if self._tools else []
        return [_THINK, "<|channel>", *_REASONING_TAGS.values(), *calls]

    def feed(self, text: str, into: Result, *, last: bool) -> None:
        self._held += text
        if self._part is _Part.START and not self._start(last):
            return
        while found := find_first(self._held, self._awaited()):
            at, tag = found
            before, self._held = self._held[:at], self._held[at + len(tag) :]
            if self._part is _Part.CALL:
                self._end_call(before, tag, into)
            else:
                self._emit(before.rstrip(), into)
                self._enter(tag, space=before[len(before.rstrip()) :])
        if self._part is not _Part.CALL:
            safe = self._held[: safe_length(self._held, self._awaited())].rstrip()
            ready = self._held if last else safe
            self._held = self._held[len(ready) :]
            self._emit(ready, into)
        elif last:
            self._end_call(self._held, "", into)

    def _start(self, last: bool) -> bool:
        """Chooses the first part, once enough has come to tell."""
        start = self._held.lstrip()
        if start.startswith(_THINK):
            self._held = start.removeprefix(_THINK)
            self._enter(_THINK)
        elif _THINK.startswith(start) and not last:
            return False
        else:
            self._part = _Part.CALL if self._tools and start.startswith("{") else _Part.TEXT
        return True

    def _awaited(self) -> list[str]:
        if self._part is _Part.TEXT:
            return [_CHANNEL, _CHANNEL_END, *(TAGS if self._tools else ())]
        return [self._closing] if self._closing else []

    def _enter(self, tag: str, space: str = "") -> None:
        self._opening, self._after_tag = space + tag, True
        if tag in _REASONING_TAGS:
            self._part, self._closing = _Part.REASONING, _REASONING_TAGS[tag]
        elif tag in TAGS:
            self._part, self._closing = _Part.CALL, TAGS[tag]
        else:
            self._part = _Part.TEXT

    def _emit(self, text: str, into: Result) -> None:
        if self._after_tag:
            text = text.lstrip()
            self._after_tag = not text
        if self._part is _Part.REASONING:
            into.reasoning += text
        else:
            into.text += text

    def _end_call(self, body: str, closing: str, into: Result) -> None:
        calls = parse_calls(body, self._tools)
        # With no tag before it, JSON that names no tool is just an answer.
        if not self._opening and any(call.name not in self._tools for call in calls):
            calls = []
        into.tool_calls += calls
        if not calls:
            into.text += self._opening + body + closing
        self._part, self._after_tag = _Part.TEXT, bool(calls)
