"""The best next items for each user of a history log.

The model has no parameters per user, so a user need not have been in the training log. Events with
an item that it does not know are skipped, and a user left with none gets the most popular items.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tilewright.recommender.log import Log
from tilewright.recommender.sequences import Integers, in_batches
from tilewright.recommender.storage import TrainedModel


class Recommendation(NamedTuple):
    user: str
    rank: int
    item: str
    score: float


class Request:
    """The users of `history` at time `at` (seconds), or else each right after their last event."""

    def __init__(self, trained: TrainedModel, history: Log, at: int | None = None) -> None:
        self._trained, self._users, self._at = trained, history.users, at
        row_of = {item: row for row, item in enumerate(trained.items)}
        rows = np.array([row_of.get(item, -1) for item in history.items])
        events = replace(history.sequences, items=rows[history.sequences.items])
        past = events if at is None else events.where(events.times <= at)
        self._sequences = past.where(past.items >= 0)

        self.later_events = len(events.items) - len(past.items)
        self.unknown_events = len(past.items) - len(self._sequences.items)
        self.cold_users = int((self._sequences.lengths == 0).sum())

    def top(self, k: int, *, include_seen: bool = False) -> Iterator[Recommendation]:
        """Up to k items a user, best first; equal scores come in the order of the items' ids."""
        everyone = np.arange(len(self._users))
        for users in in_batches(everyone, self._trained.model.scoring_batch_size):
            scores = self._scores(users)
            if not include_seen:
                rows, events = self._sequences.events(users)
                scores[rows, self._sequences.items[events]] = -torch.inf
            for user, row in zip(users, scores, strict=True):
                for rank, (item, score) in enumerate(_best(row, k), start=1):
                    yield Recommendation(self._users[user], rank, self._trained.items[item], score)

    def _scores(self, users: Integers) -> Tensor:
        model, counts = self._trained.model, self._trained.popularity
        scores = (counts / counts.sum()).repeat(len(users), 1)
        warm = self._sequences.offsets[users + 1] > self._sequences.offsets[users]
        if warm.any():
            batch = self._sequences.request_batch(users[warm], self._at, model.recipe)
            scores[torch.from_numpy(warm)] = model.scores(batch)
        return scores


def _best(scores: Tensor, k: int) -> Iterator[tuple[int, float]]:
    """topk alone would choose among equal scores by no stated rule."""
    lowest = scores.topk(min(k, len(scores))).values[-1]
    items = ((scores >= lowest) & scores.isfinite()).nonzero().squeeze(1)
    best = items[scores[items].argsort(descending=True, stable=True)[:k]]
    return zip(best.tolist(), scores[best].tolist(), strict=True)
