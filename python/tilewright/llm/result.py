"""What generation returns."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tilewright.llm.tool_calls import ToolCall


class Logprob(NamedTuple):
    """Log-probabilities are the model's own, before temperature, penalties and biases."""

    token: int
    logprob: float
    top: list[tuple[int, float]]  # the likeliest tokens, in falling order
    offset: int  # characters of output that were final before this token; 0 in a prompt


@dataclass
class Result:
    """A whole answer or, in a stream, what is new since the last piece."""

    token_ids: list[int] = field(default_factory=list)  # a stop token included
    text: str = ""  # without special tokens; None if the model has no tokenizer
    finish_reason: str | None = None  # "stop", "length" or "tool_calls"; None until the last piece
    reasoning: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    logprobs: list[Logprob] = field(default_factory=list, repr=False)
    prompt_logprobs: list[Logprob] = field(
        default_factory=list, repr=False
    )  # from its second token
    prompt_tokens: int = 0
    cached_tokens: int = 0  # of the prompt, that were not computed again
    # Seconds from the request's submission to each token, and to the end of this result.
    token_seconds: list[float] = field(default_factory=list, repr=False, compare=False)
    seconds: float = field(default=0.0, repr=False, compare=False)
