"""Looking for strings in a text that arrives in pieces."""

from collections.abc import Iterable


def find_first(text: str, markers: Iterable[str]) -> tuple[int, str] | None:
    """The marker that starts earliest, and where."""
    return min(((at, m) for m in markers if (at := text.find(m)) >= 0), default=None)


def safe_length(text: str, markers: Iterable[str]) -> int:
    """The length of `text` without an end that more text could turn into a marker."""
    length = len(text)
    for marker in markers:
        at = text.find(marker[0], max(0, len(text) - len(marker) + 1))
        while 0 <= at < length and not marker.startswith(text[at:]):
            at = text.find(marker[0], at + 1)
        if 0 <= at < length:
            length = at
    return length
