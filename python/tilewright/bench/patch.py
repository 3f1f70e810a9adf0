"""transformers' own modules at Qwen3.5-35B-A3B's widths, patched beside unpatched."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache, Qwen3_5MoeTextConfig
from transformers.models.qwen3_5_moe.modeling_qwen3_5_moe import Qwen3_5MoeDecoderLayer

from tilewright import patch
from tilewright.bench.race import Race

_MODEL = {
    "hidden_size": 2048,
    "num_hidden_layers": 1,
    "layer_types": ["linear_attention"],  # as three blocks in four are
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 32,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": 512,
    "shared_expert_intermediate_size": 512,
}
# Decode steps in one run. Each has its own token, so that experts come from memory, not from cache.
_STEPS = 16
# transformers' third, "batched_mm", copies an expert for each token: 100 GB for 2048 of them.
_PREFILL_PEERS = ("eager", "grouped_mm")
_DECODE_PEERS = (*_PREFILL_PEERS, "batched_mm")
# Both sides round to bfloat16 throughout, and so send a few tokens to other experts. W8A8 adds
# a few per cent of the experts' share.
_TOLERANCE = {None: 0.05, "int8": 0.07}

Run = Callable[[Any], Tensor]


def races(quick: bool) -> Iterator[Race]:
    length, experts = (128, 8) if quick else (2048, 256)
    config = Qwen3_5MoeTextConfig(**_MODEL, num_experts=experts)
    theirs = _random_block(config)
    ours = copy.deepcopy(theirs)
    prompt = torch.randn(1, length, config.hidden_size, dtype=torch.bfloat16)
    steps = torch.randn(_STEPS, 1, 1, config.hidden_size, dtype=torch.bfloat16)

    def layer(block: Any) -> Any:
        return block.linear_attn(prompt)

    def prefill(block: Any) -> Any:
        return block(prompt, None, None, None, DynamicCache(config=config)) - prompt

    def decode(block: Any) -> Tensor:
        return torch.stack([block(x, None, None, None, caches[block]) for x in steps]) - steps

    def race(name: str, run: Run, peers: tuple[str, ...], calls: int = 1) -> Race:
        run = torch.no_grad()(run)
        return Race(
            name,
            "bfloat16",
            ours=partial(run, ours),
            error=lambda: _distance(run(ours), _run_with(peers[0], run, theirs)),
            tolerance=_TOLERANCE[quantize],
            peers={peer: partial(_run_with, peer, run, theirs) for peer in peers},
            calls=calls,
        )

    for quantize in _TOLERANCE:
        patch(ours, quantize=quantize)
        suffix = f", {quantize} experts" if quantize else ""
        if not quantize:
            yield race("layer_2k" if length == 2048 else "layer", layer, ("eager",))
        yield race(f"block, prefill of {length}{suffix}", prefill, _PREFILL_PEERS)
        caches = {block: DynamicCache(config=config) for block in (ours, theirs)}
        yield race(f"block, decode{suffix}", decode, _DECODE_PEERS, _STEPS)


def _random_block(config: Any) -> Any:
    torch.manual_seed(0)
    with torch.device("meta"):
        block = Qwen3_5MoeDecoderLayer(config, 0)
    block = block.bfloat16().to_empty(device="cpu").eval().requires_grad_(False)
    for parameter in block.parameters():
        # A vector gets values in (-1, 1), and a matrix keeps the size of its input.
        bound = (3 / parameter.shape[-1]) ** 0.5 if parameter.ndim > 1 else 1
        parameter.uniform_(-bound, bound)
    return block


def _run_with(experts_implementation: str, run: Run, block: Any) -> Tensor:
    block.mlp.experts.config._experts_implementation = experts_implementation
    return run(block)


def _distance(got: Tensor, expected: Tensor) -> float:
    """Relative, in L2: the largest difference would be that of a token near a tie of experts."""
    return float((got.float() - expected.float()).norm() / expected.float().norm())
