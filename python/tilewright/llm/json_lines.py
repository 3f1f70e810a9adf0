"""JSON Lines, as editors and scripts really save them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def numbered_lines(path: Path) -> list[tuple[int, str]]:
    """Those that are not blank, with their indents. Numbers count from 1, blank lines included."""
    try:
        texts = path.read_text("utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}, line {line}: not UTF-8; save the file as UTF-8") from None
    stripped = (text.lstrip("\ufeff").rstrip() for text in texts)  # joined files have marks inside
    return [(number, text) for number, text in enumerate(stripped, 1) if text]


@contextmanager
def naming(path: Path, number: int) -> Iterator[None]:
    """Says which line a ValueError is about."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}, line {number}: {error}") from None


def parse_line(text: str) -> Any:
    try:
        return json.loads(text.lstrip(), parse_float=_number)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"not valid JSON ({error.msg}, column {error.colno}); write one object a line"
        ) from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def _number(text: str) -> float:
    """pandas writes 32 as 32.0 in a column with gaps."""
    number = float(text)
    return int(number) if number.is_integer() else number
