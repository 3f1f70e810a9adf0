"""The recommender in plain PyTorch: the peer for its epoch time and for its accuracy.

Only the two fused operators are replaced. Parameters, batches, random draws and the training loop
are the real model's, and all but the attention stays jagged, as in the paper's own code.
"""

from collections.abc import Callable
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

from tilewright.nn import HSTULayer
from tilewright.recommender.model import NextItemModel
from tilewright.recommender.recipe import Recipe
from tilewright.recommender.sequences import Batch, Sequences
from tilewright.recommender.training import Trainer

_BUCKET_WIDTH = 0.301  # in the natural logarithm of a time difference; the paper's


class PaddedLayer(HSTULayer):
    """Attention through [B, H, n, n] tensors, with n the batch's longest sequence."""

    def _attend(
        self, q: Tensor, k: Tensor, v: Tensor, seq_offsets: Tensor, timestamps: Tensor | None
    ) -> Tensor:
        lengths = seq_offsets.diff()
        n = int(lengths.max())
        slots = (torch.arange(n) < lengths[:, None]).flatten().nonzero().squeeze(1)

        def padded(x: Tensor) -> Tensor:
            rows = x.new_zeros(len(lengths) * n, *x.shape[1:]).index_copy_(0, slots, x)
            return rows.view(-1, n, *x.shape[1:]).transpose(1, 2)

        z = padded(q) @ padded(k).mT
        if timestamps is not None:
            z += self._bias(timestamps, n)[:, None]
        out = functional.silu(z).tril() @ padded(v)
        return out.transpose(1, 2).flatten(0, 1).index_select(0, slots) / self.max_seq_len

    def _bias(self, timestamps: Tensor, n: int) -> Tensor:
        # A gather from one copy of the table per sequence has a parallel, repeatable backward.
        buckets = _buckets(timestamps, n, self.num_buckets)
        time = self.ts_w.expand(len(buckets), -1).gather(1, buckets.flatten(1)).view_as(buckets)
        i = torch.arange(n)
        return time + self.pos_w[self.max_seq_len - 1 + i - i[:, None]]


@lru_cache(maxsize=1)  # by the tensor's identity: the layers of one step share the result
def _buckets(timestamps: Tensor, n: int, num_buckets: int) -> Tensor:
    following = timestamps[:, torch.arange(1, n + 1).clamp_(max=timestamps.shape[1] - 1)]
    gaps = (following[:, :, None] - timestamps[:, None, :n]).float().abs_().clamp_(min=1)
    return gaps.log_().div_(_BUCKET_WIDTH).clamp_(max=num_buckets).long()


class PlainModel(NextItemModel):
    layer_type = PaddedLayer

    def loss(self, batch: Batch, positives: Tensor, negatives: Tensor) -> Tensor:
        h = functional.normalize(self(batch)) / self.recipe.temperature
        table = functional.normalize(self.item_embeddings)
        candidates = torch.cat([positives[:, None], negatives], dim=1)
        # With a few thousand items, scoring them all is faster than gathering embeddings for bmm.
        logits = (h @ table.T).gather(1, candidates)
        excluded = candidates == positives[:, None]
        excluded[:, 0] = False
        logits = logits.masked_fill(excluded, -torch.inf)
        return functional.cross_entropy(logits, torch.zeros_like(positives))


MODELS: dict[str, type[NextItemModel]] = {"fused": NextItemModel, "plain": PlainModel}


def epoch_runners(
    sequences: Sequences, num_items: int, recipe: Recipe | None = None, seed: int = 0
) -> dict[str, Callable[[], float]]:
    """For "fused" and "plain", a function that trains one more epoch and returns its mean loss.

    Both start from the same weights and make the same random draws, so their losses should agree.
    """
    return {
        name: Trainer(sequences, num_items, recipe or Recipe(), seed, model_type).run_epoch
        for name, model_type in MODELS.items()
    }
