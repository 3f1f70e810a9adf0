"""The bodies of requests. Types are checked here, and ranges by the engine's `Options`."""

from dataclasses import replace
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from tilewright.llm.options import MAX_LOGPROBS, Options

# Prompts times n. It bounds the work that one place in the queue can hold.
MAX_CHOICES = 256

# Fields of OpenAI, vLLM and llama.cpp that would change the answer and are not implemented, each
# with the values that change nothing. Null, false, zero and empty values never do.
_UNSUPPORTED: dict[str, tuple[Any, ...]] = {
    "response_format": ({"type": "text"},),
    "modalities": (["text"],),
    "best_of": (1,),
    "typical_p": (1,),
    "function_call": ("none", "auto"),
    **dict.fromkeys(("functions", "suffix", "audio", "web_search_options", "chat_template"), ()),
    **dict.fromkeys(("grammar", "json_schema", "structured_outputs", "guided_json"), ()),
    **dict.fromkeys(("guided_regex", "guided_choice", "guided_grammar", "bad_words"), ()),
    **dict.fromkeys(("allowed_token_ids", "min_tokens", "use_beam_search", "mirostat"), ()),
    **dict.fromkeys(("continue_final_message", "truncate_prompt_tokens"), ()),
}


class Body(BaseModel):
    model_config = ConfigDict(strict=True, extra="allow")

    @classmethod
    def parse(cls, body: bytearray) -> Self:
        try:
            parsed = cls.model_validate_json(body.removeprefix(b"\xef\xbb\xbf"))
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            raise ValueError(f"{next(iter(first['loc']), 'the body')}: {first['msg']}") from None
        for name, value in (parsed.model_extra or {}).items():
            if value and name in _UNSUPPORTED and value not in _UNSUPPORTED[name]:
                raise ValueError(f"{name} is not supported; leave it out")
        return parsed


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class _Sampling(Body):
    """These have the names and meanings of `Options`."""

    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None
    repetition_penalty: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    logit_bias: dict[int, float] | None = None
    seed: int | None = None
    stop: Any = None


class GenerationBody(_Sampling):
    max_tokens: int | None = Field(None, ge=0)
    max_completion_tokens: int | None = Field(None, ge=0)
    n: int | None = Field(None, ge=1, le=MAX_CHOICES)
    stop_token_ids: list[int] | None = None  # as in vLLM, beside the model's own
    ignore_eos: bool | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None

    def choices(
        self, defaults: dict[str, Any], eos: list[int], logprobs: int | None
    ) -> list[Options]:
        """The options of each of a prompt's n answers."""
        fields = {name: getattr(self, name) for name in _Sampling.model_fields}
        given = defaults | {name: value for name, value in fields.items() if value is not None}
        limits = (self.max_completion_tokens, self.max_tokens)
        given["max_new_tokens"] = next((limit for limit in limits if limit is not None), None)
        if self.top_k == 0:  # many clients' way to say all
            given["top_k"] = -1
        given["stop_token_ids"] = (self.stop_token_ids or []) + ([] if self.ignore_eos else eos)
        seeds = (None if self.seed is None else self.seed + i for i in range(self.n or 1))
        options = Options(**given, logprobs=logprobs)
        return [replace(options, seed=seed) for seed in seeds]


class CompletionBody(GenerationBody):
    prompt: Any
    echo: bool | None = None
    logprobs: int | None = None

    @field_validator("logprobs", mode="before")
    @classmethod
    def _count(cls, value: Any) -> Any:
        """Some clients send true or false, as in a chat."""
        return (1 if value else None) if isinstance(value, bool) else value

    def prompts(self) -> list[Any]:
        """A prompt is a text or a list of ids, and the field holds one or a list of them."""
        match self.prompt:
            case [str() | list(), *_]:
                prompts = list(self.prompt)
            case _:
                prompts = [self.prompt]
        if len(prompts) * (self.n or 1) > MAX_CHOICES:
            raise ValueError(f"a request may ask for at most {MAX_CHOICES} answers")
        return prompts


class ChatBody(GenerationBody):
    messages: list[Any]
    tools: list[Any] | None = None
    tool_choice: Any = None
    parallel_tool_calls: bool | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    reasoning_effort: str | None = None
    logprobs: bool | None = None
    top_logprobs: int | None = Field(None, ge=0, le=MAX_LOGPROBS)

    def offered_tools(self) -> list[Any] | None:
        if self.tool_choice not in (None, "auto", "none"):
            raise ValueError("tool_choice must be 'auto' or 'none'; a call cannot be forced")
        return None if self.tool_choice == "none" else self.tools

    def template_variables(self) -> dict[str, Any]:
        effort = self.reasoning_effort
        thinking = {"reasoning_effort": effort, "enable_thinking": effort != "none"}
        return (thinking if effort else {}) | (self.chat_template_kwargs or {})


class TokenizeBody(Body):
    prompt: str
    add_special_tokens: bool = True


class DetokenizeBody(Body):
    tokens: Any
