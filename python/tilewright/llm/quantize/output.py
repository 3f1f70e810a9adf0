"""The quantised model's folder: the rounded linears, and everything else as it was."""

import fcntl
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tilewright.llm.checkpoint import HEAD, SMALL_FILES, TEMPLATES, WEIGHTS, Checkpoint
from tilewright.llm.description import Embedding, Linear, parts
from tilewright.llm.quantize import compressed
from tilewright.llm.quantize.plan import Plan
from tilewright.llm.quantize.shards import Shards
from tilewright.llm.tensors import Stored
from tilewright.llm.weights import Weights

_CONFIG = "config.json"
_PARTIAL = ".partial"
_UNFINISHED = "model"  # in the folder for work
# Weights in any format, and their indices.
_WEIGHT_SUFFIXES = {".safetensors", ".bin", ".pt", ".pth", ".gguf", ".h5", ".msgpack", ".onnx"}
# transformers renames modules of these as it loads them, so their stored names would not match.
_TOWERS = "re:.*(vision|visual|audio).*"


@dataclass(frozen=True)
class Output:
    folder: Path
    work: Path  # hidden, and on the same disk


def check_folder(folder: Path, source: Checkpoint, *, force: bool) -> None:
    """Refuses a folder that may not be written, before the work that would fill it."""
    target = folder.resolve()  # new/../old does not exist, and yet names a folder
    if not target.exists():
        return
    if not target.is_dir():
        raise ValueError(f"{folder} is a file; name a folder")
    if target.samefile(source.folder):
        raise ValueError(f"{folder} holds the model to quantise; name another folder")
    if not force and any(path.suffix != _PARTIAL for path in target.iterdir()):
        raise ValueError(f"{folder} is not empty; pass --force to replace the model in it")


@contextmanager
def claim(folder: Path) -> Iterator[Output]:
    """One run has a folder at a time. Its `work` is removed at the end if nothing is left there."""
    target = folder.resolve()
    path = target.parent / f".{target.name}{_PARTIAL}"
    # One that exists may be a mount point, from outside which nothing can be renamed into it.
    # Work that began before it was made stays where it is.
    if target.exists() and (os.path.ismount(target) or not path.exists()):
        path = target / path.name
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OSError(error.errno, f"cannot write {folder}: {error.strerror}") from None
    with ExitStack() as stack:
        descriptor = os.open(path, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ValueError(f"another run is writing {folder}; name another folder") from None
        except OSError:
            pass  # some network file systems cannot lock a folder
        stack.callback(_remove_if_empty, path)
        shutil.rmtree(path / _UNFINISHED, ignore_errors=True)  # a killed run's
        yield Output(target, path)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def write_model(plan: Plan, rounded: Iterable[tuple[Linear, Weights]], output: Output) -> None:
    """`rounded` is a method's result for each of the plan's linears, in any order."""
    checkpoint, size, symmetric = plan.checkpoint, plan.group_size, plan.symmetric
    replaced = {source.tensors["matrix"].name for source in plan.sources}
    kept = [stored for name, stored in checkpoint.tensors.items() if name not in replaced]
    added = [
        entry
        for source in plan.sources
        for entry in compressed.entries(
            checkpoint.full_name(source.linear.name),
            source.linear,
            source.tensors["matrix"].dtype,
            size,
            symmetric=symmetric,
        )
    ]
    with _filling(output.folder, output.work / _UNFINISHED) as temporary:
        shards = Shards(temporary, [*kept, *added])
        for linear, weights in rounded:
            compressed.write_linear(shards, checkpoint.full_name(linear.name), weights)
        for stored in kept:
            shards.copy(stored)
        shards.check_complete()
        _copy_other_files(checkpoint.folder, temporary)
        ignore = _float_linears(plan, kept)
        compressed.write_config(temporary, checkpoint.config, size, ignore, symmetric=symmetric)


def _float_linears(plan: Plan, kept: list[Stored]) -> list[str]:
    """The prefix of a module's name depends on the class that loads it, so patterns omit it."""
    checkpoint = plan.checkpoint
    tables = {checkpoint.full_name(x.table.name) for x in parts(plan.description, Embedding)}
    ignore = [HEAD]
    for stored in kept:
        module, _, suffix = stored.name.rpartition(".")
        if suffix != "weight" or len(stored.shape) != 2 or stored.name in tables or module == HEAD:
            continue
        own = module.removeprefix(checkpoint.prefix)
        ignore.append(module if own == module else rf"re:(.*\.)?{re.escape(own)}$")
    return [*ignore, _TOWERS] if "text_config" in checkpoint.config else ignore


def _copy_other_files(source: Path, target: Path) -> None:
    for path in [*source.iterdir(), *source.glob(f"{TEMPLATES}/*")]:
        is_weights = _WEIGHT_SUFFIXES.intersection(path.suffixes)
        if path.is_file() and not is_weights and path.name != _CONFIG:
            copy = target / path.relative_to(source)
            copy.parent.mkdir(exist_ok=True)
            shutil.copyfile(path, copy)


@contextmanager
def _filling(folder: Path, temporary: Path) -> Iterator[Path]:
    """Makes the folder `temporary`, whose files become those of `folder` if the block succeeds."""
    temporary.mkdir()
    try:
        yield temporary
        if folder.exists():
            _replace_model(folder, temporary)
        else:
            temporary.rename(folder)
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def _replace_model(folder: Path, new: Path) -> None:
    """Other files stay. The config goes first and comes last, so a mixture never looks whole."""
    for pattern in (_CONFIG, WEIGHTS, "model-*-of-*.safetensors", *SMALL_FILES):
        for path in folder.glob(pattern):
            path.unlink()
    for path in sorted(new.rglob("*"), key=lambda path: path.name == _CONFIG):
        if path.is_dir():
            (folder / path.name).mkdir(exist_ok=True)
        else:
            path.replace(folder / path.relative_to(new))
