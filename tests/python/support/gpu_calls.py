"""One call on the CPU and on a GPU."""

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

GPU = "cuda:0"
_LIMITS = {torch.float64: 0, torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}


def on_gpu(tree):
    return tree_map_only(
        torch.Tensor, lambda x: x.detach().to(GPU).requires_grad_(x.requires_grad), tree
    )


def assert_alike(got, expected, limit=None):
    """Each tensor is on the GPU, and within a few roundings of the largest expected element."""
    pairs = zip(tree_leaves(got), tree_leaves(expected), strict=True)
    pairs = [(a, b) for a, b in pairs if a is not None or b is not None]
    assert pairs
    for a, b in pairs:
        assert (a.device, a.dtype, a.shape) == (torch.device(GPU), b.dtype, b.shape)
        scale = float(b.detach().abs().max()) if b.numel() else 0
        bound = scale * (limit or _LIMITS[b.dtype])
        torch.testing.assert_close(a.detach().cpu(), b.detach(), rtol=0, atol=bound)


def compare(gpu, function, *args, limit=None, **kwargs):
    """Returns the results of the GPU and of the CPU. The former's call must not wait."""
    moved, moved_kwargs = on_gpu((args, kwargs))
    with gpu.no_waiting():
        got = function(*moved, **moved_kwargs)
    expected = function(*args, **kwargs)
    assert_alike(got, expected, limit)
    return got, expected


def compare_backward(gpu, got, expected):
    """The operator's own step of autograd, which needs no engine. Both are lists of outputs."""
    cotangents = [torch.randn_like(output) for output in expected]
    moved = on_gpu(cotangents)
    with torch.no_grad():
        with gpu.no_waiting():
            gradients = got[0].grad_fn.apply(*moved)
        assert_alike(gradients, expected[0].grad_fn.apply(*cotangents))
