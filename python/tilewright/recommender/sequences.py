"""Users' events as one jagged array, and the batches that are cut from it."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tilewright.recommender.recipe import Recipe

Integers: TypeAlias = NDArray[np.int64]


@dataclass(frozen=True)
class Batch:
    """The model's input for B users, with T events between them."""

    items: Tensor  # [T]
    positions: Tensor  # [T], from 0 within each user
    offsets: Tensor  # [B + 1]
    timestamps: Tensor  # [B, max_seq_len]: a user's event times, the request time, then zeros


@dataclass(frozen=True)
class Sequences:
    """User u owns the events `offsets[u]:offsets[u + 1]`, oldest first. Times are in seconds."""

    offsets: Integers
    items: Integers
    times: Integers

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Integers:
        return np.diff(self.offsets)

    def where(self, keep: NDArray[np.bool_]) -> "Sequences":
        """The same users, with only the events that `keep` marks."""
        return Sequences(_offsets(keep)[self.offsets], self.items[keep], self.times[keep])

    def without_last(self) -> "Sequences":
        keep = np.ones(len(self.items), dtype=np.bool_)
        keep[self.offsets[1:][self.lengths > 0] - 1] = False
        return self.where(keep)

    def events(self, users: Integers) -> tuple[Integers, Integers]:
        """Every event of `users`: its user's place in `users`, and its own index."""
        starts = self.offsets[users]
        rows, positions = _enumerate(self.offsets[users + 1] - starts)
        return rows, starts[rows] + positions

    def next_item_batch(self, users: Integers, recipe: Recipe) -> tuple[Batch, Tensor]:
        """The events before each user's last, and for each of them the item that came next."""
        last = self.offsets[users + 1] - 1
        batch, events = self._batch(users, last, self.times[last], recipe)
        return batch, torch.from_numpy(self.items[events + 1])

    def request_batch(self, users: Integers, at: int | None, recipe: Recipe) -> Batch:
        """Each user's events, for a request at time `at`, or else right after the last of them."""
        ends = self.offsets[users + 1]
        requests = self.times[ends - 1] if at is None else np.full(len(users), at)
        return self._batch(users, ends, requests, recipe)[0]

    def _batch(
        self, users: Integers, ends: Integers, requests: Integers, recipe: Recipe
    ) -> tuple[Batch, Integers]:
        lengths = np.minimum(ends - self.offsets[users], recipe.history)
        rows, positions = _enumerate(lengths)
        events = (ends - lengths)[rows] + positions
        timestamps = np.zeros((len(users), recipe.max_seq_len), dtype=np.int64)
        timestamps[rows, positions] = self.times[events]
        timestamps[np.arange(len(users)), lengths] = requests
        arrays = self.items[events], positions, _offsets(lengths), timestamps
        return Batch(*map(torch.from_numpy, arrays)), events


def in_batches(users: Integers, size: int) -> list[Integers]:
    return [users[start : start + size] for start in range(0, len(users), size)]


def _offsets(lengths: Integers | NDArray[np.bool_]) -> Integers:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def _enumerate(lengths: Integers) -> tuple[Integers, Integers]:
    """The row of each element of a jagged array, and its position in that row."""
    rows = np.repeat(np.arange(len(lengths)), lengths)
    return rows, np.arange(len(rows)) - _offsets(lengths)[rows]
