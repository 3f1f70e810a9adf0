"""HR@10 and NDCG@10 of each user's last item, for the model and for a ranking by popularity.

The item is ranked against all others except those in the model's input. Among equal scores every
place is taken as equally likely, so ties favour neither the model nor the baseline.
"""

import numpy as np
import torch
from torch import Tensor

from tilewright.recommender.model import NextItemModel
from tilewright.recommender.sequences import Batch, Sequences, in_batches

CUTOFF = 10
METRICS = (f"hr@{CUTOFF}", f"ndcg@{CUTOFF}")


def popularity(sequences: Sequences, num_items: int) -> Tensor:
    """Each item's number of events, leaving out the users' last, which are the test."""
    return torch.from_numpy(np.bincount(sequences.without_last().items, minlength=num_items))


def evaluate(model: NextItemModel, sequences: Sequences) -> dict[str, dict[str, float]]:
    """The metrics under `model` and `popularity`, over the users with at least two events."""
    model.eval()
    counts = popularity(sequences, model.num_items)
    tested = np.flatnonzero(sequences.lengths >= 2)
    totals = {name: torch.zeros(2, dtype=torch.float64) for name in ("model", "popularity")}
    for users in in_batches(tested, model.scoring_batch_size):
        batch, following = sequences.next_item_batch(users, model.recipe)
        targets = following[batch.offsets[1:] - 1]
        rivals = _rivals(batch, targets, model.num_items)
        scores = model.scores(batch)
        if not scores.isfinite().all():
            raise RuntimeError("evaluation failed: the model's scores are not finite")
        totals["model"] += gains(scores, targets, rivals).sum(0)
        totals["popularity"] += gains(counts.expand_as(scores), targets, rivals).sum(0)
    return {
        name: dict(zip(METRICS, (total / len(tested)).tolist(), strict=True))
        for name, total in totals.items()
    }


def gains(scores: Tensor, targets: Tensor, rivals: Tensor) -> Tensor:
    """[B, 2]: each target's expected hit and discounted gain among the items in `rivals`."""
    own = scores.gather(1, targets[:, None])
    ahead = ((scores > own) & rivals).sum(1)
    places = ((scores == own) & rivals).sum(1) + 1
    ranks = torch.arange(1, CUTOFF + 1, dtype=torch.float64)
    chance = ((ranks > ahead[:, None]) & (ranks <= (ahead + places)[:, None])).double()
    chance /= places[:, None]
    return torch.stack([chance.sum(1), (chance / torch.log2(ranks + 1)).sum(1)], dim=1)


def _rivals(batch: Batch, targets: Tensor, num_items: int) -> Tensor:
    rivals = torch.ones(len(targets), num_items, dtype=torch.bool)
    rivals[torch.repeat_interleave(batch.offsets.diff()), batch.items] = False
    return rivals.scatter_(1, targets[:, None], False)
