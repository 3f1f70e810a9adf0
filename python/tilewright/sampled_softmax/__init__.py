"""The sampled-softmax loss that sequential recommenders train with."""

from typing import Any, cast

from tilewright._arrays import Array, ArrayT, Indices, is_torch
from tilewright.sampled_softmax import kernels
from tilewright.sampled_softmax.kernels import FRONT

__all__ = ["sampled_softmax_loss", "sampled_softmax_loss_backward"]


def sampled_softmax_loss(
    h: ArrayT,
    table: ArrayT,
    positives: Indices,
    negatives: Array,
    *,
    temperature: float,
    normalize: bool = True,
) -> ArrayT:
    """The mean over positions of -log softmax(score of the positive, scores of its negatives)[0].

    A score is cosine(h[n], table[item]) / temperature. A negative that equals its positive is left
    out. No [N, M, E] tensor is made. The result is a float32 scalar of the kind given, and 0 for no
    positions. With torch, it has a backward, in which the table's gradient is dense.

    Args:
        h: [N, E], float32, bfloat16 or float16.
        table: [items, E], likewise.
        positives: [N] rows of the table.
        negatives: [N, M] rows of the table.
        temperature: divides the scores.
        normalize: False scores by dot product instead.
    """
    args = _checked(h, table, positives, negatives, temperature, normalize)
    if is_torch(h):
        from tilewright._torch.sampled_softmax import loss

        return cast(ArrayT, loss(*args))
    return cast(ArrayT, kernels.forward(*args, save=False)[0])


def sampled_softmax_loss_backward(
    h: ArrayT,
    table: ArrayT,
    positives: Indices,
    negatives: Array,
    *,
    temperature: float,
    normalize: bool = True,
) -> tuple[ArrayT, ArrayT, ArrayT]:
    """The loss with its gradients, as (loss, dh, dtable), for use without autograd."""
    args = _checked(h, table, positives, negatives, temperature, normalize)
    loss, saved = kernels.forward(*args, save=True)
    dh, dtable = kernels.backward(1.0, saved, (True, True), *args)
    return loss, dh, dtable


def _checked(
    h: Any, table: Any, positives: Any, negatives: Any, temperature: Any, normalize: Any
) -> tuple[Any, Any, Any, Any, float, bool]:
    return (
        FRONT.operand("h", h, h),
        FRONT.operand("table", table, h),
        FRONT.small("positives", positives, h),
        FRONT.small("negatives", negatives, h),
        FRONT.real("temperature", temperature),
        FRONT.flag("normalize", normalize),
    )
