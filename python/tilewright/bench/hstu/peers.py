"""HSTU attention as CPU users of PyTorch write it. Masks and indices are made ahead, untimed."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from tilewright.bench.hstu.workloads import Workload

Attention = Callable[[Tensor, Tensor, Tensor], Tensor]

_BLOCK = 256


def _masks(workload: Workload, dtype: torch.dtype) -> list[Tensor]:
    return [torch.from_numpy(workload.mask(b)).to(dtype) for b in range(len(workload.lengths))]


def padded(workload: Workload, dtype: torch.dtype) -> Attention:
    """The unfused operator: [B, H, N, N] scores, then scale, SiLU, divide and mask in turn."""
    batch, n = len(workload.lengths), workload.max_seq_len
    rows = workload.new_tokens or n
    mask = torch.zeros(batch, 1, rows, n, dtype=dtype)
    for b, own in enumerate(_masks(workload, dtype)):
        mask[b, 0, : own.shape[0], : own.shape[1]] = own
    query_slots, key_slots = (
        (torch.arange(size) < torch.tensor(lengths)[:, None]).flatten().nonzero().squeeze(1)
        for size, lengths in ((rows, workload.queries), (n, workload.lengths))
    )

    def pad(x: Tensor, slots: Tensor, size: int) -> Tensor:
        dense = x.new_zeros(batch * size, *x.shape[1:]).index_copy_(0, slots, x)
        return dense.view(batch, size, *x.shape[1:]).transpose(1, 2)

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        z = pad(q, query_slots, rows) @ pad(k, key_slots, n).mT * workload.alpha
        out = (functional.silu(z) / n * mask) @ pad(v, key_slots, n)
        return out.transpose(1, 2).flatten(0, 1).index_select(0, query_slots)

    return attend


def blocked(workload: Workload, dtype: torch.dtype) -> Attention:
    """Two bmm per sequence and block of queries, skipping the keys that come after the block."""
    masks = [
        [
            block[:, : mask.shape[1] - mask.shape[0] + i * _BLOCK + len(block)].contiguous()
            for i, block in enumerate(mask.split(_BLOCK))
        ]
        for mask in _masks(workload, dtype)
    ]

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        # Both scales go on the small tensors, and `split` has a cheaper backward than slices.
        queries = (q * workload.alpha).transpose(0, 1).split(workload.queries, 1)
        keys, values = (x.transpose(0, 1).split(workload.lengths, 1) for x in (k, v))
        parts = []
        for q_b, k_b, v_b, blocks in zip(queries, keys, values, masks, strict=True):
            for rows, mask in zip(q_b.split(_BLOCK, 1), blocks, strict=True):
                seen = mask.shape[1]
                p = functional.silu(torch.bmm(rows, k_b[:, :seen].mT), inplace=True).mul_(mask)
                parts.append(torch.bmm(p, v_b[:, :seen]).transpose(0, 1))
        return torch.cat(parts).div_(workload.max_seq_len)

    return attend
