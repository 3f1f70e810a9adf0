"""The bodies of tool calls, as each family of models writes them.

Qwen3, Hermes   <tool_call>{"name": "f", "arguments": {"a": "x"}}</tool_call>
Qwen3.5         <tool_call><function=f><parameter=a>x</parameter></function></tool_call>
Gemma 4         <|tool_call>call:f{a:<|"|>x<|"|>}<tool_call|>
Llama 3         {"name": "f", "parameters": {"a": "x"}}   alone, or after <|python_tag|>

The forms cannot be mistaken for each other, so no model needs to say which is its own.
"""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from reprlib import repr as brief
from typing import Any

# What opens a call, and what closes it, if not the end of the reply.
TAGS = {"<tool_call>": "</tool_call>", "<|tool_call>": "<tool_call|>", "<|python_tag|>": None}
GEMMA_QUOTE = '<|"|>'

_GEMMA_CALL = re.compile(r"call:([^\s{]+)\s*(\{.*\})", re.DOTALL)
_GEMMA_KEY = re.compile(r'(?<=[{,])([^{}\[\],:"]+):')
_XML_CALL = re.compile(r"<function=([^>\n]+)>(.*)</function>", re.DOTALL)
_XML_PARAMETER = re.compile(r"<parameter=([^>\n]+)>\n?(.*?)\n?</parameter>", re.DOTALL)
# Templates print these values as Python does, and models follow them.
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}

Schemas = dict[str, Mapping[str, Any]]  # by tool: each parameter's JSON schema


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict[str, Any]


def schemas_of(tools: Sequence[Any]) -> Schemas:
    schemas: Schemas = {}
    for tool in tools:
        match tool.get("function", tool) if isinstance(tool, Mapping) else None:
            case {"name": str(name), "parameters": {"properties": Mapping() as properties}}:
                schemas[name] = properties
            case {"name": str(name)}:
                schemas[name] = {}
            case _:
                raise ValueError(f"each of tools must be a function with a name, got {brief(tool)}")
    return schemas


def parse_calls(body: str, schemas: Schemas) -> list[ToolCall]:
    """The calls in what stood between the tags. Empty unless all of it is well formed."""
    body = body.strip()
    with suppress(ValueError, RecursionError):
        if call := _GEMMA_CALL.fullmatch(body):
            return [ToolCall(call[1], _gemma_arguments(call[2]))]
        if call := _XML_CALL.fullmatch(body):
            return [ToolCall(call[1], _xml_arguments(call[2], schemas.get(call[1], {})))]
        return _json_calls(body)
    return []


def _json_calls(text: str) -> list[ToolCall]:
    calls = []
    decoder = json.JSONDecoder(strict=False)  # models put real line breaks in strings
    while text:
        call, end = decoder.raw_decode(text)
        if not isinstance(call, dict):
            return []
        arguments = call.get("arguments", call.get("parameters", {}))
        arguments = decoder.decode(arguments) if isinstance(arguments, str) else arguments
        if not (isinstance(call.get("name"), str) and isinstance(arguments, dict)):
            return []
        calls.append(ToolCall(call["name"], arguments))
        text = text[end:].lstrip("; \n")
    return calls


def _gemma_arguments(text: str) -> Any:
    """JSON, but for bare keys, and strings that have their own quotes and no escapes."""
    parts = text.split(GEMMA_QUOTE)
    parts[1::2] = map(json.dumps, parts[1::2])
    parts[::2] = (
        _GEMMA_KEY.sub(lambda key: f"{json.dumps(key[1].strip())}:", part) for part in parts[::2]
    )
    parts[::2] = (re.sub(r"(?<=[:,\[])None\b(?=[,\]}])", "null", part) for part in parts[::2])
    return json.loads("".join(parts))


def _xml_arguments(text: str, schema: Mapping[str, Any]) -> dict[str, Any]:
    if _XML_PARAMETER.sub("", text).strip():
        raise ValueError("text outside the parameters")
    return {key: _typed(value, schema.get(key)) for key, value in _XML_PARAMETER.findall(text)}


def _typed(text: str, schema: Any) -> Any:
    """Values have no quotes in the XML form, so only the schema tells "7" from 7."""
    types = _types(schema)
    with suppress(ValueError):
        value = json.loads(_PYTHON_WORDS.get(text.strip(), text))
        if "string" not in types or (value is None and "null" in types):
            return value
    return text


def _types(schema: Any) -> list[Any]:
    match schema:
        case {"type": [*types]}:
            return types
        case {"type": one}:
            return [one]
        case {"anyOf": [*choices]} | {"oneOf": [*choices]}:
            return [kind for choice in choices for kind in _types(choice)]
        case {"enum": [str(), *_]}:
            return ["string"]
    return []
