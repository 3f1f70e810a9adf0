"""Finding a cluster's machines, and running commands in them within a time limit."""

import fcntl
import os
import re
import struct
import subprocess
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

NODES = ("node01", "node02", "node03", "node04")
USER = "student"
SHARED = "/cluster/shared"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# The nodes share the host's cores, so a rank gets one thread unless its job says otherwise.
ENVIRONMENT = {
    "PATH": SYSTEM_PATH,
    "LANG": "C.UTF-8",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
STEP_SECONDS = 30  # for steps that take about a second, so that a busy host does not fail them
TIMED_OUT = 124  # the status of timeout(1)
_FLOCK = struct.Struct("hhqqi4x")  # type, whence, start, length, pid


class ClusterError(RuntimeError):
    """A step failed. The message names the machine where that is known."""


def _as(user: str) -> list[str]:
    return ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups", "--"]


@dataclass(frozen=True)
class Machine:
    """A node or the switch, known by its first process."""

    name: str
    pid: int

    def command(
        self, *words: object, root: bool, seconds: int, terminal: bool = False
    ) -> list[str]:
        """The host's command that runs `words` here, for `seconds` at most (0: without limit).

        No shell reads the words. They end when this command does, however that is killed.
        """
        spaces = ["--mount", "--uts", "--ipc"] if self.name in NODES else []
        user, home = ("root", "/root") if root else (USER, f"/home/{USER}")
        return [
            *("nsenter", f"--target={self.pid}", "--net", "--pid", *spaces),
            *("setpriv", "--pdeathsig=TERM"),
            *("timeout", "--verbose", "--kill-after=2", *["--foreground"] * terminal, str(seconds)),
            *("env", "--default-signal", f"--chdir={'/' if root else SHARED}"),
            *(f"USER={user}", f"LOGNAME={user}", f"HOME={home}", "SHELL=/bin/bash"),
            *_as(user),
            *map(str, words),
        ]

    def read(
        self,
        *words: object,
        stdin: bytes = b"",
        root: bool = True,
        seconds: int = STEP_SECONDS,
        label: str = "",
    ) -> bytes:
        """The output of a command that must succeed."""
        program = label or Path(str(words[0])).name
        late = ClusterError(f"{program} on {self.name} did not finish in {seconds} s")
        try:
            done = subprocess.run(
                self.command(*words, root=root, seconds=seconds),
                input=stdin,
                capture_output=True,
                env=ENVIRONMENT,
                umask=0o022,
                timeout=seconds + 3,  # no signal ends a process that waits for a FUSE daemon
            )
        except subprocess.TimeoutExpired:
            raise late from None
        if done.returncode == TIMED_OUT:
            raise late
        if done.returncode != 0:
            said = (done.stderr or done.stdout).decode(errors="replace").strip()
            said = said or f"status {done.returncode}"
            raise ClusterError(f"{program} on {self.name} failed: {said}")
        return done.stdout

    def run(
        self, *words: object, stdin: str = "", root: bool = True, seconds: int = STEP_SECONDS
    ) -> str:
        return os.fsdecode(self.read(*words, stdin=os.fsencode(stdin), root=root, seconds=seconds))

    def start(self, *words: object, user: str = "root") -> None:
        """Starts a daemon that forks. It gets a log, so that it does not hold our pipes."""
        name = Path(str(words[0])).name
        script = '"$@" >>"$0" 2>&1 || { tail -n 5 "$0" >&2; exit 1; }'
        self.read("sh", "-c", script, f"/var/log/{name}.log", *_as(user), *words, label=name)

    def write(self, path: str, text: str | bytes, mode: int = 0o644, owner: str = "root") -> None:
        """Replaces a file from inside the node, where no link can lead back to the host."""
        options = f"--mode={mode:o}", f"--owner={owner}", f"--group={owner}"
        self.read("install", "-D", *options, "/dev/stdin", path, stdin=os.fsencode(text))

    def make_folders(self, *paths: str, owner: str = "root") -> None:
        self.run("install", "--directory", f"--owner={owner}", f"--group={owner}", *paths)


class Cluster:
    """A cluster's name and its folder on the host. It may be up or down."""

    def __init__(self, name: str) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
            raise ValueError(
                "--name must be 1 to 64 letters, digits, '.', '_' or '-', and start with a letter "
                f"or a digit, got {name!r}"
            )
        self.name = name
        home = os.environ.get("TILEWRIGHT_CLUSTERS") or "/var/lib/tilewright/clusters"
        self.folder = Path(home).resolve() / name
        self.shared = self.folder / "shared"
        self.lock = self.folder / "lock"  # its text is the name of the shared file system

    def machines(self) -> dict[str, Machine]:
        """Those that are alive. `init` says how they are found."""
        alive = {}
        try:
            with self.lock.open() as lock:
                for index, name in enumerate(("switch", *NODES)):
                    query = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, index, 1, 0)
                    kind, *_, pid = _FLOCK.unpack(fcntl.fcntl(lock, fcntl.F_GETLK, query))
                    if kind != fcntl.F_UNLCK and pid > 0:
                        alive[name] = Machine(name, pid)
        except FileNotFoundError:
            pass
        except PermissionError:
            raise PermissionError(f"cluster {self.name} needs root: use sudo") from None
        return alive

    def machine(self, name: str = NODES[0]) -> Machine:
        machines = self.machines()
        if not machines:
            raise ClusterError(f"cluster {self.name} is not up; start it with {self.hint('up')}")
        if name not in machines:
            raise ClusterError(f"{name} has died; run {self.hint('down')} and {self.hint('up')}")
        return machines[name]

    def nodes(self) -> list[Machine]:
        return [self.machine(name) for name in NODES]

    def file_system(self) -> str:
        return self.lock.read_text()

    def hint(self, verb: str) -> str:
        name = "" if self.name == "mini" else f" --name {self.name}"
        return f"`tilewright cluster {verb}{name}`"


def on_each(nodes: Iterable[Machine], work: Callable[[Machine], T]) -> list[T]:
    """All at once, so that dead nodes cost one time limit between them."""
    with ThreadPoolExecutor(len(NODES)) as pool:
        return list(pool.map(work, nodes))


def wait_for(what: str, done: Callable[[], object], seconds: int = STEP_SECONDS) -> None:
    """Polls until `done` returns something true and raises no ClusterError."""
    deadline, reason = time.monotonic() + seconds, ""
    while time.monotonic() < deadline:
        try:
            if done():
                return
        except ClusterError as error:
            reason = f": {error}"
        time.sleep(0.1)
    raise ClusterError(f"waited {seconds} s for {what}{reason}")
