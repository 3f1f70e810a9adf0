"""Reading the user, item and time cells of a log, as text."""

import csv
import sys
from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path

from tilewright.recommender.layout import Layout, csv_reader, find_layout

_HEAD_LINES = 200  # room for any title, and enough rows to tell the separator


@dataclass(frozen=True)
class Table:
    users: list[str] = field(default_factory=list)
    items: list[str] = field(default_factory=list)
    times: list[str] = field(default_factory=list)
    lines: "array[int]" = field(default_factory=lambda: array("q"))  # of each event, from 1


class _RowError(ValueError):
    """Its text starts with the line's number."""


def read_table(path: Path, columns: str | None) -> Table:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            head = list(islice(file, _HEAD_LINES))
            layout = find_layout(head, columns)
            table = _read_rows(chain(head[layout.skipped :], file), layout)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as CSV in UTF-8") from None
    except _RowError as error:
        raise ValueError(f"{path}, line {error}") from None
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from None
    if not table.lines:
        raise ValueError(f"{path} has no events below its header")
    return table


def _read_rows(lines: Iterable[str], layout: Layout) -> Table:
    table = Table()
    reader = csv_reader(lines, layout.separator)
    pick, needed = itemgetter(*layout.columns), max(layout.columns) + 1
    header = pick(layout.header) if layout.header else None
    following = layout.skipped + 1
    try:
        for row in reader:
            line, following = following, layout.skipped + reader.line_num + 1
            row += [""] * (needed - len(row))
            user, item, time = cells = tuple(map(str.strip, pick(row)))
            if not (user and item and time):
                if "".join(row).strip():
                    role = ("user", "item", "time")[cells.index("")]
                    raise _RowError(f"{line}: the row has no {role}")
            elif len(row) > layout.width and "".join(row[layout.width :]).strip():
                raise _RowError(
                    f"{line}: the row has {len(row)} cells, not {layout.width}; "
                    f"put quotes around a cell that holds {layout.separator!r}"
                )
            elif cells != header:  # files joined end to end repeat it
                table.users.append(sys.intern(user))  # one copy of each id, not one per event
                table.items.append(sys.intern(item))
                table.times.append(time)
                table.lines.append(line)
    except csv.Error as error:
        raise _RowError(f"{following}: cannot split the row ({error}); check its quotes") from None
    return table
