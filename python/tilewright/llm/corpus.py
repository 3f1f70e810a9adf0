"""Text to calibrate or measure on: JSON Lines, or plain text."""

import hashlib
from pathlib import Path
from reprlib import repr as brief
from types import NoneType
from typing import Any

from tilewright.llm.json_lines import numbered_lines, parse_line
from tilewright.llm.options import checked_ids
from tilewright.llm.prompter import Prompter

# Plain text is cut into sequences of this many tokens: context enough for typical activations.
WINDOW = 512
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_FORM = 'write {"text": ...} or {"input_ids": [...]} on each line'


class Corpus:
    """Blank lines, line ends and a byte-order mark change neither its tokens nor its hash."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines = numbered_lines(path)
        if not self._lines:
            raise ValueError(f"{path} has no text")
        text = "".join(f"{line}\n" for _, line in self._lines)
        self.sha256 = hashlib.sha256(text.encode()).hexdigest()
        is_json = path.suffix.lower() in _JSON_SUFFIXES or text.startswith('{"')
        self._plain = None if is_json else text

    def sequences(self, prompter: Prompter, *, least: int, cut: bool) -> list[list[int]]:
        """Of at least `least` tokens. One over the length limit is refused, unless `cut`."""
        if self._plain is not None:
            tokenizer = prompter.tokenizer_for("plain text")
            start, ids = tokenizer.encode(""), tokenizer.encode(self._plain, special=False)
            pieces = _pieces(ids, max(min(WINDOW, prompter.max_length) - len(start), 1))
            found = [start + piece for piece in pieces if len(start + piece) >= least]
            if not found:
                raise ValueError(f"{self.path} must have at least {least} tokens")
            return found
        found = []
        for number, line in self._lines:
            try:
                ids = _ids(parse_line(line), prompter, cut)
                if len(ids) < least:
                    raise ValueError(
                        f"a sequence must have at least {least} tokens, got {len(ids)}"
                    )
            except ValueError as error:
                raise ValueError(f"{self.path}, line {number}: {error}") from None
            found += _pieces(ids, prompter.max_length)
        return found


def _pieces(ids: list[int], size: int) -> list[list[int]]:
    return [ids[first : first + size] for first in range(0, len(ids), size)]


def _ids(line: Any, prompter: Prompter, cut: bool) -> list[int]:
    text, ids = (
        (line.get("text"), line.get("input_ids")) if isinstance(line, dict) else (None, None)
    )
    if (type(text), type(ids)) not in ((str, NoneType), (NoneType, list)):
        raise ValueError(f"got {brief(line)}; {_FORM}")
    if not cut:
        return prompter.ids(text if ids is None else ids)
    if ids is None:
        return prompter.tokenizer_for("text").encode(str(text))
    return checked_ids("input_ids", ids, prompter.vocabulary)
