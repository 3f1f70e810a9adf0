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
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Compiled at every level, so it brings in each of the SIMD back ends and the models.
EVERY_COPY = ROOT / "src/matrix/transfers.cpp"
BY_ARCHITECTURE = re.compile(
    r"/src/(matrix/(i8mm|ime|int8|quantized_(neon|rvv)|transfers)|core/detect_cpu)\.cpp"
)


@dataclass
class Unit:
    """One command of a build tree, and the sources to check under it."""

    tree: Path
    entry: dict[str, str]
    sources: list[Path]

    def command(self) -> str:
        """For the first source, which is read as C++ even if it is CUDA or Ascend C."""
        first = self.sources[0]
        language = "" if first.suffix == ".cpp" else "-x c++ "
        return self.entry["command"].replace(self.entry["file"], f"{language}{first}")


def sources_of(file: Path) -> list[Path]:
    """Those that cmake/Unity.cmake has joined in it, or else itself."""
    if file.parent.parent.name != "united":
        return [file]
    return [ROOT / name for name in re.findall(r'#include "(.+)"', file.read_text())]


def settings_of(source: Path) -> list[Path]:
    files = (folder / ".clang-tidy" for folder in source.parents if folder.is_relative_to(ROOT))
    return [file for file in files if file.exists()]


def units_of(tree: Path) -> list[Unit]:
    folders = [ROOT / "src", ROOT / "programs", ROOT / "tests", tree]
    entries = json.loads((tree / "compile_commands.json").read_text())
    # The widest level comes first, and a model only after every real level.
    entries.reverse()
    entries.sort(key=lambda entry: "/modelled_" in entry["command"])
    units = []
    seen: set[Path] = set()
    for entry in entries:
        file = Path(entry["file"])
        # clang reads a .cu file as the emulator does, through the .cpp file that includes it.
        if file.suffix == ".cu" or not any(file.is_relative_to(folder) for folder in folders):
            continue
        sources = [each for each in sources_of(file) if each not in seen or each == EVERY_COPY]
        seen.update(sources)
        units += [Unit(tree, entry, list(alike)) for _, alike in groupby(sources, settings_of)]
    return units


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


def is_clean(program: str, unit: Unit) -> bool:
    """Some checks look only at the main file, so the sources are pasted into it, not included."""
    lines = [
        (f"{source}:{number}:", line)
        for source in unit.sources
        for number, line in enumerate(source.read_text().splitlines(keepends=True), 1)
    ]
    # An overlay shows that text in the first one's place, where its settings are found.
    first = str(unit.sources[0])
    with tempfile.TemporaryDirectory() as folder:
        pasted, overlay = Path(folder, "pasted"), Path(folder, "overlay.json")
        pasted.write_text("".join(line for _, line in lines))
        shown = {"name": first, "type": "file", "external-contents": str(pasted)}
        overlay.write_text(
            json.dumps({"version": 0, "use-external-names": False, "roots": [shown]})
        )
        entry = unit.entry | {"file": first, "command": unit.command()}
        Path(folder, "compile_commands.json").write_text(json.dumps([entry]))
        run = subprocess.run(
            [program, "--quiet", f"--vfsoverlay={overlay}", "-p", folder, first],
            capture_output=True,
            text=True,
        )
    if run.returncode:
        place = rf"{re.escape(first)}:(\d+):"
        report = re.sub(place, lambda match: lines[int(match[1]) - 1][0], run.stdout + run.stderr)
        print(report, flush=True)
    return run.returncode == 0


def main(program: str, verdicts: Path, trees: list[Path]) -> int:
    verdicts.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output([program, "--version"])
    inputs = {tree: files_read(tree) for tree in trees}

    def check(unit: Unit) -> bool:
        words = shlex.split(unit.entry["command"])
        read = inputs[unit.tree].get(words[words.index("-o") + 1])
        if read is None:
            return is_clean(program, unit)
        command = unit.command().replace(str(ROOT), "").encode()
        digests = map(digest, settings_of(unit.sources[0]) + unit.sources + read)
        key = hashlib.sha256(b"".join([version, command, *digests])).hexdigest()
        if not (verdicts / key).exists() and is_clean(program, unit):
            (verdicts / key).touch()
        return (verdicts / key).exists()

    units = [
        unit
        for tree in trees
        for unit in units_of(tree)
        if tree == trees[0] or any(BY_ARCHITECTURE.search(str(each)) for each in unit.sources)
    ]
    # The longest first, so that no core waits at the end.
    units.sort(key=lambda unit: -sum(source.stat().st_size for source in unit.sources))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = list(pool.map(check, units))
    print(f"clang-tidy: {sum(passed)} of {len(passed)} translation units are clean")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2]), [Path(tree).resolve() for tree in sys.argv[3:]]))
