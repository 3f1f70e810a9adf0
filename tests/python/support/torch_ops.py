"""Checks that every operator registered with torch must pass."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode


def compiled(function, backend="aot_eager", **options):
    """`function` as one graph, with nothing remembered from other tests."""
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend=backend, **options)


class _Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "tilewright":
            self.calls[op] = args
        return op(*args, **(kwargs or {}))


def assert_pass_opcheck(work, operators):
    """Runs `work`, then torch's checks on each of that many operators, with the same arguments."""
    with _Recorder() as recorder:
        work()
    assert len(recorder.calls) == operators
    for op, args in recorder.calls.items():
        differentiable = "backward" not in op.name()
        leaves = [
            x.detach().requires_grad_(differentiable and x.requires_grad)
            if torch.is_tensor(x)
            else x
            for x in args
        ]
        torch.library.opcheck(op, tuple(leaves))
