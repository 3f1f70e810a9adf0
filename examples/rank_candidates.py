"""Ranks candidates against one user's cached history, in micro-batches (the paper's M-FALCON).

Candidates see the history and themselves, never each other. So the history goes through the model
once, each layer keeps its keys and values, and any number of candidates can follow in batches of
any size. Weights and embeddings are random: this shows the method and its cost, not a model.

    python examples/rank_candidates.py --history 1024 --micro-batch 256
"""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from typing import TypeVar, cast

import torch
from torch import Tensor, nn

from tilewright.nn import STULayer

HEADS = 4  # with the default sizes, Meta's DLRM-v3 ranker
TOLERANCE = 1e-4  # of the largest score: float32 sums in another order, through every layer
T = TypeVar("T")


class Ranker(nn.Module):
    def __init__(self, width: int, layers: int, scaling_seqlen: int) -> None:
        super().__init__()
        # Without a fixed divisor, a score would depend on the size of its micro-batch.
        self.layers = nn.ModuleList(
            STULayer(
                embedding_dim=width,
                num_heads=HEADS,
                hidden_dim=width // HEADS,
                attention_dim=width // HEADS,
                scaling_seqlen=scaling_seqlen,
            )
            for _ in range(layers)
        )
        self.head = nn.Linear(width, 1)

    def remember(self, history: Tensor) -> None:
        """Fills each layer's cache."""
        self._encode(history, targets=0, kv_caching_lengths=torch.tensor([len(history)]))

    def score_cached(self, candidates: Tensor) -> Tensor:
        x = candidates
        for layer in self.layers:
            x = cast(STULayer, layer).cached_forward(x, num_targets=torch.tensor([len(x)]))
        return cast(Tensor, self.head(x))[:, 0]

    def score_uncached(self, history: Tensor, candidates: Tensor) -> Tensor:
        x = self._encode(torch.cat([history, candidates]), targets=len(candidates))
        return cast(Tensor, self.head(x[len(history) :]))[:, 0]

    def _encode(self, x: Tensor, targets: int, kv_caching_lengths: Tensor | None = None) -> Tensor:
        offsets, counts = torch.tensor([0, len(x)]), torch.tensor([targets])
        for layer in self.layers:
            x = layer(x, offsets.diff(), offsets, len(x), counts, 0, kv_caching_lengths)
        return x


def timed(label: str, work: Callable[[], T]) -> T:
    start = time.perf_counter()
    result = work()
    print(f"  {label:<44}{1e3 * (time.perf_counter() - start):9.1f} ms")
    return result


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    sizes = {"history": 1024, "candidates": 2048, "micro-batch": 256, "layers": 5, "width": 512}
    parser = argparse.ArgumentParser(description="Ranks candidates against one cached history.")
    for name, default in sizes.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default {default}")
    args = parser.parse_args(argv)
    if min(vars(args).values()) < 1 or args.width < HEADS:
        parser.error(f"every size must be at least 1, and --width at least {HEADS}")
    return args


@torch.inference_mode()
def main(argv: Sequence[str] | None = None) -> None:
    args = parse(argv)
    torch.manual_seed(0)
    ranker = Ranker(args.width, args.layers, scaling_seqlen=args.history).eval()
    history = torch.randn(args.history, args.width)
    candidates = torch.randn(args.candidates, args.width)
    batches = candidates.split(args.micro_batch)
    ranker.score_uncached(history, batches[0])  # starts the threads, so that no timing does

    print(f"{len(candidates)} candidates in {len(batches)} micro-batches, history {len(history)}")
    timed("the history, once", lambda: ranker.remember(history))
    scores = timed(
        "the micro-batches, cached",
        lambda: torch.cat([ranker.score_cached(batch) for batch in batches]),
    )
    uncached = timed(
        "the micro-batches, each with the history",
        lambda: torch.cat([ranker.score_uncached(history, batch) for batch in batches]),
    )
    whole = timed("everything in one pass", lambda: ranker.score_uncached(history, candidates))

    error = float((torch.stack([uncached, whole]) - scores).abs().max() / whole.abs().max())
    if not error <= TOLERANCE:
        sys.exit(f"cached and uncached scores differ by {error:.1e} of the largest")
    print(f"cached and uncached scores agree to {error:.1e} of the largest")
    print("best candidates:", scores.argsort(descending=True)[:10].tolist())


if __name__ == "__main__":
    main()
