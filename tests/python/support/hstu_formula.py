"""HSTU attention as its definition, in float64, with gradients by autograd.

It shares nothing with the kernels. A call is a dict, as support.hstu_calls describes.
"""

import numpy as np
import torch

GRADIENTS = {"q": "dq", "k": "dk", "v": "dv", "rab": "drab", "ts_w": "d_ts_w", "pos_w": "d_pos_w"}


def formula(call, keep=None):
    """out and every gradient. `keep` [B, H, N, N] multiplies the weights, as dropout does."""
    x = {name: torch.tensor(call[name]).double() for name in GRADIENTS if name in call}
    for leaf in x.values():
        leaf.requires_grad_()
    key_offsets = call["seq_offsets"]
    query_offsets = call.get("seq_offsets_q", key_offsets)
    lengths = call.get("seqused_k", np.diff(key_offsets))
    counts = call.get("seqused_q", np.diff(query_offsets))
    default_scale = 1 / call.get("scaling_seqlen", max(call["max_seq_len"], 1))
    scale = np.broadcast_to(call.get("attn_scale", default_scale), len(call["q"]))

    out = torch.zeros(*call["q"].shape[:2], call["v"].shape[2], dtype=torch.float64)
    for b, (length, count) in enumerate(zip(lengths, counts, strict=True)):
        rows, keys = query_offsets[b] + np.arange(count), key_offsets[b] + np.arange(length)
        i, j = np.broadcast_arrays(*np.ix_(np.arange(length - count, length), np.arange(length)))
        visible = torch.tensor(_mask(call, b, length, i, j) & _intervals(call, rows, j))
        z = torch.einsum("ihd,jhd->hij", x["q"][rows], x["k"][keys]) + _bias(call, x, b, i, j)
        p = torch.nn.functional.silu(torch.where(visible, call.get("alpha", 1.0) * z, 0.0))
        p = p * torch.tensor(scale[rows, None] * (1 if keep is None else keep[b][:, i, j]))
        out[rows] = torch.einsum("hij,jhv->ihv", p, x["v"][keys])

    if out.requires_grad:
        out.backward(torch.tensor(call["dout"]).double())
    gradients = {
        GRADIENTS[name]: torch.zeros_like(leaf) if leaf.grad is None else leaf.grad
        for name, leaf in x.items()
    }
    return {"out": out.detach()} | gradients


def _mask(call, b, length, i, j):
    history = length - (call["num_targets"][b] if "num_targets" in call else 0)
    if "window_size" in call:
        contexts = call["num_contexts"][b] if "num_contexts" in call else 0
        return _fbgemm_mask(call, history, contexts, i, j)
    return _meta_mask(call, history, i, j)


def _meta_mask(call, history, i, j):
    context, window = call.get("contextual_seq_len", 0), call.get("max_attn_len", 0)
    full = call.get("min_full_attn_seq_len", 0)
    merged = max(context - 1, 0)
    last = history - merged
    row, column = (np.minimum(np.maximum(x - merged, 0), last) for x in (i, j))
    distance = row - column if call.get("causal", True) else abs(row - column)
    mask = (i == j) | (distance > 0)
    if window > 0:
        mask &= (distance <= window) | ((full > 0) & (row >= last - full))
    if context > 0:
        mask |= (row == 0) & (column < last)
    return mask


def _fbgemm_mask(call, history, contexts, i, j):
    (left, right), group = call["window_size"], call.get("target_group_size", 1)
    mask = ((left < 0) | (j >= i - left)) & ((right < 0) | (j <= i + right))
    mask &= (i < history) | (j < history) | ((i - history) // group == (j - history) // group)
    return mask | ((i < contexts) & (j < history))


def _intervals(call, rows, j):
    if "func" not in call:
        return True
    bounds = call["func"][0][:, rows, None]
    return (j < bounds[0]) | ((bounds[1::2] <= j) & (j < bounds[2::2])).any(0)


def _bias(call, x, b, i, j):
    bias = x["rab"][b][:, i.copy(), j.copy()] if "rab" in x else 0
    if "timestamps" not in call:
        return bias
    n, times = call["max_seq_len"], call["timestamps"][b]
    gap = np.maximum(abs(times[np.minimum(i + 1, n - 1)] - times[j]), 1)
    bucket = np.minimum(np.log(gap) / 0.301, len(call["ts_w"]) - 1).astype(np.int64)
    return bias + x["pos_w"][n - 1 + j - i] + x["ts_w"][bucket]
