"""/v1/chat/completions."""

import json
import uuid
from typing import Any

from tilewright.llm import Result, ToolCall
from tilewright.llm.prompter import Prompter
from tilewright.serving.logprobs import chat_form
from tilewright.serving.protocol import ChatBody


class Chat:
    id_prefix = "chatcmpl"

    def __init__(self, prompter: Prompter, content: bytearray) -> None:
        self.body = body = ChatBody.parse(content)
        self._tokenizer = prompter.tokenizer_for("a chat")
        if body.top_logprobs and not body.logprobs:
            raise ValueError("top_logprobs needs logprobs to be true")
        logprobs = (body.top_logprobs or 0) if body.logprobs else None
        choices = body.choices(prompter.settings.sampling, prompter.chat_eos, logprobs)
        self.generations = prompter.chats(
            body.messages, choices, body.offered_tools(), body.template_variables()
        )
        self._calls: dict[int, int] = {}  # by choice that has begun: how many were sent

    def object_name(self) -> str:
        return "chat.completion.chunk" if self.body.stream else "chat.completion"

    def choice(self, index: int, result: Result) -> dict[str, Any] | None:
        stream = self.body.stream
        message: dict[str, Any] = {}
        if index not in self._calls:
            message = {"role": "assistant", "content": None if result.tool_calls else ""}
        if result.text:
            message["content"] = result.text
        if result.reasoning:
            message["reasoning_content"] = result.reasoning
        sent = self._calls.get(index, 0)
        calls = result.tool_calls[: 1 - sent if self.body.parallel_tool_calls is False else None]
        self._calls[index] = sent + len(calls)
        if calls:
            message["tool_calls"] = [
                _call_fields(call) | ({"index": number} if stream else {})
                for number, call in enumerate(calls, sent)
            ]
        if not (message or result.logprobs or result.finish_reason):
            return None
        return {
            "index": index,
            "delta" if stream else "message": message,
            "logprobs": chat_form(self._tokenizer, result.logprobs) if self.body.logprobs else None,
            "finish_reason": result.finish_reason,
        }


def _call_fields(call: ToolCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
    return {"id": f"call_{uuid.uuid4().hex[:24]}", "type": "function", "function": function}
