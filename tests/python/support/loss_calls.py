"""Calls of `sampled_softmax_loss` as dicts of its arguments, and its definition in float64."""

import numpy as np
import torch
from torch.nn import functional

import tilewright as tw
from support.arrays import convert, normal


def draw(positions=37, dim=24, negatives=20, items=50, **options):
    random = np.random.default_rng(0)
    return {
        "h": normal(random, positions, dim),
        "table": normal(random, items, dim),
        "positives": random.integers(items, size=positions),
        "negatives": random.integers(items, size=(positions, negatives)),
        "temperature": 0.05,
    } | options


def _definition(h, table, positives, negatives, temperature, normalize=True):
    if normalize:
        h, table = (functional.normalize(x, dim=1, eps=1e-6) for x in (h, table))
    ids = torch.cat([positives[:, None], negatives], dim=1)
    scores = torch.einsum("ne,nme->nm", h, table[ids]) / temperature
    left_out = functional.pad(negatives == positives[:, None], (1, 0))
    return -scores.masked_fill(left_out, -torch.inf).log_softmax(1)[:, 0].sum() / max(len(h), 1)


def formula(call):
    return run_torch(converted(call, "torch", "float64"), _definition)


def converted(call, kind, dtype="float32"):
    return {name: convert(value, kind, dtype) for name, value in call.items()}


def run(call, kind="numpy", dtype="float32"):
    """The loss and both gradients: by autograd for torch."""
    return (run_numpy if kind == "numpy" else run_torch)(converted(call, kind, dtype))


def run_numpy(call):
    _, dh, dtable = tw.sampled_softmax_loss_backward(**call)
    return {"loss": tw.sampled_softmax_loss(**call), "dh": dh, "dtable": dtable}


def run_torch(call, function=tw.sampled_softmax_loss):
    h, table = (call[name].detach().requires_grad_() for name in ("h", "table"))
    loss = function(**call | {"h": h, "table": table})
    loss.backward()
    return {"loss": loss.detach(), "dh": h.grad, "dtable": table.grad}
