"""The sampled-softmax loss, forward and backward, with a dense gradient for the table."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import tilewright as tw
from tilewright.bench.data import HAS_TORCH, TOLERANCE, given, normal
from tilewright.bench.race import Race, Runner, worst_error

_TEMPERATURE = 0.05


def races(quick: bool) -> Iterator[Race]:
    positions, items, dim, negatives = (
        (1024, 10_000, 64, 128) if quick else (16384, 100_000, 64, 128)
    )
    arrays = normal(0, positions, dim), normal(1, items, dim)
    ids = np.random.default_rng(2).integers(items, size=(positions, 1 + negatives))
    h, table = (given(array, grad=True) for array in arrays)
    args = (h, table, given(ids[:, 0].copy()), given(ids[:, 1:].copy()))
    ours: Runner
    peers: dict[str, Runner]
    if HAS_TORCH:
        from tilewright.bench.loss_peers import FORMS, with_gradients

        ours = partial(with_gradients, tw.sampled_softmax_loss, *args, temperature=_TEMPERATURE)
        peers = {
            name: partial(with_gradients, form, *args, temperature=_TEMPERATURE)
            for name, form in FORMS.items()
        }
    else:
        ours = partial(tw.sampled_softmax_loss_backward, *args, temperature=_TEMPERATURE)
        peers = {"NumPy": partial(_unfused, ids, *arrays)}
    yield Race(
        f"{positions} x {negatives} of {items}",
        "float32",
        ours=ours,
        error=lambda: worst_error(ours(), _unfused(ids, *(a.astype(np.float64) for a in arrays))),
        tolerance=TOLERANCE["float32"],
        peers=peers,
    )


def _unfused(ids: Any, h: Any, table: Any) -> tuple[Any, Any, Any]:
    """The loss, dh and dtable, one column of candidates at a time. Column 0 is the positives."""
    lengths = [np.linalg.norm(x, axis=1, keepdims=True) for x in (h, table)]
    h, table = h / lengths[0], table / lengths[1]
    scores = np.stack([(h * table[column]).sum(1) for column in ids.T], 1) / _TEMPERATURE
    scores[:, 1:][ids[:, 1:] == ids[:, :1]] = -np.inf
    weights = np.exp(scores - scores.max(1, keepdims=True))
    weights /= weights.sum(1, keepdims=True)
    loss = -np.log(weights[:, 0]).mean()
    weights[:, 0] -= 1
    weights /= len(h) * _TEMPERATURE
    dh, dtable = np.zeros_like(h), np.zeros_like(table)
    cells = np.arange(h.shape[1])
    for column, weight in zip(ids.T, weights.T, strict=True):
        dh += weight[:, None] * table[column]
        targets = column[:, None] * len(cells) + cells  # flat, which is add.at's fast path
        np.add.at(dtable.reshape(-1), targets.ravel(), (weight[:, None] * h).ravel())
    dh, dtable = (
        (d - unit * (d * unit).sum(1, keepdims=True)) / length
        for d, unit, length in zip((dh, dtable), (h, table), lengths, strict=True)
    )
    return loss, dh, dtable
