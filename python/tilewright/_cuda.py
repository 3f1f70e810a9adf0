"""What the CUDA library finds. Asking opens it, and starts the driver."""

from functools import cache
from typing import Any

from tilewright import _core

_LEAST_CAPABILITY = 80


def describe() -> dict[str, Any]:
    """The library's path and its GPUs. What is missing is None, and `no_gpu_because` says why."""
    facts: dict[str, Any] = dict.fromkeys(("cuda_library", "gpu", "no_gpu_because"))
    try:
        facts["cuda_library"] = _core.cuda_library()
        facts["gpu"] = _core.cuda_devices()
    except ValueError as error:
        facts["no_gpu_because"] = str(error)
    return facts


@cache
def runs_kernels(device: int) -> bool:
    gpus = describe()["gpu"] or ()
    return device < len(gpus) and bool(gpus[device]["capability"] >= _LEAST_CAPABILITY)
