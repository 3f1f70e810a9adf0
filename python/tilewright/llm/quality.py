"""The report of `tilewright eval`: how well a model predicts a text, alone or against another."""

import math
from collections.abc import Sequence
from pathlib import Path
from sys import float_info
from typing import Any

from tilewright.llm.config import read_json

Report = dict[str, Any]


def make_report(lengths: Sequence[int], nll_sums: Sequence[float], sha256: str) -> Report:
    """From each sequence's length and its sum of -ln p."""
    buckets: dict[int, list[tuple[int, float]]] = {}
    for pair in zip(lengths, nll_sums, strict=True):
        buckets.setdefault(pair[0], []).append(pair)
    return {
        **_totals([pair for bucket in buckets.values() for pair in bucket]),
        "dataset_sha256": sha256,
        "by_bucket": {str(length): _totals(buckets[length]) for length in sorted(buckets)},
    }


def _totals(pairs: Sequence[tuple[int, float]]) -> Report:
    nll, tokens = math.fsum(nll for _, nll in pairs), sum(length - 1 for length, _ in pairs)
    return {
        "nll_sum": nll,
        "token_count": tokens,
        "sequence_count": len(pairs),
        "mean_nll": nll / tokens,
        "perplexity": _exp(nll / tokens),
    }


def _exp(x: float) -> float:
    return math.exp(min(x, 700))  # JSON has no infinity


def reference_nll(path: Path, sha256: str, token_count: int) -> float:
    """The mean NLL in an earlier report, which must be of the same tokens."""
    report = read_json(path)
    nll = report.get("mean_nll")
    if isinstance(nll, bool) or not isinstance(nll, int | float) or not 0 <= nll <= float_info.max:
        raise ValueError(f"{path} has no mean_nll; name a report that `tilewright eval` wrote")
    for key, ours, cause in (
        ("dataset_sha256", sha256, "other data"),
        ("token_count", token_count, "another tokenizer"),
    ):
        if report.get(key) != ours:
            raise ValueError(
                f"{path} was made with {cause}: its {key} is {report.get(key)}, and ours {ours}"
            )
    return float(nll)


def compare(report: Report, reference: float, limit: float | None) -> Report:
    delta = report["mean_nll"] - reference
    verdict = {} if limit is None else {"max_delta_nll": limit, "passed": delta <= limit}
    return report | {"delta_nll": delta, "perplexity_ratio": _exp(delta), **verdict}
