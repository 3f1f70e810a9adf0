"""Runs clang-tidy on a build tree's sources: each file once, as the widest level compiles it."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Compiled at every level, so it brings in each of the SIMD back ends and the models.
EVERY_COPY = "src/matrix/transfers.cpp"


def main(program: str, tree: Path) -> int:
    folders = [ROOT / "src", ROOT / "programs", ROOT / "tests", tree.resolve() / "tests/gpu/as_cpp"]
    commands = {}
    for entry in json.loads((tree / "compile_commands.json").read_text()):
        file = Path(entry["file"])
        modelled = "/modelled_" in entry["command"]
        # clang reads a .cu file as the emulator does, through the .cpp file that includes it.
        if file.suffix == ".cu" or not any(file.is_relative_to(folder) for folder in folders):
            continue
        if file == ROOT / EVERY_COPY:
            commands[entry["command"]] = entry
        elif not modelled or entry["file"] not in commands:
            commands[entry["file"]] = entry

    def check(entry: dict[str, str]) -> bool:
        with tempfile.TemporaryDirectory() as database:
            Path(database, "compile_commands.json").write_text(json.dumps([entry]))
            run = subprocess.run(
                [program, "--quiet", "-p", database, entry["file"]], capture_output=True, text=True
            )
        if run.returncode:
            print(run.stdout, run.stderr, sep="", flush=True)
        return run.returncode == 0

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = list(pool.map(check, commands.values()))
    print(f"clang-tidy: {sum(passed)} of {len(passed)} files are clean")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2])))
