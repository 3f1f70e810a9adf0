"""Chat templates, rendered as transformers does, from messages in OpenAI's form."""

import json
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import takewhile
from os.path import commonprefix
from pathlib import Path
from reprlib import repr as brief
from typing import Any, NoReturn

import jinja2
from jinja2.ext import Extension
from jinja2.nodes import Node, Scope
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from tilewright.llm.checkpoint import TEMPLATES

Message = Mapping[str, Any]


class ChatTemplate:
    """`config` is tokenizer_config.json. A model without a template fails only when it chats."""

    def __init__(self, folder: Path, config: dict[str, Any], named_tokens: dict[str, str]) -> None:
        self._path, self._named_tokens = folder / "chat_template.jinja", named_tokens
        if self._path.exists():
            paths = {"default": self._path, "tool_use": folder / TEMPLATES / "tool_use.jinja"}
            sources = {name: _read(path) for name, path in paths.items() if path.exists()}
        else:
            self._path = folder / "tokenizer_config.json"
            sources = _by_name(config.get("chat_template"), self._path)
        self.source: str | None = sources.get("default")
        self._tool_source: str | None = sources.get("tool_use") or self.source

    def check(self) -> None:
        self._compiled(self.source)

    def render(
        self, messages: Sequence[Message], tools: Sequence[Message], variables: Mapping[str, Any]
    ) -> tuple[str, list[int]]:
        """The prompt, and the lengths of its prefixes that later prompts are likely to share.

        Other conversations share the system messages and tools, and the next turn all the messages.
        """
        source = self._tool_source if tools else self.source
        template = self._compiled(source)
        if tools and "tools" not in str(source):
            warnings.warn("this model's chat template ignores tools", stacklevel=1)
        if not isinstance(messages, list | tuple) or not messages:
            raise ValueError(f"messages must be a list of at least one, got {brief(messages)}")
        plain = [_plain(message, f"messages[{i}]") for i, message in enumerate(messages)]
        for message in plain:
            if message["role"] == "developer" and "developer" not in str(source):
                message["role"] = "system"
        context = {**self._named_tokens, "documents": None, **variables, "tools": tools or None}

        def text_of(messages: list[dict[str, Any]], *, prompts: bool) -> str:
            try:
                return template.render(context, messages=messages, add_generation_prompt=prompts)
            except Exception as error:  # a template is a program, and may raise anything
                raise ValueError(f"the chat template refused the messages: {error}") from None

        text = text_of(plain, prompts=True)
        system = list(takewhile(lambda m: m["role"] in ("system", "developer"), plain))
        # Some templates refuse a conversation with no user, so the system gets an unlikely one.
        alone = [[*system, {"role": "user", "content": "\0"}]] if system or tools else []
        ends = []
        for shared in (*alone, plain):
            with suppress(ValueError):
                ends.append(len(commonprefix([text, text_of(shared, prompts=False)])))  # noqa: RUF071
        return text, ends

    def _compiled(self, source: str | None) -> jinja2.Template:
        if not isinstance(source, str):
            raise ValueError(
                f"{self._path.parent} has no chat template: "
                "use an instruction-tuned model, or give this one a plain prompt"
            )
        try:
            return _compile(source)
        except jinja2.TemplateSyntaxError as error:
            raise ValueError(
                f"{self._path}: line {error.lineno} of the chat template: {error.message}"
            ) from None


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text") from None


def _by_name(given: Any, path: Path) -> dict[str, Any]:
    """A config has one template, an object of them, or a list of names with templates."""
    if not isinstance(given, list):
        return given if isinstance(given, dict) else {"default": given}
    try:
        return {entry["name"]: entry["template"] for entry in given}
    except (KeyError, TypeError):
        raise ValueError(f"{path}: each chat_template must have a name and a template") from None


def _plain(message: Any, name: str) -> dict[str, Any]:
    """A message as templates expect it: its content a string, and its calls' arguments objects."""
    if not isinstance(message, Mapping) or not isinstance(message.get("role"), str):
        raise ValueError(f"{name} must be an object with a role, got {brief(message)}")
    plain = {key: value for key, value in message.items() if value is not None}
    plain["content"] = _text(plain.get("content", "" if plain["role"] != "user" else None), name)
    calls = plain.pop("tool_calls", [])
    if not isinstance(calls, list | tuple):
        raise ValueError(f"{name}.tool_calls must be a list, got {brief(calls)}")
    return plain | {"tool_calls": [_plain_call(call, name) for call in calls]} if calls else plain


def _text(content: Any, name: str) -> str:
    match content:
        case str():
            return content
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": kind} if kind != "text":
            raise ValueError(f"{name} has content of type {brief(kind)}; only text is supported")
        case [*parts]:
            return "\n".join(_text(part, name) for part in parts)
    raise ValueError(f"{name}.content must be text or a list of text parts, got {brief(content)}")


def _plain_call(call: Any, name: str) -> dict[str, Any]:
    match call:
        case {"function": {"name": str()} as function}:
            arguments = function.get("arguments") or {}
            with suppress(ValueError, RecursionError):
                arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
            if isinstance(arguments, Mapping):
                return {**call, "function": {**function, "arguments": arguments}}
    raise ValueError(
        f"{name}.tool_calls need a function with a name, and a JSON object as its arguments, "
        f"got {brief(call)}"
    )


class _GenerationTag(Extension):
    """{% generation %} marks the assistant's text for training, and changes no output."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> Node:
        line = next(parser.stream).lineno
        return Scope(
            parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line
        )


@lru_cache(maxsize=8)
def _compile(source: str) -> jinja2.Template:
    # Templates come with downloaded models, hence the sandbox.
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols", _GenerationTag]
    )
    environment.filters["tojson"] = _to_json
    functions = {"raise_exception": _refuse, "strftime_now": lambda f: datetime.now().strftime(f)}
    return environment.from_string(source, globals=functions)


def _to_json(value: Any, ensure_ascii: bool = False, **layout: Any) -> str:
    """Jinja's own filter sorts keys and escapes HTML, which no model was trained on."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **layout)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
