"""The sampled softmax in plain PyTorch, in the forms that suit a large table."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def with_gradients(
    loss_of: Callable[..., Any], h: Tensor, table: Tensor, *rest: Tensor, temperature: float
) -> tuple[Tensor, ...]:
    loss = loss_of(h, table, *rest, temperature=temperature)
    return loss, *torch.autograd.grad(loss, (h, table))


def _gathered(h: Tensor, table: Tensor, ids: Tensor) -> Tensor:
    return torch.bmm(functional.embedding(ids, table), h[:, :, None]).squeeze(2)


class _Bagged(torch.autograd.Function):
    """Scores with a hand-written backward: both gradients are weighted bags of rows."""

    _CHUNK = 128  # positions whose gathered rows stay in cache

    @staticmethod
    def forward(ctx: Any, h: Tensor, table: Tensor, ids: Tensor) -> Tensor:
        ctx.save_for_backward(h, table, ids)
        chunks = zip(h.split(_Bagged._CHUNK), ids.split(_Bagged._CHUNK), strict=True)
        return torch.cat([_gathered(rows, table, some) for rows, some in chunks])

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        (h, table, ids), (weights,) = ctx.saved_tensors, gradients
        dh = functional.embedding_bag(ids, table, mode="sum", per_sample_weights=weights)
        order = ids.flatten().argsort()
        counts = ids.flatten().bincount(minlength=len(table))
        dtable = functional.embedding_bag(
            order // ids.shape[1],
            h,
            counts.cumsum(0) - counts,
            mode="sum",
            per_sample_weights=weights.flatten()[order],
        )
        return dh, dtable, None


def _loss_by(scores_of: Callable[[Tensor, Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    def loss(
        h: Tensor, table: Tensor, positives: Tensor, negatives: Tensor, *, temperature: float
    ) -> Tensor:
        ids = torch.cat([positives[:, None], negatives], 1)
        scores = scores_of(functional.normalize(h) / temperature, functional.normalize(table), ids)
        excluded = ids == positives[:, None]
        excluded[:, 0] = False
        return functional.cross_entropy(
            scores.masked_fill(excluded, -torch.inf), torch.zeros_like(positives)
        )

    return loss


FORMS = {"gather": _loss_by(_gathered), "embedding_bag": _loss_by(_Bagged.apply)}
