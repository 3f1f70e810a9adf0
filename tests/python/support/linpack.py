"""HPL.dat files for the tests, and the program's output taken apart."""

import json
import re

from support.mpi import launch

# By line number, from line 3 on.
USUAL = {
    3: "HPL.out", 4: "6", 5: "2", 6: "10 30", 7: "1", 8: "4", 9: "0", 10: "1", 11: "1", 12: "1",
    13: "16.0", 14: "1", 15: "2", 16: "1", 17: "4", 18: "1", 19: "2", 20: "1", 21: "1", 22: "1",
    23: "1", 24: "1", 25: "1", 26: "2", 27: "64", 28: "0", 29: "0", 30: "1", 31: "8",
}  # fmt: skip


def dat(changes=None):
    """A file with two small runs, except for the lines in `changes`."""
    lines = [value and f"{value} what it means" for value in (USUAL | (changes or {})).values()]
    return "\n".join(["A title", "and another", *lines, ""])


def linpack(folder, text, *args, **how):
    """Runs the program in `folder`, on an HPL.dat that holds `text` unless that is None."""
    if text is not None:
        (folder / "HPL.dat").write_bytes(text if isinstance(text, bytes) else text.encode())
    return launch("linpack", *args, cwd=folder, **how)


def results(folder, text, *args, **how):
    """The JSON of a run that must succeed."""
    done = linpack(folder, text, "--json", *args, **how)
    assert done.status == 0, done.err
    return json.loads(done.out)


def result_lines(output):
    """The fields of the lines that scripts take for results."""
    return [line.split() for line in output.splitlines() if re.search("W[RC]", line)]


def parameters(output):
    """The block that echoes the input."""
    return output.split("will be used:\n\n")[1].split("\n\n")[0] + "\n"
