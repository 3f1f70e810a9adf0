"""Runs clang-tidy on a build tree's sources: each file once, as the widest level compiles it.

Usage: clang_tidy.py PROGRAM CACHE TREE [CROSS_TREE...]. The trees must be built. Of those for other
architectures, it reads only what differs. A clean verdict is kept in CACHE under a hash of the
program, its settings, the command and every file that the compiler read.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Compiled at every level, so it brings in each of the SIMD back ends and the models.
EVERY_COPY = "src/matrix/transfers.cpp"
BY_ARCHITECTURE = re.compile(
    r"/src/(matrix/(i8mm|ime|int8|quantized_(neon|rvv)|transfers)|core/detect_cpu)\.cpp"
)

Entry = dict[str, str]


def entries(tree: Path) -> list[Entry]:
    folders = [ROOT / "src", ROOT / "programs", ROOT / "tests", tree]
    chosen = {}
    for entry in json.loads((tree / "compile_commands.json").read_text()):
        file = Path(entry["file"])
        modelled = "/modelled_" in entry["command"]
        # clang reads a .cu file as the emulator does, through the .cpp file that includes it.
        if file.suffix == ".cu" or not any(file.is_relative_to(folder) for folder in folders):
            continue
        if file == ROOT / EVERY_COPY:
            chosen[entry["command"]] = entry
        elif not modelled or entry["file"] not in chosen:
            chosen[entry["file"]] = entry
    return list(chosen.values())


def files_read(tree: Path) -> dict[str, list[Path]]:
    """By object file, for those that are built."""
    listing = subprocess.check_output(["ninja", "-C", tree, "-t", "deps"], text=True)
    blocks = (block.splitlines() for block in listing.split("\n\n") if block.strip())
    return {
        head.split(": ")[0]: [tree / name.strip() for name in names]
        for head, *names in blocks
        if head.endswith("(VALID)")
    }


@cache
def digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def is_clean(program: str, entry: Entry) -> bool:
    with tempfile.TemporaryDirectory() as database:
        Path(database, "compile_commands.json").write_text(json.dumps([entry]))
        run = subprocess.run(
            [program, "--quiet", "-p", database, entry["file"]], capture_output=True, text=True
        )
    if run.returncode:
        print(run.stdout, run.stderr, sep="", flush=True)
    return run.returncode == 0


def main(program: str, verdicts: Path, trees: list[Path]) -> int:
    verdicts.mkdir(parents=True, exist_ok=True)
    settings = subprocess.check_output([program, "--version"]) + digest(ROOT / ".clang-tidy")
    inputs = {tree: files_read(tree) for tree in trees}

    def check(job: tuple[Path, Entry]) -> bool:
        tree, entry = job
        words = shlex.split(entry["command"])
        read = inputs[tree].get(words[words.index("-o") + 1])
        if read is None:
            return is_clean(program, entry)
        command = entry["command"].replace(str(ROOT), "").encode()
        key = hashlib.sha256(b"".join([settings, command, *map(digest, read)])).hexdigest()
        if not (verdicts / key).exists() and is_clean(program, entry):
            (verdicts / key).touch()
        return (verdicts / key).exists()

    jobs = [
        (tree, entry)
        for tree in trees
        for entry in entries(tree)
        if tree == trees[0] or BY_ARCHITECTURE.search(entry["file"])
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = list(pool.map(check, jobs))
    print(f"clang-tidy: {sum(passed)} of {len(passed)} files are clean")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2]), [Path(tree).resolve() for tree in sys.argv[3:]]))
