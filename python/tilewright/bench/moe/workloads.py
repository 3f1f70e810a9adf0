"""Layers and batches. S1 to S4 are from ZJU's HPC101 course; the rest have Qwen3-30B's shapes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

BATCHES = 16  # inputs take turns, so that the experts in use change from call to call


@dataclass(frozen=True)
class Workload:
    tokens: int
    dim: int
    hidden: int
    experts: int
    top_k: int
    lab: bool = True
    """Sigmoid scores with a bias, a shared expert and a residual. Otherwise plain softmax."""
    dtype: str = "int8"
    skewed: bool = False
    """Expert 0 is chosen by half of the tokens."""

    def options(self) -> dict[str, Any]:
        scoring = "sigmoid" if self.lab else "softmax"
        return {"top_k": self.top_k, "scoring": scoring, "residual": self.lab}

    def weights(self) -> dict[str, Any]:
        random = np.random.default_rng(0)
        e, h, d = self.experts, self.hidden, self.dim

        def uniform(low: float, high: float, *shape: int) -> Any:
            return random.uniform(low, high, shape).astype(np.float32)

        bound = 0.115 * (256 / d) ** 0.5
        weights = {"w_router": uniform(-bound, bound, e, d)}
        if self.lab:
            weights["bias"] = uniform(-0.1, 0.1, e)
        if self.skewed:  # the first feature's sign then decides for or against expert 0
            weights["w_router"][0], weights["w_router"][0, 0] = 0, 1e4
            weights["bias"][0] = 1 / 2
        for name, shape in (("gate", (h, d)), ("up", (h, d)), ("down", (d, h))):
            sets = [(f"w_{name}", f"s_{name}", (e,))] + [
                (f"sh_{name}", f"sh_s_{name}", ())
            ] * self.lab
            for matrix, scale, count in sets:
                values = random.integers(-127, 128, (*count, *shape), np.int8)
                if self.dtype == "int8":
                    weights |= {matrix: values, scale: uniform(0.002, 0.008, *count or (1,))}
                else:  # times 2^-8, the size of those scales
                    table = (np.arange(256, dtype=np.uint8).view(np.int8) / 256).astype(self.dtype)
                    weights[matrix] = table[values.view(np.uint8)]
        return weights

    def batch(self, seed: int) -> Any:
        values = np.random.default_rng(seed).standard_normal((self.tokens, self.dim), np.float32)
        return values.clip(-4, 4)


_QWEN3 = Workload(1, 2048, 768, 128, 8, lab=False)

WORKLOADS = {
    "S1": Workload(1, 256, 128, 16, 4),
    "S2": Workload(1, 1024, 512, 16, 4),
    "S3": Workload(128, 256, 128, 16, 4),
    "S4": Workload(1024, 512, 128, 512, 2),
    "S4 skewed": Workload(1024, 512, 128, 512, 2, skewed=True),
    "qwen3_decode": _QWEN3,
    "qwen3_prefill": replace(_QWEN3, tokens=512),
    "qwen3_decode bf16": replace(_QWEN3, dtype="bfloat16"),
    "qwen3_prefill bf16": replace(_QWEN3, tokens=512, dtype="bfloat16"),
}
