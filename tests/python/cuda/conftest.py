"""These tests run on a GPU, or on the emulator if TILEWRIGHT_CUDA_LIBRARY names its library."""

import os
from contextlib import contextmanager

import pytest
import torch

from support.emulated_torch import EmulatedGpus
from support.llm_fixtures import llama, tiny  # noqa: F401 (fixtures)
from tilewright._cuda import describe


class RealGpus:
    @contextmanager
    def no_waiting(self):
        """Sees only torch's waits. The C++ tests count the library's own."""
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")


def pytest_runtest_setup(item):
    """Skips from here share one line of the summary. A fixture's would have one for each test."""
    if "gpus" not in item.fixturenames:
        return
    facts = describe()
    if facts["gpu"] is None:
        pytest.skip(f"no GPU: {facts['no_gpu_because']}")
    if not (facts["gpu"][0]["emulated"] or torch.cuda.is_available()):
        pytest.skip("this torch cannot use the GPU")


@pytest.fixture(scope="session")
def gpus():
    if describe()["gpu"][0]["emulated"]:
        return EmulatedGpus(os.environ["TILEWRIGHT_CUDA_LIBRARY"])
    return RealGpus()


@pytest.fixture
def gpu(gpus):
    """The current stream is not the default one."""
    torch.manual_seed(0)
    with gpus if isinstance(gpus, EmulatedGpus) else torch.cuda.stream(torch.cuda.Stream()):
        yield gpus


@pytest.fixture
def real_gpu(gpu):
    if isinstance(gpu, EmulatedGpus):
        pytest.skip("needs a real GPU: torch's autograd engine, graphs and compiler use the driver")


@pytest.fixture
def emulator(gpu):
    if not isinstance(gpu, EmulatedGpus):
        pytest.skip("needs the emulator, which has two devices and a memory limit")
    return gpu
