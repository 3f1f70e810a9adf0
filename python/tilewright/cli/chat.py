"""`tilewright chat`."""

import sys
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from importlib import import_module
from typing import Annotated

import typer

from tilewright._extras import require
from tilewright.cli import language_model as shared
from tilewright.llm import Result


def chat(
    model: shared.Model,
    system: Annotated[str | None, typer.Option(metavar="TEXT", help="A system message.")] = None,
    think: Annotated[
        bool | None,
        typer.Option("--think/--no-think", help="For models that can reason before they answer."),
    ] = None,
    max_new_tokens: shared.MaxNewTokens = None,
    temperature: shared.Temperature = None,
    top_k: shared.TopK = None,
    top_p: shared.TopP = None,
    seed: shared.Seed = None,
    device: shared.DeviceName = "cpu",
    precision: shared.Activations = shared.Precision.A16,
    batch_size: shared.BatchSize = 1,
    max_length: shared.MaxLength = None,
    memory_limit: shared.MemoryLimit = None,
) -> None:
    """Talk to a model, a line for each message. Sampling is the model's own unless given.

    A line that ends in a backslash goes on. /reset starts again, and /exit or Ctrl-D leaves.
    Ctrl-C stops an answer.
    """
    require("llm", "tilewright chat")
    given = shared.given_options(temperature=temperature, top_k=top_k, top_p=top_p, seed=seed)
    given["max_new_tokens"] = max_new_tokens
    variables = {} if think is None else {"enable_thinking": think}
    start = [] if system is None else [{"role": "system", "content": system}]
    interactive = sys.stdin.isatty()

    with shared.leaving_on_interrupt():
        llm = shared.load(model, device, precision, batch_size, max_length, memory_limit)
        llm.prompter.template.check()
        options = llm.prompter.settings.sampling | given
        if interactive:
            shared.note("/reset starts again, Ctrl-C stops an answer, and Ctrl-D leaves.")
        messages = start
        for text in _typed_messages(interactive):
            if text.strip().lower() in ("/exit", "/quit"):
                break
            if text.strip().lower() == "/reset":
                messages = start
                continue
            asked = [*messages, {"role": "user", "content": text}]
            try:
                pieces = llm.stream_chat(asked, chat_template_kwargs=variables, **options)
            except ValueError as error:
                if not interactive:
                    raise
                shared.note(f"Not sent: {error}. /reset starts a new conversation.")
                continue
            messages = [*asked, {"role": "assistant", "content": _show(pieces, interactive)}]


def _typed_messages(interactive: bool) -> Iterator[str]:
    if interactive:
        with suppress(ImportError):
            import_module("readline")  # gives input() editing and history
    lines: list[str] = []
    while True:
        try:
            line = input(("... " if lines else ">>> ") if interactive else "").removesuffix("\r")
        except EOFError:
            break
        line = line.removeprefix("\ufeff")  # of a piped file that Windows saved
        lines.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            text, lines = "\n".join(lines), []
            if text.strip():
                yield text
    if interactive:
        print()
    elif "".join(lines).strip():
        yield "\n".join(lines)


def _show(pieces: Generator[Result, None, None], interactive: bool) -> str:
    """Prints an answer as it comes, with its reasoning on standard error, and returns its text."""
    text, is_reasoning, is_cut = "", False, False
    try:
        with closing(pieces):
            for piece in pieces:
                if piece.reasoning:
                    shared.show(piece.reasoning, sys.stderr)
                    is_reasoning = True
                if is_reasoning and piece.text:
                    shared.note("\n")
                    is_reasoning = False
                shared.show(piece.text)
                text += piece.text
                is_cut = piece.finish_reason == "length"
    except KeyboardInterrupt:
        if not interactive:
            raise
    shared.show("\n")
    if is_cut:
        shared.note("The answer was cut at the limit on its length.")
    return text
