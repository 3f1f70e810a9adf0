"""/v1/completions."""

from itertools import accumulate
from typing import Any

from tilewright.llm import Result
from tilewright.llm.prompter import Prompter
from tilewright.llm.tokenizer import Detokenizer
from tilewright.serving.logprobs import completion_form
from tilewright.serving.protocol import CompletionBody


class Completion:
    id_prefix = "cmpl"

    def __init__(self, prompter: Prompter, content: bytearray) -> None:
        self.body = body = CompletionBody.parse(content)
        self._tokenizer = prompter.tokenizer
        choices = body.choices(prompter.settings.sampling, prompter.settings.eos, body.logprobs)
        scores_prompt = bool(body.echo) and body.logprobs is not None
        self.generations = []
        self._prompts = []
        for prompt in body.prompts():
            self.generations += prompter.completions(prompt, choices, scores_prompt=scores_prompt)
            self._prompts += [prompt] * len(choices)
        self._echoed: dict[int, int] = {}  # by choice: the length of the prompt's text, once sent

    def object_name(self) -> str:
        return "text_completion"

    def choice(self, index: int, result: Result) -> dict[str, Any] | None:
        text, entries, first = result.text or "", [], None
        if self.body.echo and index not in self._echoed:
            ids = self.generations[index].request.prompt
            echo, offsets = self._echo(self._prompts[index], ids)
            self._echoed[index], text, first = len(echo), echo + text, ids[0]
            scored = zip(result.prompt_logprobs, offsets, strict=False)
            entries = [entry._replace(offset=offset) for entry, offset in scored]
        start = self._echoed.get(index, 0)
        entries += [entry._replace(offset=start + entry.offset) for entry in result.logprobs]
        if not (text or entries or result.finish_reason):
            return None
        wanted = self.body.logprobs is not None
        return {
            "index": index,
            "text": text,
            "logprobs": completion_form(self._tokenizer, entries, first) if wanted else None,
            "finish_reason": result.finish_reason,
        }

    def _echo(self, prompt: Any, ids: list[int]) -> tuple[str, list[int]]:
        """The prompt's text, and where in it each token ends."""
        if self._tokenizer is None:
            return "", [0] * len(ids)
        # A BOS that was added to a text is not part of it.
        is_added = isinstance(prompt, str) and ids[0] in self._tokenizer.special_ids.values()
        is_added = is_added and not prompt.startswith(self._tokenizer.decode(ids[:1]))
        detokenizer = Detokenizer(self._tokenizer, (), continues=False)
        pieces = [""] * is_added + [detokenizer.push(token) for token in ids[is_added:]]
        text = prompt if isinstance(prompt, str) else "".join(pieces) + detokenizer.pending
        return text, list(accumulate(map(len, pieces)))
