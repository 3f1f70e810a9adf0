"""Finding the table in a log: its separator, its first row and the three columns that matter."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from _csv import Reader

# Rarest in titles and ids first: the earlier one wins when two split a file equally well.
_SEPARATORS = ("::", "\t", ";", ",", "|")

# Header names, as `_key` spells them.
_NAMES = {
    "user": "user userid uid username customer customerid visitorid reviewerid",
    "item": "item itemid iid movie movieid product productid articleid asin sku",
    "time": "time timestamp ts date datetime eventtime createdat unixtime unixreviewtime",
}
_USAGE = "pass --columns USER,ITEM,TIME, by name or by number from 1"

Rows: TypeAlias = list[list[str]]


@dataclass(frozen=True)
class Layout:
    separator: str
    skipped: int  # the lines above the first event
    columns: list[int]  # of user, item and time
    width: int  # the table's number of columns
    header: list[str] | None


def csv_reader(lines: Iterable[str], separator: str, *, strict: bool = True) -> "Reader":
    if separator == "::":  # csv splits at one character, and MovieLens quotes nothing
        marked = (line.replace(separator, "\x1f") for line in lines)
        return csv.reader(marked, delimiter="\x1f", quoting=csv.QUOTE_NONE)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def find_layout(head: list[str], columns: str | None) -> Layout:
    """The layout of a file that begins with the lines `head`, given the option `--columns`."""
    splits = {separator: [_split(line, separator) for line in head] for separator in _SEPARATORS}
    # A stable sort by how many lines a separator cuts into three cells or more.
    ranked = sorted(splits.items(), key=lambda split: -sum(len(row) >= 3 for row in split[1]))
    separator, rows = ranked[0]
    if not any(len(row) >= 3 for row in rows):
        raise ValueError(
            "found no table of user, item and time, separated by commas, tabs or semicolons"
        )
    wanted = _parse_option(columns)
    if wanted and all(column.isdecimal() for column in wanted):
        return _by_number(separator, rows, [int(column) - 1 for column in wanted])
    for candidate in ranked:
        if layout := _by_header(*candidate, wanted):
            return layout
    if not wanted and separator == "::" and max(map(len, rows)) == 4:
        return _by_number(separator, rows, [0, 1, 3])  # ratings.dat: user, movie, rating, time
    raise ValueError(_no_header(rows, wanted))


def _split(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv_reader([line], separator, strict=False), [])]


def _parse_option(columns: str | None) -> list[str]:
    if columns is None:
        return []
    wanted = _split(columns, ",")
    if len(wanted) != 3 or not all(wanted):
        raise ValueError(f"--columns needs three columns, USER,ITEM,TIME; got {columns!r}")
    if any(column.isdecimal() and int(column) == 0 for column in wanted):
        raise ValueError(f"--columns counts from 1; got {columns!r}")
    return wanted


def _key(name: str) -> str:
    """A header name without letter case, punctuation or RecBole's `:type`."""
    return re.sub(r":(token|float)$|[\W_]", "", name.casefold())


def _matches(row: list[str], wanted: list[str]) -> dict[str, list[int]]:
    """For user, item and time, the cells of `row` that would name that column."""

    def named(*names: str) -> list[int]:
        keys = set(map(_key, names)) - {""}
        return [index for index, cell in enumerate(row) if _key(cell) in keys]

    def given(name: str) -> list[int]:
        if name.isdecimal():
            return [int(name) - 1] if int(name) <= len(row) else []
        return [index for index, cell in enumerate(row) if cell == name] or named(name)

    if wanted:
        return dict(zip(_NAMES, map(given, wanted), strict=True))
    return {role: named(*names.split()) for role, names in _NAMES.items()}


def _by_header(separator: str, rows: Rows, wanted: list[str]) -> Layout | None:
    for index, row in enumerate(rows):
        matches = _matches(row, wanted)
        if not all(matches.values()):
            continue
        for role, found in matches.items():
            if len(found) > 1:
                names = " or ".join(f"{row[column]!r} (column {column + 1})" for column in found)
                raise ValueError(f"the {role} could be {names}; {_USAGE}")
        columns = _distinct([found[0] for found in matches.values()])
        return Layout(separator, index + 1, columns, len(row), header=row)
    return None


def _by_number(separator: str, rows: Rows, columns: list[int]) -> Layout:
    """The events start at the first row that looks like one, or shares an id with one that does.

    So a first event with a bad time is reported, where it might have passed for a header.
    """
    user, item, time = _distinct(columns)
    width = max(map(len, rows))
    if width <= max(columns):
        raise ValueError(f"--columns names column {max(columns) + 1}, but there are only {width}")
    table = [row + [""] * (width - len(row)) for row in rows]
    events = [
        row
        for row in table
        if (re.search(r"^[-+]?\d|\d{4}", row[time]) and (row[user] or row[item]))
        or (row[user].isdecimal() and row[item].isdecimal())
    ]
    if not events:
        raise ValueError(f"column {time + 1} holds no times; check --columns")
    users, items = ({row[column] for row in events} - {""} for column in (user, item))
    first = next(i for i, row in enumerate(table) if row[user] in users or row[item] in items)
    header = next((row for row in reversed(table[:first]) if any(row)), None)
    return Layout(separator, first, columns, max(map(len, rows[: first + 1])), header)


def _distinct(columns: list[int]) -> list[int]:
    if len(set(columns)) < len(columns):
        raise ValueError("--columns names the same column twice")
    return columns


def _no_header(rows: Rows, wanted: list[str]) -> str:
    """Says what the row that comes closest to a header lacks."""
    row = max(rows, key=lambda row: (sum(map(bool, _matches(row, wanted).values())), len(row)))
    labels = map(repr, wanted) if wanted else _NAMES
    found = zip(labels, _matches(row, wanted).values(), strict=True)
    missing = " or ".join(label for label, columns in found if not columns)
    cells = ", ".join(map(repr, row))
    if any(cell.isdecimal() for cell in row):
        return f"there is no header above {cells}; {_USAGE} (1,2,4 for MovieLens's u.data)"
    return f"found no {missing} column among {cells}; {_USAGE}"
