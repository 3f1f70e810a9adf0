"""Calls of the norms, as dicts of keywords, and their formula."""

import numpy as np
import torch

import tilewright as tw
from support.arrays import convert, normal

# The arrays besides x, and the options.
VARIANTS = {
    "bare": ((), {}),
    "weight": (("weight",), {"eps": 0.1}),
    "gated": (("weight", "gate"), {"rounding": "llama"}),
    "add": (("residual", "weight"), {"weight_offset": 1.0}),
}


def draw(variant, kind="torch", dtype="float32", shape=(2, 5, 37)):
    random = np.random.default_rng(0)
    names, options = VARIANTS[variant]
    arrays = {n: normal(random, *(shape[-1:] if n == "weight" else shape)) for n in ("x", *names)}
    return {name: convert(array, kind, dtype) for name, array in arrays.items()} | options


def norm(**call):
    """Whichever function takes `call`. Its results are a dict."""
    if "residual" in call:
        y, residual_out = tw.add_rmsnorm(**call)
        return {"y": y, "residual_out": residual_out}
    return {"y": tw.rmsnorm(**call)}


def formula(x, residual=None, weight=None, gate=None, eps=1e-6, weight_offset=0.0, rounding=None):
    """In float64, with no rounding."""

    def wide(a):
        return a.double() if torch.is_tensor(a) else torch.from_numpy(a.astype(np.float64))

    total = wide(x) if residual is None else wide(x) + wide(residual)
    y = total * torch.rsqrt(total.square().mean(-1, keepdim=True) + eps)
    if weight is not None:
        y = y * (weight_offset + wide(weight))
    if gate is not None:
        y = y * torch.nn.functional.silu(wide(gate))
    return {"y": y} if residual is None else {"y": y, "residual_out": total}


def with_gradients(function, call, names=("x", "residual", "weight", "gate"), used=None):
    """The results, and the gradients by `names` of a fixed weighted sum of those `used`."""
    leaves = {name: call[name].detach().requires_grad_() for name in names if name in call}
    results = function(**call | leaves)
    random = np.random.default_rng(1)
    weights = {name: torch.from_numpy(normal(random, *y.shape)) for name, y in results.items()}
    sum((results[name] * weights[name]).sum() for name in used or results).backward()
    return results | {f"d{name}": x.grad for name, x in leaves.items() if x.grad is not None}
