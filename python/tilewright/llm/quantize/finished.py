"""The layers that a GPTQ run has finished, kept on disk so that it can resume."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from safetensors.numpy import load_file, save

from tilewright.llm.description import Linear
from tilewright.llm.quantize.plan import Plan
from tilewright.llm.weights import Weights


class FinishedLayers:
    """`settings` is all else that decides the result. Runs that differ in it are kept apart."""

    def __init__(self, work: Path, plan: Plan, settings: Mapping[str, Any]) -> None:
        self._plan, self._all_runs = plan, work / "layers"
        files = sorted({stored.path for stored in plan.checkpoint.tensors.values()})
        key = {
            "config": plan.checkpoint.config,
            "files": [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files],
            "grid": (plan.group_size, plan.symmetric),
            "on_gpu": plan.device.is_gpu,
            **settings,
        }
        digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()
        self.folder = self._all_runs / digest[:16]
        self.has_other_runs = any(path != self.folder for path in self._all_runs.glob("*"))
        self._count = 0
        while self._count < len(plan.layers) and _is_whole(self._path(self._count)):
            self._count += 1

    def __len__(self) -> int:
        return self._count

    def text(self, make: Callable[[], list[list[int]]]) -> list[list[int]]:
        """Sampled calibration text, which is made only once."""
        path = self.folder / "text.json"
        if not _is_whole(path):
            _write(path, json.dumps(make()).encode())
        sequences: list[list[int]] = json.loads(path.read_text())
        return sequences

    def append(self, rounded: Mapping[Linear, Weights]) -> None:
        arrays = {
            f"{linear.name}.{role}": array
            for linear, weights in rounded.items()
            for role, array in weights.by_row().items()
        }
        _write(self._path(self._count), save(arrays))
        self._count += 1

    def read(self, index: int) -> dict[Linear, Weights]:
        arrays = load_file(self._path(index))
        return {
            source.linear: Weights(
                arrays[f"{source.linear.name}.matrix"],
                source.linear.inputs,
                group_size=self._plan.group_size,
                **{
                    role: arrays.get(f"{source.linear.name}.{role}")
                    for role in ("scales", "zeros", "bias")
                },
            )
            for source in self._plan.layers[index]
        }

    def linears(self) -> Iterator[tuple[Linear, Weights]]:
        for index in range(self._count):
            yield from self.read(index).items()

    def remove(self) -> None:
        """Once the model is written, no run that aimed at its folder is of use."""
        shutil.rmtree(self._all_runs)

    def _path(self, index: int) -> Path:
        return self.folder / f"layer-{index}.safetensors"


def _seal(path: Path) -> Path:
    """It holds the file's hash: after a power cut, a file may have its length and not its data."""
    return path.with_suffix(".sha256")


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    _seal(path).write_bytes(hashlib.sha256(data).digest())


def _is_whole(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest() == _seal(path).read_bytes()
    except FileNotFoundError:
        return False
