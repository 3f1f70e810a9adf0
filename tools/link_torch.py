"""Makes torch importable by this interpreter, from a cache that all checkouts share.

PyPI's torch takes several gigabytes with its CUDA libraries, too much to install per checkout.
"""

import subprocess
import sys
import sysconfig
import tempfile
from importlib.util import find_spec
from pathlib import Path


def main(cache: Path) -> None:
    if find_spec("torch"):
        return
    folder = cache / f"torch-{sys.implementation.cache_tag}"
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            partial = Path(scratch, "torch")
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-cache-dir"]
            subprocess.run([*pip, "--target", str(partial), "torch"], check=True)
            partial.rename(folder)
    Path(sysconfig.get_path("purelib"), "torch-cache.pth").write_text(f"{folder}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
