"""Writing results so that an interruption or a mistake loses nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def check_output(path: Path, *, force: bool) -> None:
    """Refuses a file that cannot or may not be written, before the work that would fill it."""
    if path.is_dir():
        raise ValueError(f"{path} is a folder; name a file")
    if path.exists() and not force:
        raise ValueError(f"{path} exists; pass --force to replace it")
    if not path.parent.is_dir():
        raise ValueError(f"{path}: there is no folder {path.parent}")
    if not os.access(path.parent, os.W_OK):
        raise ValueError(f"{path}: the folder {path.parent} is read-only")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary name, with the same suffix, that becomes `path` if the block succeeds."""
    temporary = path.with_name(f".{path.stem}.{os.getpid()}.partial{path.suffix}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
