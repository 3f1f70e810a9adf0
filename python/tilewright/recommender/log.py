"""An interaction log in one canonical order, whatever the order of its rows."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tilewright.recommender.sequences import Integers, Sequences
from tilewright.recommender.table import read_table
from tilewright.recommender.times import MICROSECONDS, TimeError, parse_times


@dataclass(frozen=True)
class Log:
    """`users` and `items` are the sorted ids; `sequences` refers to them by position."""

    users: list[str]
    items: list[str]
    sequences: Sequences

    def fingerprint(self) -> str:
        """Equal for two files that hold the same events, however they were saved."""
        digest = hashlib.sha256(json.dumps([self.users, self.items]).encode())
        for array in (self.sequences.offsets, self.sequences.items, self.sequences.times):
            digest.update(array.astype("<i8").tobytes())
        return digest.hexdigest()


def read_log(path: Path, columns: str | None = None, time_format: str | None = None) -> Log:
    """Reads a log; `columns` and `time_format` are the command line's options."""
    table = read_table(path, columns)
    try:
        times = parse_times(table.times, time_format)
    except TimeError as error:
        raise ValueError(f"{path}, line {table.lines[error.index]}: {error}") from None
    return log_of_events(table.users, table.items, times)


def log_of_events(users: Sequence[str], items: Sequence[str], microseconds: Integers) -> Log:
    user_ids, user = _number(users)
    item_ids, item = _number(items)
    # Events at one instant are ordered by a hash of user and item. Ordering them by item would
    # plant a pattern that the model learns and the test rewards.
    shuffle = _hashes(user_ids)[user] * _hashes(item_ids)[item]
    order = np.lexsort((item, shuffle, microseconds, user))
    offsets = np.searchsorted(user[order], np.arange(len(user_ids) + 1))
    seconds = microseconds[order] // MICROSECONDS
    return Log(user_ids, item_ids, Sequences(offsets, item[order], seconds))


def _number(ids: Sequence[str]) -> tuple[list[str], Integers]:
    """The distinct ids in order, and the position of each of `ids` among them."""
    distinct = sorted(set(ids))
    position = {id_: index for index, id_ in enumerate(distinct)}
    return distinct, np.fromiter(map(position.__getitem__, ids), np.int64, len(ids))


def _hashes(ids: list[str]) -> NDArray[np.uint64]:
    """Odd, so that a product modulo 2^64 loses nothing of either factor."""
    digests = (hashlib.blake2b(id_.encode(), digest_size=8).digest() for id_ in ids)
    return np.array([int.from_bytes(digest, "little") | 1 for digest in digests], dtype=np.uint64)
