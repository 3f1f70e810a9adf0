"""Third-party packages that are installed once, in a cache that all checkouts share.

    cached_packages.py CACHE link NAME           makes NAME importable by this interpreter
    cached_packages.py CACHE path REQUIREMENT    prints a folder for PYTHONPATH

PyPI's torch takes several gigabytes with its CUDA libraries, too much to install per checkout, and
a second version of transformers cannot share an environment with the first.
"""

import subprocess
import sys
import sysconfig
import tempfile
from importlib.util import find_spec
from pathlib import Path


def folder_of(cache: Path, requirement: str) -> Path:
    folder = cache / f"{requirement.replace('==', '-')}-{sys.implementation.cache_tag}"
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            partial = Path(scratch, "packages")
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-cache-dir"]
            subprocess.run([*pip, "--target", partial, requirement], check=True, stdout=sys.stderr)
            partial.rename(folder)
    return folder


def link(cache: Path, name: str) -> None:
    if not find_spec(name):
        pointer = Path(sysconfig.get_path("purelib"), f"{name}-cache.pth")
        pointer.write_text(f"{folder_of(cache, name)}\n")


if __name__ == "__main__":
    match sys.argv[1:]:
        case [cache, "link", name]:
            link(Path(cache), name)
        case [cache, "path", requirement]:
            print(folder_of(Path(cache), requirement))
        case _:
            sys.exit(__doc__)
