"""A workload with data: our calls on it, and the formula in NumPy that checks them."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

import tilewright as tw
from tilewright.bench import limits
from tilewright.bench.data import HAS_TORCH, TOLERANCE, given, normal
from tilewright.bench.hstu.workloads import Workload
from tilewright.bench.race import Race, Runner, worst_error

Call = Callable[[], Sequence[Any]]  # gives out, and then dq, dk and dv if it runs the backward pass


class Case:
    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.key_offsets = np.cumsum([0, *workload.lengths])
        self.query_offsets = np.cumsum([0, *workload.queries])
        rows = (self.query_offsets[-1], self.key_offsets[-1], self.key_offsets[-1])
        self.qkv = [normal(seed, n, workload.heads, workload.dim) for seed, n in enumerate(rows)]
        self.dout = normal(3, *self.qkv[0].shape)
        self.masks = [workload.mask(b) for b in range(len(workload.lengths))]

    def bias(self, b: int) -> Any:
        """R for one sequence."""
        return 0

    def options(self, dtype: str) -> dict[str, Any]:
        workload = self.workload
        return {
            "seq_offsets": given(self.key_offsets),
            "seq_offsets_q": given(self.query_offsets) if workload.new_tokens else None,
            "num_targets": given(np.array(workload.targets)) if any(workload.targets) else None,
            "max_seq_len": workload.max_seq_len,
            "alpha": workload.alpha,
        }

    def operands(self, dtype: str, *, grad: bool) -> list[Any]:
        return [given(x, dtype, grad=grad) for x in self.qkv]

    def fused(self, dtype: str, *, backward: bool, **more: Any) -> Call:
        options = self.options(dtype) | more
        if HAS_TORCH:
            tables = options["time_bias"][1:] if backward and "time_bias" in options else ()
            return self.with_autograd(
                lambda *qkv: tw.hstu_attention(*qkv, **options), dtype, backward, tables
            )
        q, k, v = self.operands(dtype, grad=False)
        dout = given(self.dout, dtype)
        return lambda: (
            tw.hstu_attention(q, k, v, **options),
            *(tw.hstu_attention_backward(dout, q, k, v, **options)[:3] if backward else ()),
        )

    def with_autograd(
        self, attend: Callable[..., Any], dtype: str, backward: bool, tables: Sequence[Any] = ()
    ) -> Call:
        import torch

        qkv, dout = self.operands(dtype, grad=backward), given(self.dout, dtype)
        leaves = [*qkv, *(table.requires_grad_() for table in tables)]

        def call() -> Sequence[Any]:
            out = attend(*qkv)
            return (out, *torch.autograd.grad(out, leaves, dout)[:3]) if backward else (out,)

        return call

    def unfused(self, dtype: Any, *, backward: bool) -> list[Any]:
        """In NumPy, with each sequence's whole matrix of scores."""
        alpha, scale = self.workload.alpha, 1 / self.workload.max_seq_len
        results = []
        for b, mask in enumerate(self.masks):
            rows, keys = slice(*self.query_offsets[b : b + 2]), slice(*self.key_offsets[b : b + 2])
            q, k, v, dout = (
                x[part].astype(dtype).swapaxes(0, 1)
                for x, part in zip((*self.qkv, self.dout), (rows, keys, keys, rows), strict=True)
            )
            z = alpha * (q @ k.mT + self.bias(b))
            sigmoid = mask / (1 + np.exp(-z))
            p = z * sigmoid
            results.append([p @ v])
            if backward:
                g = (alpha * dout @ v.mT) * (sigmoid + p * (1 - sigmoid))
                results[-1] += [g @ k, g.mT @ q, p.mT @ dout]
        return [scale * np.concatenate(x, 1).swapaxes(0, 1) for x in zip(*results, strict=True)]

    @cached_property
    def expected(self) -> list[Any]:
        return self.unfused(np.float64, backward=not self.workload.new_tokens)

    def race(self, name: str, dtype: str, backward: bool, peers: dict[str, Runner]) -> Race:
        ours = self.fused(dtype, backward=backward)
        flops = self.workload.flops(backward=backward)
        return Race(
            f"{name} {'fwd+bwd' if backward else 'fwd'}",
            dtype,
            ours=ours,
            error=lambda: worst_error(ours(), self.expected[: 4 if backward else 1]),
            tolerance=TOLERANCE[dtype],
            peers=peers,
            flops=flops,
            limits=limits.peaks(dtype, flops),
        )
