"""Where a language model runs: `cpu`, `cuda` or `cuda:N`."""

import re
from dataclasses import dataclass

from tilewright import _core, _cuda

_NAME = re.compile(r"cpu|cuda(?::([0-9]{1,4}))?")


@dataclass(frozen=True)
class Device:
    index: int  # -1 for the CPU, as `_core` takes it

    @property
    def is_gpu(self) -> bool:
        return self.index >= 0

    def free_bytes(self) -> int:
        """Of a GPU, once this process has started to use it."""
        return _core.free_gpu_bytes(self.index)

    def __str__(self) -> str:
        return f"cuda:{self.index}" if self.is_gpu else "cpu"


CPU = Device(-1)


def parse_device(device: object, name: str = "device") -> Device:
    """Takes a name or a torch.device. Raises ValueError unless it is here and runs the kernels."""
    match = _NAME.fullmatch(str(device).strip().lower())
    if match is None:
        raise ValueError(f"{name} must be cpu, cuda or cuda:N, got {device!r}")
    if match[0] == "cpu":
        return CPU
    index, facts = int(match[1] or 0), _cuda.describe()
    gpus = facts["gpu"]
    if not gpus:
        raise ValueError(f"{name} is {match[0]}, but {facts['no_gpu_because'] or 'no GPU is here'}")
    if index >= len(gpus):
        here = ", ".join(f"cuda:{i} ({gpu['name']})" for i, gpu in enumerate(gpus))
        raise ValueError(f"{name} is {match[0]}, but the GPUs here are {here}")
    if not _cuda.runs_kernels(index):
        gpu = gpus[index]
        raise ValueError(
            f"{name} must be sm_80 or later, got {gpu['name']} (sm_{gpu['capability']})"
        )
    return Device(index)
