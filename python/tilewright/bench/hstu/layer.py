"""A whole `STULayer`, forward and backward, beside the same layer in padded PyTorch."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from tilewright.bench.data import peer_dtype, peer_note
from tilewright.bench.hstu.peers import Attention, padded
from tilewright.bench.hstu.workloads import WORKLOADS
from tilewright.bench.race import Race, worst_error
from tilewright.nn import STULayer

_WORKLOAD = WORKLOADS["near-full"]
_WIDTH = 512
# In bfloat16 it is the peer that errs: torch sums the gradients of its norms in that type.
_TOLERANCE = {"float32": 1e-4, "bfloat16": 0.15}


def races(quick: bool) -> Iterator[Race]:
    for dtype in ("float32",) if quick else _TOLERANCE:
        yield _race(dtype)


def _race(dtype: str) -> Race:
    torch.manual_seed(0)
    kind = getattr(torch, dtype)
    layer = STULayer(
        embedding_dim=_WIDTH,
        num_heads=_WORKLOAD.heads,
        hidden_dim=_WORKLOAD.dim,
        attention_dim=_WORKLOAD.dim,
        output_dropout_ratio=0.0,
    ).to(kind)
    lengths, targets = torch.tensor(_WORKLOAD.lengths), torch.tensor(_WORKLOAD.targets)
    offsets = functional.pad(lengths.cumsum(0), (1, 0))
    x = torch.randn(sum(_WORKLOAD.lengths), _WIDTH, dtype=kind, requires_grad=True)
    dy = torch.randn_like(x)

    def ours() -> tuple[Tensor, ...]:
        y = layer(x, lengths, offsets, _WORKLOAD.max_seq_len, targets)
        return y, *torch.autograd.grad(y, (x, *layer.parameters()), dy)

    their_kind = getattr(torch, peer_dtype(dtype))
    weights = {name: weight.to(their_kind) for name, weight in layer.named_parameters()}
    attend, their_x, their_dy = padded(_WORKLOAD, their_kind), x.to(their_kind), dy.to(their_kind)

    def peer() -> tuple[Tensor, ...]:
        y = _plain(weights, attend, their_x)
        return y, *torch.autograd.grad(y, (their_x, *weights.values()), their_dy)

    return Race(
        f"near-full, E = {_WIDTH}",
        dtype,
        ours=ours,
        error=lambda: worst_error(ours(), peer()),
        tolerance=_TOLERANCE[dtype],
        peers={"padded": peer},
        details=peer_note(dtype),
    )


def _plain(weights: dict[str, Tensor], attend: Attention, x: Tensor) -> Tensor:
    """Only the attention is padded; the projections stay jagged."""

    def norm(x: Tensor, name: str) -> Tensor:
        weight, bias = weights[f"_{name}_norm_weight"], weights[f"_{name}_norm_bias"]
        return functional.layer_norm(x, weight.shape, weight, bias, 1e-6)

    u, *vqk = torch.addmm(weights["_uvqk_beta"], norm(x, "input"), weights["_uvqk_weight"]).chunk(
        4, 1
    )
    v, q, k = (part.unflatten(1, (_WORKLOAD.heads, -1)) for part in vqk)
    u, a = functional.silu(u), attend(q, k, v).flatten(1)
    return torch.addmm(x, torch.cat([u, a, u * norm(a, "output")], 1), weights["_output_weight"])
