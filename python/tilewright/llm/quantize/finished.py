"""The layers that a GPTQ run has finished, kept on disk so that it can resume."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from tilewright._files import replacing
from tilewright.llm.description import Linear
from tilewright.llm.quantize.output import beside
from tilewright.llm.quantize.plan import Plan
from tilewright.llm.weights import Weights


class FinishedLayers:
    """`settings` is all else that decides the result. Runs that differ in it are kept apart."""

    def __init__(self, output: Path, plan: Plan, settings: Mapping[str, Any]) -> None:
        self._plan, self._all_runs = plan, beside(output, "layers")
        files = sorted({stored.path for stored in plan.checkpoint.tensors.values()})
        key = {
            "config": plan.checkpoint.config,
            "files": [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files],
            "grid": (plan.group_size, plan.symmetric),
            **settings,
        }
        digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()
        self.folder = self._all_runs / digest[:16]
        self.folder.mkdir(parents=True, exist_ok=True)
        self.has_other_runs = len(list(self._all_runs.iterdir())) > 1
        self._count = 0
        while self._count < len(plan.layers) and _is_whole(self._path(self._count)):
            self._count += 1

    def __len__(self) -> int:
        return self._count

    def text(self, make: Callable[[], list[list[int]]]) -> list[list[int]]:
        """Sampled calibration text, which is made only once."""
        path = self.folder / "text.json"
        if not path.exists():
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


def _write(path: Path, data: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(data)


def _is_whole(path: Path) -> bool:
    try:
        with safe_open(path, "np"):
            return True
    except (OSError, SafetensorError):
        return False
