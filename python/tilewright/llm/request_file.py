"""The JSON Lines that `tilewright generate` reads and writes."""

from difflib import get_close_matches
from itertools import pairwise
from pathlib import Path
from reprlib import repr as brief
from typing import Any, NamedTuple

from tilewright.llm.front import LLM
from tilewright.llm.generation import Generation
from tilewright.llm.json_lines import naming, numbered_lines, parse_line
from tilewright.llm.options import Options
from tilewright.llm.result import Result

_KEYS = ("prompt", "input_ids", "max_new_tokens", "stop_token_ids", "stop", "sampling_params")
_SAMPLING_KEYS = (
    *("temperature", "top_k", "top_p", "min_p", "seed"),
    *("repetition_penalty", "presence_penalty", "frequency_penalty"),
)
# How alike a key must be to a known one to count as a slip, as max_tokens is (0.83), and not as a
# label, as prompt_id is (0.80).
_SLIP_LIKENESS = 0.82


class _Line(NamedTuple):
    number: int
    prompt: str | list[int]
    options: Options


class RequestFile:
    """Reading it checks all that needs no model. `defaults` are keywords of Options."""

    def __init__(self, path: Path, defaults: dict[str, Any]) -> None:
        self._path, self._defaults = path, defaults
        self.ignored_keys: set[str] = set()
        self._lines = []
        for number, text in numbered_lines(path):
            with naming(self._path, number):
                self._lines.append(_Line(number, *self._parse(text)))
        if not self._lines:
            raise ValueError(f"{path} has no requests")

    def generations(self, llm: LLM) -> list[Generation]:
        generations = []
        for number, prompt, options in self._lines:
            with naming(self._path, number):
                generations += llm.prompter.completions(prompt, [options])
        return generations

    def _parse(self, text: str) -> tuple[str | list[int], Options]:
        given = _fields(parse_line(text), "a request")
        sampling = _fields(given.pop("sampling_params", {}), "sampling_params")
        if unknown := sampling.keys() - {*_SAMPLING_KEYS}:
            raise ValueError(
                f"sampling_params has no {min(unknown)!r}; it takes {', '.join(_SAMPLING_KEYS)}"
            )
        for key in [key for key in given if key not in _KEYS]:
            _refuse_slip(key)
            self.ignored_keys.add(key)
            del given[key]

        if ("prompt" in given) == ("input_ids" in given):
            raise ValueError("a request must have exactly one of prompt and input_ids")
        key, kind = ("prompt", str) if "prompt" in given else ("input_ids", list)
        prompt = given.pop(key)
        if not isinstance(prompt, kind) or prompt == []:
            expected = "a string" if kind is str else "a non-empty list of token ids"
            raise ValueError(f"{key} must be {expected}, got {brief(prompt)}")
        return prompt, Options(**self._defaults | given | sampling)


def result_line(request_id: int, result: Result, statistics: dict[str, int]) -> dict[str, Any]:
    """Times count from when all requests were submitted. Peaks are the engine's so far."""
    return {
        "request_id": request_id,
        "token_ids": result.token_ids,
        "text": result.text,
        "prompt_tokens": result.prompt_tokens,
        "generated_tokens": len(result.token_ids),
        "finish_reason": result.finish_reason,
        "metrics": {
            "prefill_latency_s": next(iter(result.token_seconds), result.seconds),
            "decode_latencies_s": [b - a for a, b in pairwise(result.token_seconds)],
            "total_latency_s": result.seconds,
            "peak_allocated_bytes": statistics["weight_bytes"] + statistics["peak_cache_bytes"],
            "peak_reserved_bytes": statistics["weight_bytes"] + statistics["reserved_bytes"],
        },
    }


def summary(requests: int, tokens: int, seconds: float, batch_size: int) -> dict[str, Any]:
    return {
        "requests": requests,
        "generated_tokens": tokens,
        "elapsed_s": seconds,
        "requests_per_s": requests / seconds,
        "generated_tokens_per_s": tokens / seconds,
        "batch_size": batch_size,
    }


def _fields(value: Any, name: str) -> dict[str, Any]:
    """A null is an absent field."""
    if not isinstance(value, dict):
        raise ValueError(f"{name} must be a JSON object, got {brief(value)}")
    return {key: field for key, field in value.items() if field is not None}


def _refuse_slip(key: str) -> None:
    """Other keys are the user's own labels, but to ignore these would change the answer."""
    for meant in get_close_matches(key.lower(), (*_KEYS, *_SAMPLING_KEYS), 1, _SLIP_LIKENESS):
        place = " inside sampling_params" if meant in _SAMPLING_KEYS else ""
        raise ValueError(f"unknown key {key!r}; write {meant!r}{place}")
