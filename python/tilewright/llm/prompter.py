"""Checks what callers ask of a model, and makes the engine's requests of it."""

import math
import secrets
from collections.abc import Mapping, Sequence, Sized
from pathlib import Path
from typing import Any

from tilewright.llm.generation import Generation
from tilewright.llm.options import Options, checked_ids
from tilewright.llm.reply import ReplyParser
from tilewright.llm.settings import read_settings
from tilewright.llm.template import ChatTemplate, Message
from tilewright.llm.tokenizer import Detokenizer, Tokenizer
from tilewright.llm.tool_calls import schemas_of
from tilewright.llm.worker import Request


class Prompter:
    """Needs no weights. `max_length` may be lowered once it is known what memory they leave."""

    def __init__(
        self, folder: Path, config: dict[str, Any], vocabulary: int, max_length: int
    ) -> None:
        self._folder, self.vocabulary, self.max_length = folder, vocabulary, max_length
        self._full_length = max_length
        self.settings = read_settings(folder, config, vocabulary)
        self.chat_eos = list(self.settings.eos)
        self.tokenizer: Tokenizer | None = None
        self._template: ChatTemplate | None = None
        if (folder / "tokenizer.json").exists():
            # Gemma's loss rises by whole nats without a BOS, yet some of its tokenizers add none.
            needs_bos = str(config.get("model_type")).startswith("gemma")
            self.tokenizer = Tokenizer(folder, bos=self.settings.bos, needs_bos=needs_bos)
            self._template = ChatTemplate(
                folder, self.tokenizer.config, self.tokenizer.named_tokens
            )
            self._special = frozenset(self.tokenizer.special_ids.values())
            # Some folders name the token that ends a turn only in the tokenizer's files.
            if self.tokenizer.eos is not None and self.tokenizer.eos < vocabulary:
                self.chat_eos.append(self.tokenizer.eos)

    def tokenizer_for(self, purpose: str) -> Tokenizer:
        if self.tokenizer is None:
            raise ValueError(
                f"{purpose} needs a tokenizer, and {self._folder} has no tokenizer.json; "
                "this model takes only token ids"
            )
        return self.tokenizer

    @property
    def template(self) -> ChatTemplate:
        self.tokenizer_for("a chat")
        assert self._template is not None
        return self._template

    def ids(self, prompt: Any) -> list[int]:
        """A text's ids, or the given ones unchanged."""
        if isinstance(prompt, str):
            prompt = self.tokenizer_for("a text prompt").encode(prompt, limit=self.max_length)
        if isinstance(prompt, Sized) and len(prompt) > self.max_length:
            raise self._too_long(f"the prompt's {len(prompt)} tokens")
        ids = checked_ids("the prompt", prompt, self.vocabulary)
        if not ids:
            raise ValueError("the prompt is empty")
        return ids

    def completions(
        self, prompt: Any, choices: Sequence[Options], *, scores_prompt: bool = False
    ) -> list[Generation]:
        """One for each of `choices`. They share the prompt's ids."""
        ids = self.ids(prompt)

        def generation(options: Options) -> Generation:
            request = self._request(ids, options, self.settings.eos, scores_prompt=scores_prompt)
            if self.tokenizer is None:
                return Generation(request)
            continues = not self._special.issuperset(ids)
            detokenizer = Detokenizer(self.tokenizer, self._special, continues=continues)
            return Generation(request, detokenizer, options.stop_strings())

        return list(map(generation, choices))

    def chats(
        self,
        messages: Sequence[Message],
        choices: Sequence[Options],
        tools: Sequence[Message] | None = None,
        variables: Mapping[str, Any] | None = None,
    ) -> list[Generation]:
        """As `completions`, through the chat template."""
        tokenizer, schemas = self.tokenizer_for("a chat"), schemas_of(tools or [])
        if isinstance(messages, Sized) and len(messages) > self.max_length:  # before the slow part
            raise self._too_long(f"{len(messages)} messages")
        text, ends = self.template.render(messages, tools or [], variables or {})
        ids, marks = tokenizer.encode_chat(text, ends, self.max_length)
        marks = sorted({mark for mark in marks if 0 < mark < len(ids)})
        ids = self.ids(ids)

        def generation(options: Options) -> Generation:
            request = self._request(ids, options, self.chat_eos, marks=marks)
            reply = ReplyParser(text, schemas)
            tags = {tokenizer.special_ids.get(tag) for tag in reply.tags()}
            hidden = (self._special - tags).union(request.options["stop_tokens"])
            detokenizer = Detokenizer(tokenizer, hidden, continues=False)
            return Generation(request, detokenizer, options.stop_strings(), reply)

        return list(map(generation, choices))

    def _too_long(self, tokens: str) -> ValueError:
        why = ", which is what fits in memory" if self.max_length < self._full_length else ""
        return ValueError(f"{tokens} are more than the length limit, {self.max_length}{why}")

    def _request(self, ids: list[int], options: Options, eos: list[int], **fields: Any) -> Request:
        room = self.max_length - len(ids)
        new_tokens = max(room, 1) if options.max_new_tokens is None else options.max_new_tokens
        if new_tokens > room:
            raise self._too_long(f"the prompt's {len(ids)} tokens and {new_tokens} new ones")
        given = eos if options.stop_token_ids is None else options.stop_token_ids
        stop_tokens = checked_ids("stop_token_ids", given, self.vocabulary)
        if stops := options.stop_strings():
            # A special token leaves no text to find.
            special = self.tokenizer_for("a stop string").special_ids
            stop_tokens += [special[stop] for stop in stops if stop in special]
        bias = options.logit_bias or {}
        biased = checked_ids("logit_bias", bias.keys(), self.vocabulary)
        biases = dict(zip(biased, map(float, bias.values()), strict=True))
        biases |= dict.fromkeys(self.settings.suppressed, -math.inf)
        fields |= options.sampling(self.vocabulary) | {
            "max_new_tokens": int(new_tokens),
            "stop_tokens": sorted(set(stop_tokens)),
            "logit_bias": list(biases.items()),
            "seed": secrets.randbits(64) if options.seed is None else int(options.seed) % 2**64,
            "logprobs": -1 if options.logprobs is None else int(options.logprobs),
        }
        return Request(ids, fields)
