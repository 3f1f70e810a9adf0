"""The keys and values of a jagged batch, and the two things that a cache does with them."""

from typing import NamedTuple

import torch
from torch import Tensor


class KeyValues(NamedTuple):
    k: Tensor
    """[T, H D]."""
    v: Tensor
    """[T, H V]."""
    offsets: Tensor
    """[B + 1]."""
    max_len: int
    """At least the longest length."""

    def prefixes(self, lengths: Tensor, max_len: int) -> "KeyValues":
        """A copy of the first `lengths[b]` rows of each sequence. A `max_len` of 0 is measured.

        The copy's size is the lengths' sum, so on a GPU this waits for the stream.
        """
        lengths, offsets = (
            torch.as_tensor(part, device=self.k.device) for part in (lengths, self.offsets)
        )
        _check_prefixes(lengths, offsets.diff())
        longest = max(lengths.tolist(), default=0)
        if max_len != 0 and max_len < longest:
            raise ValueError(
                f"STULayer: max_kv_caching_len must be 0 or at least {longest}, the longest of "
                f"kv_caching_lengths, got {max_len}"
            )
        kept = torch.cat([offsets.new_zeros(1), lengths.cumsum(0, dtype=offsets.dtype)])
        rows = spread(kept, int(kept[-1]), offsets)
        k, v = (part.index_select(0, rows) for part in (self.k, self.v))
        return KeyValues(k, v, kept, max_len or longest)

    def extended(self, k: Tensor, v: Tensor) -> tuple["KeyValues", Tensor]:
        """A copy with an equal share of the new rows after each sequence, and their offsets."""
        batch = self.offsets.shape[0] - 1
        if (k.shape[0] % batch if batch else k.shape[0]) != 0:
            raise ValueError(
                f"STULayer: delta_x must have the same number of rows for each of the {batch} "
                f"cached sequences, got {k.shape[0]} rows"
            )
        share = k.shape[0] // batch if batch else 0
        new_offsets = torch.arange(batch + 1, device=k.device) * share
        offsets = self.offsets + new_offsets
        old_rows = spread(self.offsets, self.k.shape[0], offsets)
        new_rows = spread(new_offsets, k.shape[0], offsets[1:] - share)

        def joined(old: Tensor, new: Tensor) -> Tensor:
            rows = new.new_empty(old.shape[0] + new.shape[0], new.shape[1])
            return rows.index_copy_(0, old_rows, old.to(new.dtype)).index_copy_(0, new_rows, new)

        whole = KeyValues(joined(self.k, k), joined(self.v, v), offsets, self.max_len + share)
        return whole, new_offsets


def spread(offsets: Tensor, rows: int, starts: Tensor) -> Tensor:
    """Where each row of a jagged batch lies once sequence b is moved to begin at `starts[b]`."""
    shifts = starts[: offsets.shape[0] - 1] - offsets[:-1]
    by_row = shifts.repeat_interleave(offsets.diff(), output_size=rows)
    return torch.arange(rows, device=offsets.device) + by_row


def _check_prefixes(lengths: Tensor, available: Tensor) -> None:
    if lengths.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"STULayer: kv_caching_lengths must be int32 or int64, got {lengths.dtype}")
    if lengths.shape != available.shape:
        raise ValueError(
            f"STULayer: kv_caching_lengths must be {list(available.shape)}, one for each sequence, "
            f"got {list(lengths.shape)}"
        )
    wrong = ((lengths < 0) | (lengths > available)).nonzero()
    if len(wrong):
        b = int(wrong[0])
        raise ValueError(
            f"STULayer: kv_caching_lengths[{b}] must be in [0, {int(available[b])}], the rows of "
            f"its sequence, got {int(lengths[b])}"
        )
