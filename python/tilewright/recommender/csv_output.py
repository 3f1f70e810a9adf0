"""Recommendations as CSV in which ids stay text.

Ids are always quoted. One that a spreadsheet would run as a formula also gets a leading apostrophe,
as does one that starts with an apostrophe: dropping one leading apostrophe always restores the id.
"""

import csv
import re
from collections.abc import Iterable
from typing import TextIO

from tilewright.recommender.recommending import Recommendation

# Some spreadsheets take the full-width forms of = + - @ as formulas too.
_GUARDED_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20\t\r\n'")
# Leading zeros, more digits than a spreadsheet keeps, and what it takes for a float or a date.
_RESPELLED = re.compile(r"0\d+|\d{12,}|\d+([eE.,:/-]\d+)+")


def write_csv(rows: Iterable[Recommendation], file: TextIO, *, guard_all: bool = False) -> None:
    """`guard_all` marks every id as text, for spreadsheets that ignore quotes and make 007 a 7."""

    def text(id_: str) -> str:
        return f"'{id_}" if guard_all or id_.startswith(_GUARDED_STARTS) else id_

    file.write(",".join(Recommendation._fields) + "\n")
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for user, rank, item, score in rows:
        writer.writerow([text(user), rank, text(item), float(f"{score:.6g}")])


def first_respelled(ids: Iterable[str]) -> str | None:
    """An id that such a spreadsheet would change, if there is one."""
    return next(filter(_RESPELLED.fullmatch, ids), None)
