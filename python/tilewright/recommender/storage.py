"""What a model's folder holds: the finished model, and the checkpoint that training resumes from.

Each is tensors in safetensors plus a description in JSON, with a format version and a SHA-256 that
covers both. The version is checked first, then the checksum, and only then is a size believed.
"""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from tilewright._files import replacing
from tilewright.recommender.model import NextItemModel
from tilewright.recommender.recipe import Recipe

FORMAT_VERSION = 1
CHECKPOINT = "checkpoint.safetensors"
WEIGHTS = "model.safetensors"
DESCRIPTION = "model.json"
METRICS = "metrics.json"


@dataclass(frozen=True)
class TrainedModel:
    model: NextItemModel
    items: list[str]  # the id of each row of the item embeddings
    popularity: Tensor  # each item's number of training events


@dataclass(frozen=True)
class Checkpoint:
    log: str  # its fingerprint
    config: str
    seed: int
    epochs: int  # the goal; `losses` has one entry for each that is done
    losses: list[float]
    state: dict[str, Tensor]


def save_model(folder: Path, trained: TrainedModel) -> None:
    tensors = trained.model.state_dict() | {"popularity": trained.popularity}
    fields = {"recipe": asdict(trained.model.recipe), "items": trained.items}
    _write(folder / WEIGHTS, save(tensors))
    write_json(folder / DESCRIPTION, _sealed(fields, tensors))


def load_model(folder: Path) -> TrainedModel:
    if not (folder / DESCRIPTION).is_file():
        if (folder / CHECKPOINT).is_file():
            raise ValueError(f"training in {folder} is unfinished; continue it with --resume")
        raise ValueError(f"{folder} holds no {DESCRIPTION}; name the folder that `train` wrote")
    description = _parse(folder / DESCRIPTION, (folder / DESCRIPTION).read_bytes())
    tensors, _ = _read_tensors(folder / WEIGHTS)
    fields = _unsealed(description, tensors, f"{folder / WEIGHTS} or {DESCRIPTION}")
    popularity = tensors.pop("popularity")
    model = NextItemModel(len(fields["items"]), Recipe(**fields["recipe"]))
    model.load_state_dict(tensors)
    return TrainedModel(model.eval(), fields["items"], popularity)


def save_checkpoint(folder: Path, checkpoint: Checkpoint) -> None:
    """One file, with the description as its metadata, so that one rename replaces it all."""
    fields = dict(vars(checkpoint))
    tensors = fields.pop("state")
    metadata = {"checkpoint": json.dumps(_sealed(fields, tensors))}
    _write(folder / CHECKPOINT, save(tensors, metadata))


def load_checkpoint(folder: Path) -> Checkpoint:
    path = folder / CHECKPOINT
    if not path.is_file():
        raise ValueError(f"{folder} holds no checkpoint; drop --resume to start training")
    tensors, metadata = _read_tensors(path)
    description = _parse(path, metadata.get("checkpoint", ""))
    return Checkpoint(**_unsealed(description, tensors, str(path)), state=tensors)


def write_json(path: Path, content: dict[str, Any]) -> None:
    _write(path, json.dumps(content, indent=2).encode() + b"\n")


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def _read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    if not path.is_file():
        raise ValueError(f"{path} is missing")
    try:
        with safe_open(path, "pt") as file:
            names = file.keys()
            return {name: file.get_tensor(name) for name in names}, file.metadata() or {}
    except SafetensorError as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def _parse(path: Path, text: str | bytes) -> dict[str, Any]:
    """A description whose format version is ours."""
    try:
        description: dict[str, Any] = json.loads(text)
        version = description["format_version"]
        newer = version > FORMAT_VERSION
    except (ValueError, KeyError, TypeError):
        raise ValueError(f"{path} is damaged, or was not written by `train`") from None
    if newer:
        raise ValueError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade tilewright"
        )
    return description


def _sealed(fields: dict[str, Any], tensors: dict[str, Tensor]) -> dict[str, Any]:
    digest = hashlib.sha256(json.dumps(fields, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.flatten().view(torch.uint8).numpy().data)
    return {"format_version": FORMAT_VERSION, "sha256": digest.hexdigest(), **fields}


def _unsealed(description: dict[str, Any], tensors: dict[str, Tensor], name: str) -> dict[str, Any]:
    fields = {k: v for k, v in description.items() if k not in ("format_version", "sha256")}
    if _sealed(fields, tensors) != description:
        raise ValueError(f"{name} is damaged or was edited: the checksum does not match")
    return fields
