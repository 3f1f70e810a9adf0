"""The layer in PyTorch, grouped by expert, with each of its ways to multiply."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tilewright.bench.moe.workloads import Workload

Project = Callable[[Tensor], Tensor]


def _quantize(x: Tensor) -> tuple[Tensor, Tensor]:
    step = x.abs().amax(1, keepdim=True) / 127
    return (x / step).round_().to(torch.int8), step


def _int_mm(matrix: Tensor, scales: Tensor) -> Project:
    def project(x: Tensor) -> Tensor:
        q, step = _quantize(x)
        return torch._int_mm(q, matrix.T) * step * scales

    return project


def _onednn(matrix: Tensor, scales: Tensor) -> Project:
    """Weights are packed ahead. Rows are unsigned: signed ones run its slow reference code."""
    packed = torch.ops.onednn.qlinear_prepack(matrix, None)
    zeros = torch.zeros(len(scales), dtype=torch.int64)

    def project(x: Tensor) -> Tensor:
        q, step = _quantize(x)
        q = q.view(torch.uint8).bitwise_xor_(128)
        y: Tensor = torch.ops.onednn.qlinear_pointwise(
            q, 1.0, 128, packed, scales, zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return y.mul_(step)

    return project


def _floating(dtype: torch.dtype) -> Callable[[Tensor, Tensor], Project]:
    def make(matrix: Tensor, scales: Tensor) -> Project:
        weight = (matrix * scales[:, None]).to(dtype)
        return lambda x: functional.linear(x.to(dtype), weight)

    return make


def _saturates(form: Callable[[Tensor, Tensor], Project]) -> bool:
    """Without VNNI, oneDNN adds pairs of products in 16 bits, and so computes another layer."""
    depth = 64
    project = form(torch.full((16, depth), 127, dtype=torch.int8), torch.ones(16))
    return not torch.allclose(project(torch.ones(2, depth)), torch.tensor(127.0 * depth))


INTEGER_FORMS = {
    name: form
    for name, form in {"_int_mm": _int_mm, "oneDNN int8": _onednn}.items()
    if not _saturates(form)
}
FLOAT_FORMS = {"bf16": _floating(torch.bfloat16), "f32": _floating(torch.float32)}


def _tensor(array: Any) -> Tensor:
    if array.dtype == "bfloat16":
        return torch.from_numpy(array.view(np.uint16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def grouped(
    workload: Workload, arrays: dict[str, Any], form: Callable[[Tensor, Tensor], Project]
) -> Callable[[Tensor], Tensor]:
    """Tokens are sorted by expert once, and gate and up are one product."""
    weights = {name: _tensor(array) for name, array in arrays.items()}

    def projection(expert: int | None, *names: str) -> Project:
        matrices, scales = [], []
        for name in names:
            matrix = weights[f"sh_{name}"] if expert is None else weights[f"w_{name}"][expert]
            scale = weights.get(f"sh_s_{name}" if expert is None else f"s_{name}")
            matrices.append(matrix)
            scales.append(
                torch.full((len(matrix),), 1.0 if scale is None else scale[expert or 0].item())
            )
        return form(torch.cat(matrices), torch.cat(scales))

    def ffn(expert: int | None) -> Project:
        gate_up, down = projection(expert, "gate", "up"), projection(expert, "down")

        def run(x: Tensor) -> Tensor:
            gate, up = gate_up(x).chunk(2, 1)
            return down(functional.silu(gate) * up)

        return run

    experts = [ffn(expert) for expert in range(workload.experts)]
    shared = ffn(None) if workload.lab else None

    @torch.inference_mode()
    def layer(x: Tensor) -> Tensor:
        z = functional.linear(x, weights["w_router"])
        scores = z.sigmoid() if shared else z.softmax(1)
        ids = (scores + weights["bias"] if shared else scores).topk(workload.top_k).indices
        factors = scores.gather(1, ids)
        factors /= factors.sum(1, keepdim=True)
        sorted_ids, order = ids.flatten().sort()
        used, counts = sorted_ids.unique_consecutive(return_counts=True)
        tokens = order // workload.top_k
        rows = x[tokens].split(counts.tolist())
        out = torch.cat([experts[e](some) for e, some in zip(used.tolist(), rows, strict=True)])
        y = x + shared(x) if shared else torch.zeros_like(x)
        return y.index_add_(0, tokens, out * factors.flatten()[order, None])

    return layer
