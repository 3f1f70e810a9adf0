"""Text to calibrate or measure on: JSON Lines, or plain text."""

import hashlib
import re
from pathlib import Path
from reprlib import repr as brief
from typing import Any

from tilewright.llm.json_lines import naming, numbered_lines, parse_line
from tilewright.llm.options import checked_ids
from tilewright.llm.prompter import Prompter

# Plain text is cut into sequences of this many tokens: context enough for typical activations.
_WINDOW = 512
# Four times the usual. Tokenising takes some hundred times a text's size in memory, so calibration
# leaves out what it could hardly reach.
_CHARACTERS_PER_TOKEN = 16
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_FORM = 'write {"text": ...} or {"input_ids": [...]} on each line'


class Corpus:
    """Blank lines, line ends and a byte-order mark change neither its tokens nor its hash."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines = numbered_lines(path)
        if not self._lines:
            raise ValueError(f"{path} has no text")
        is_json = path.suffix.lower() in _JSON_SUFFIXES or re.match(r'\s*\{\s*"', self._lines[0][1])
        text = "".join(f"{line.lstrip() if is_json else line}\n" for _, line in self._lines)
        self.sha256 = hashlib.sha256(text.encode()).hexdigest()
        self._plain = None if is_json else text

    def to_score(self, prompter: Prompter) -> list[list[int]]:
        """All of it. A line's sequence must have 2 tokens or more, and be within the limit."""
        if self._plain is not None:
            found = [ids for ids in _windows(self._plain, prompter, _WINDOW) if len(ids) > 1]
            if not found:
                raise ValueError(f"{self.path} must have at least 2 tokens")
            return found
        found = []
        for number, line in self._lines:
            with naming(self.path, number):
                found.append(ids := prompter.ids(_content(line)))
                if len(ids) < 2:
                    raise ValueError(f"a sequence must have at least 2 tokens, got {len(ids)}")
        return found

    def to_calibrate(self, prompter: Prompter, tokens: int) -> list[list[int]]:
        """Its start, of more than `tokens` if it has them. Sequences are cut at the limit."""
        characters, limit = _CHARACTERS_PER_TOKEN * (tokens + 1), prompter.max_length
        if self._plain is not None:
            return _windows(self._plain[:characters], prompter, _WINDOW)
        found: list[list[int]] = []
        for number, line in self._lines:
            with naming(self.path, number):
                if isinstance(content := _content(line), str):
                    pieces = _windows(content[:characters], prompter, limit)
                else:
                    pieces = _pieces(checked_ids("input_ids", content, prompter.vocabulary), limit)
            found += pieces
            tokens -= sum(map(len, pieces))
            if tokens < 0:
                break
        return found


def _pieces(ids: list[int], size: int) -> list[list[int]]:
    return [ids[first : first + size] for first in range(0, len(ids), size)]


def _windows(text: str, prompter: Prompter, size: int) -> list[list[int]]:
    """Each starts as a text does: Gemma is lost without its BOS."""
    tokenizer = prompter.tokenizer_for("text")
    ids = checked_ids("the text", tokenizer.encode(text), prompter.vocabulary)
    start = [token for token in tokenizer.encode("")[:1] if token in ids[:1]]
    room = max(min(size, prompter.max_length) - len(start), 1)
    return [start + piece for piece in _pieces(ids[len(start) :], room)]


def _content(line: str) -> str | list[Any]:
    value = parse_line(line)
    text, ids = (
        value.get(key) if isinstance(value, dict) else None for key in ("text", "input_ids")
    )
    if isinstance(text, str) and ids is None:
        return text
    if isinstance(ids, list) and text is None:
        return ids
    raise ValueError(f"got {brief(value)}; {_FORM}")
