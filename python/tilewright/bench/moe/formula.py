"""The layer in NumPy, grouped by expert: the check, and the peer when torch is absent."""

from typing import Any

import numpy as np

from tilewright.bench.moe.workloads import Workload

_CLOSE = 1e-5  # between the last expert chosen and the next, float32 may decide either way


def route(workload: Workload, weights: dict[str, Any], x: Any) -> tuple[Any, Any, Any]:
    """Each token's experts, their weights, and whether the choice was clear."""
    z = x @ weights["w_router"].T
    if workload.lab:
        scores = np.exp(-np.logaddexp(0, -z))
    else:
        scores = np.exp(z - z.max(1, keepdims=True))
        scores /= scores.sum(1, keepdims=True)
    choices = scores + weights.get("bias", 0)
    order = np.argsort(-choices, 1, stable=True)[:, : workload.top_k + 1]
    clear = -np.diff(np.take_along_axis(choices, order[:, -2:], 1))[:, 0] > _CLOSE
    chosen = np.take_along_axis(scores, order[:, :-1], 1)
    return order[:, :-1], chosen / chosen.sum(1, keepdims=True), clear


def _project(x: Any, matrix: Any, scale: Any) -> Any:
    if scale is None:
        return x @ matrix.astype(x.dtype).T
    step = np.abs(x).max(1, keepdims=True) / 127
    return np.rint(x / step) @ matrix.astype(x.dtype).T * (step * scale)


def _expert(weights: dict[str, Any], expert: int | None, x: Any) -> Any:
    def project(name: str, rows: Any) -> Any:
        if expert is None:
            return _project(rows, weights[f"sh_{name}"], weights.get(f"sh_s_{name}"))
        scales = weights.get(f"s_{name}")
        return _project(
            rows, weights[f"w_{name}"][expert], None if scales is None else scales[expert]
        )

    gate = project("gate", x)
    return project("down", gate * np.exp(-np.logaddexp(0, -gate)) * project("up", x))


def layer(workload: Workload, weights: dict[str, Any], x: Any) -> Any:
    ids, factors, _ = route(workload, weights, x)
    y = x + _expert(weights, None, x) if workload.lab else np.zeros_like(x)
    for expert in np.unique(ids):
        tokens, ranks = np.nonzero(ids == expert)
        y[tokens] += factors[tokens, ranks, None] * _expert(weights, expert, x[tokens])
    return y


def error(workload: Workload, weights: dict[str, Any], x: Any, y: Any) -> float:
    """The relative L2 error of `y`, over the tokens whose routing is clear."""
    clear = route(workload, weights, x.astype(np.float64))[2]
    expected = layer(workload, weights, x[clear].astype(np.float64))
    return float(np.linalg.norm(y[clear] - expected) / np.linalg.norm(expected))
