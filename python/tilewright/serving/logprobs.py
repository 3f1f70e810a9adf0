"""Log-probabilities in the two forms of OpenAI's API."""

from collections.abc import Sequence
from typing import Any

from tilewright.llm import Logprob
from tilewright.llm.tokenizer import Tokenizer

_LEAST = -9999.0  # JSON has no -infinity, and OpenAI sends this


def completion_form(
    tokenizer: Tokenizer | None, entries: Sequence[Logprob], first: int | None = None
) -> dict[str, list[Any]]:
    """`first` is an echoed prompt's first token, which nothing predicts."""
    form: dict[str, list[Any]] = {
        "tokens": [_label(tokenizer, entry.token) for entry in entries],
        "token_logprobs": [max(entry.logprob, _LEAST) for entry in entries],
        "top_logprobs": [_alternatives(tokenizer, entry) for entry in entries],
        "text_offset": [entry.offset for entry in entries],
    }
    if first is not None:
        for column, value in zip(form, (_label(tokenizer, first), None, None, 0), strict=True):
            form[column].insert(0, value)
    return form


def chat_form(tokenizer: Tokenizer, entries: Sequence[Logprob]) -> dict[str, Any]:
    def fields(token: int, logprob: float) -> dict[str, Any]:
        return {
            "token": _label(tokenizer, token),
            "logprob": max(logprob, _LEAST),
            "bytes": list(tokenizer.token_bytes(token)),
        }

    content = [
        fields(entry.token, entry.logprob) | {"top_logprobs": [fields(*top) for top in entry.top]}
        for entry in entries
    ]
    return {"content": content, "refusal": None}


def _alternatives(tokenizer: Tokenizer | None, entry: Logprob) -> dict[str, float]:
    """The likeliest tokens and the chosen one. Of two with one label, the likelier stays."""
    alternatives: dict[str, float] = {}
    for token, logprob in (*entry.top, (entry.token, entry.logprob)):
        alternatives.setdefault(_label(tokenizer, token), max(logprob, _LEAST))
    return alternatives


def _label(tokenizer: Tokenizer | None, token: int) -> str:
    if tokenizer is None or tokenizer.spelling(token) is None:
        return f"token_id:{token}"
    content = tokenizer.token_bytes(token)
    try:
        return content.decode()
    except UnicodeDecodeError:
        return "bytes:" + "".join(f"\\x{byte:02x}" for byte in content)
