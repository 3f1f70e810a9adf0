"""`tilewright quantize --device cuda`, against the same command on the CPU.

Tests with `large` in their names are for `make test-cuda`.
"""

import json
import re
from ctypes import c_int64
from itertools import product

import numpy as np
import pytest

from support import llm_folders, llm_runs
from support.emulated_torch import EmulatedGpus
from tilewright.llm import placement
from tilewright.llm.quantize import device_memory, quantize
from tilewright.llm.quantize.finished import FinishedLayers
from tilewright.llm.sources import Source

pytestmark = pytest.mark.usefixtures("gpus")

ON_GPU = ("--device", "cuda")


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def sequences(draw):
    return [llm_runs.prompt(length, 4 * draw + i) for i, length in enumerate([100, 3, 90, 70])]


def output_error(saved, folder, draw):
    """On the calibration tokens, where a fault in the corrections shows most."""
    ours, exact = (
        np.concatenate(llm_runs.run(llm_runs.load(x), sequences(draw))[0])
        for x in (folder, saved.folder)
    )
    return llm_runs.distance(ours, exact, is_mixture=saved.is_mixture)


@pytest.fixture
def run(command, tmp_path_factory, tmp_path):
    data = tmp_path_factory.mktemp("data") / "ids.jsonl"

    def run(model, output, *more, draw=0):
        data.write_text("".join(json.dumps({"input_ids": ids}) + "\n" for ids in sequences(draw)))
        return command("quantize", model, "-o", tmp_path / output, "--calibration", data, *more)

    return run


@pytest.fixture
def only_the_planned_memory(gpus, monkeypatch):
    """Leaves the emulator what the check asks for, with a margin that holds only the norms."""
    if not isinstance(gpus, EmulatedGpus):
        yield
        return
    check = device_memory.check

    def check_and_limit(plan, needs):
        needs = list(needs)
        gpus.library.emulator_limit_memory(c_int64(-1))
        check(plan, needs)
        most = max(need.nbytes for need in needs)
        gpus.library.emulator_limit_memory(c_int64(most + placement.MARGIN))

    monkeypatch.setattr(placement, "MARGIN", 16 << 10)
    monkeypatch.setattr(device_memory, "check", check_and_limit)
    yield
    gpus.library.emulator_limit_memory(c_int64(-1))


@pytest.fixture
def error_ratio(tiny, run, tmp_path, only_the_planned_memory):
    def measure(name, *options):
        saved, errors = tiny(name), {"cpu": 0, "cuda": 0}
        # Flips of routing scatter a mixture's ratio by about 4% from one draw to the next.
        for draw, device in product(range(4 if saved.is_mixture else 1), errors):
            done = run(saved.folder, device, *options, "--device", device, "--force", draw=draw)
            assert done.status == 0, done.err
            errors[device] += output_error(saved, tmp_path / device, draw)
        ratio = errors["cuda"] / errors["cpu"]
        print(f"{name}: {ratio:.3f} of the CPU's error")
        return ratio

    return measure


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("llama-biases", ("--asymmetric", "--no-act-order", "--group-size", 8)),
        ("qwen3_5", ("--no-clip", "--damping", 0.05)),
    ],
)
def test_the_output_error_is_the_cpus(error_ratio, name, options):
    assert error_ratio(name, *options) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("name", llm_folders.MODELS)
def test_large_set_of_families(error_ratio, name):
    assert error_ratio(name) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("method", ["gptq", "rtn"])
def test_memory_that_is_lost_after_the_check_is_an_error(
    emulator, llama, run, tmp_path, monkeypatch, method
):
    """So the work is the GPU's, and not quietly the CPU's."""
    monkeypatch.setattr(device_memory, "check", lambda plan, needs: None)
    with emulator.memory_for():
        done = run(llama, "int4", "--method", method, *ON_GPU)
    assert done.status == 2
    assert "CUDA cannot allocate" in done.err
    assert not list(tmp_path.iterdir())


@pytest.mark.usefixtures("only_the_planned_memory")
def test_rtn_writes_the_cpus_bytes(llama, tmp_path):
    quantize(llama, tmp_path / "cpu", method="rtn", asymmetric=True)
    quantize(llama, tmp_path / "gpu", method="rtn", asymmetric=True, device="cuda:0")
    assert files(tmp_path / "gpu") == files(tmp_path / "cpu")


def test_large_run_on_its_own_text_resumes_to_the_same_bytes(llama, command, tmp_path, monkeypatch):
    arguments, append = ["quantize", llama, "--calibration-tokens", 40], FinishedLayers.append

    def append_once(self, rounded):
        if len(self):
            raise KeyboardInterrupt
        append(self, rounded)

    with monkeypatch.context() as patch:
        patch.setattr(FinishedLayers, "append", append_once)
        assert command(*arguments, *ON_GPU, "-o", tmp_path / "a").status == 130
        assert "starts anew" in command(*arguments, "-o", tmp_path / "a").err
    resumed = command(*arguments, *ON_GPU, "--memory-limit", "1GiB", "-o", tmp_path / "a")
    assert "Resuming after 1" in resumed.err
    assert command(*arguments, *ON_GPU, "-o", tmp_path / "b").status == 0
    assert files(tmp_path / "a") == files(tmp_path / "b")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--device", "cuda:99"), "--device is cuda:99, but the GPUs here are cuda:0"),
        ((*ON_GPU, "--memory-limit", "20MiB"), r"20 MiB, is less than the \d+ MiB .* model.layers"),
        ((*ON_GPU, "--memory-limit", "20MiB", "--method", "rtn"), "20 MiB, is less than"),
        ((*ON_GPU, "--memory-limit", "much"), "must be a size"),
        (("--memory-limit", "1GiB"), "of a GPU's memory, and the device is cpu"),
    ],
)
def test_refusals_come_before_any_matrix_is_read(
    llama, run, tmp_path, monkeypatch, options, message
):
    monkeypatch.delattr(Source, "read")
    done = run(llama, "int4", *options)
    assert done.status == 2
    assert re.search(message, done.err), done.err
    assert not list(tmp_path.iterdir())
