"""What a request may ask for. Every way into the engine has its values checked here."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from reprlib import repr as brief
from typing import Any

MAX_LOGPROBS = 20  # as OpenAI's
# Each token's text is searched for every stop string, so there are limits, far above any real use.
MAX_STOPS, MAX_STOP_LENGTH = 64, 1024

# The range of each real option, in words and as a test.
_RANGES: dict[str, tuple[str, Callable[[float], bool]]] = {
    "temperature": ("of at least 0", lambda x: x >= 0),
    "top_p": ("above 0 and at most 1", lambda x: 0 < x <= 1),
    "min_p": ("from 0 to 1", lambda x: 0 <= x <= 1),
    "repetition_penalty": ("from 0.01 to 100", lambda x: 0.01 <= x <= 100),
    "presence_penalty": ("from -2 to 2", lambda x: -2 <= x <= 2),
    "frequency_penalty": ("from -2 to 2", lambda x: -2 <= x <= 2),
}


@dataclass(kw_only=True)
class Options:
    """The keywords of `LLM.generate`, `stream` and `chat`."""

    max_new_tokens: int | None = 32  # None: up to the length limit
    stop_token_ids: Sequence[int] | None = None  # None: the model's own; empty: never stop early
    stop: str | Sequence[str] | None = None  # the text ends before the first of these
    temperature: float = 0.0  # 0 takes the likeliest token
    top_k: int = -1
    top_p: float = 1.0
    min_p: float = 0.0
    repetition_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    logit_bias: Mapping[int, float] | None = None
    seed: int | None = None  # None: a new one for each prompt
    logprobs: int | None = None  # report log-probabilities, with this many alternatives

    def __post_init__(self) -> None:
        for name, (words, holds) in _RANGES.items():
            value = getattr(self, name)
            if not (_is_real(value) and holds(value) and value < 2**64):
                raise ValueError(f"{name} must be a number {words}, got {brief(value)}")
        if self.max_new_tokens is not None:
            check_integer("max_new_tokens", self.max_new_tokens, 0)
        if not (_is_integer(self.top_k) and (self.top_k == -1 or self.top_k >= 1)):
            raise ValueError(f"top_k must be -1 for all, or at least 1, got {brief(self.top_k)}")
        if self.seed is not None and not _is_integer(self.seed):
            raise ValueError(f"seed must be an integer, got {brief(self.seed)}")
        if self.logprobs is not None:
            check_integer("logprobs", self.logprobs, 0, MAX_LOGPROBS)
        if not isinstance(self.logit_bias, Mapping | None):
            raise ValueError(f"logit_bias must map ids to biases, got {brief(self.logit_bias)}")
        for bias in (self.logit_bias or {}).values():
            if not (_is_real(bias) and (abs(bias) <= 100 or bias == -math.inf)):
                raise ValueError(f"logit_bias must be from -100 to 100, got {brief(bias)}")
        stops = self.stop_strings()
        if len(stops) > MAX_STOPS or not all(map(_is_stop_string, stops)):
            raise ValueError(
                f"stop must be at most {MAX_STOPS} strings of 1 to {MAX_STOP_LENGTH} characters, "
                f"got {brief(self.stop)}"
            )

    def stop_strings(self) -> tuple[str, ...]:
        stop: Any = () if self.stop is None else self.stop
        return tuple(stop) if isinstance(stop, list | tuple) else (stop,)

    def sampling(self, vocabulary: int) -> dict[str, Any]:
        """The plain numbers among the fields of Sampling in src/llm/request.h."""
        numbers = {name: float(getattr(self, name)) for name in _RANGES}
        return numbers | {"top_k": min(int(self.top_k), vocabulary)}


def check_integer(name: str, value: Any, least: int, most: float = math.inf) -> None:
    if not (_is_integer(value) and least <= value <= most):
        words = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be an integer {words}, got {brief(value)}")


def checked_ids(name: str, ids: Any, vocabulary: int) -> list[int]:
    """Any sequence of token ids, a NumPy array or a torch tensor too, as a list."""
    ids = ids.tolist() if hasattr(ids, "tolist") else ids
    if isinstance(ids, str | bytes | Mapping) or not isinstance(ids, Iterable):
        raise ValueError(f"{name} must be a list of token ids, got {brief(ids)}")
    ids = list(ids)
    for token in ids:
        if not (_is_integer(token) and 0 <= token < vocabulary):
            raise ValueError(
                f"{name} must hold token ids of the vocabulary, 0 to {vocabulary - 1}, "
                f"got {brief(token)}"
            )
    return list(map(int, ids))


def _is_integer(value: Any) -> bool:
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def _is_real(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _is_stop_string(value: Any) -> bool:
    return isinstance(value, str) and 0 < len(value) <= MAX_STOP_LENGTH
