"""The first process of each machine: a switch, and the nodes, whose PID namespaces nest in its own.

No namespace has a name, so each lasts as long as its processes, and killing the switch ends them
all. Machine i holds a lock on byte i of the cluster's lock file. The kernel says who holds a lock,
so there are no pid files that could go stale.

This runs as a script on the standard library alone, since five copies stay in memory. Errors go to
stderr, which each machine closes once it is ready.
"""

import ctypes
import fcntl
import json
import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import chdir, suppress
from functools import partial
from pathlib import Path
from typing import NoReturn, TypedDict

MS_RDONLY, MS_REMOUNT, MS_BIND, MS_REC, MS_PRIVATE = 0x1, 0x20, 0x1000, 0x4000, 0x40000
MNT_DETACH = 0x2
NEW_MOUNT, NEW_UTS, NEW_IPC, NEW_PID, NEW_NET = (1 << bit for bit in (17, 26, 27, 29, 30))
DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "fuse")
HOST = "/run/host"  # the host's root, while a node is being built
EMPTY = "/run/empty"
STATE = "/srv/cluster"  # the cluster's folder, on the first node
PROBE = ".tilewright-status-"  # starts the names of the files that `status` writes and removes


class Plan(TypedDict):
    nodes: list[str]
    folder: str  # the cluster's own, on the host
    shown: dict[str, str]  # the host's folders that nodes can read, each with its real path
    lock: int  # the open lock file
    leash: int  # a pipe from `up`: a byte means stay, and its end means that `up` has died


def _system(function: str, *arguments: str | Path | int | None) -> None:
    raw = [os.fsencode(a) if isinstance(a, str | Path) else a for a in arguments]
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*raw) != 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{function}{arguments}: {os.strerror(code)}")


def _mount(kind: str, target: str | Path, options: str | None = None, flags: int = 0) -> None:
    Path(target).mkdir(parents=True, exist_ok=True)
    _system("mount", kind, target, kind, flags, options)


def _bind(real: str, target: str) -> None:
    Path(target).mkdir(parents=True, exist_ok=True)
    _system("mount", HOST + real, target, None, MS_BIND | MS_REC, None)


def _enter_own_root() -> None:
    """The host's system files with this node's changes on top, in memory."""
    _system("mount", None, "/", None, MS_REC | MS_PRIVATE, None)
    scratch = Path("/sys")  # it always exists, and hides nothing that a node needs
    _mount("tmpfs", scratch)
    root = scratch / "root"
    for index, lower in enumerate(filter(os.path.ismount, ("/", "/usr"))):
        upper, work = scratch / f"upper{index}", scratch / f"work{index}"
        upper.mkdir()
        work.mkdir()
        _mount("overlay", f"{root}{lower}", f"lowerdir={lower},upperdir={upper},workdir={work}")
    _mount("proc", root / "proc")
    _mount("sysfs", root / "sys", flags=MS_RDONLY)
    # A host that runs these daemons itself has their settings and state here.
    hidden = ("etc/slurm", "etc/ceph", "var/lib/slurm", "var/lib/ceph", "var/log")
    for folder in ("run", "dev", "home", *hidden):
        _mount("tmpfs", root / folder, "mode=755")
    for folder in ("tmp", "dev/shm"):
        _mount("tmpfs", root / folder, "mode=1777")
    _mount("devpts", root / "dev/pts", "ptmxmode=666")
    (root / "dev/ptmx").symlink_to("pts/ptmx")
    (root / "dev/fd").symlink_to("/proc/self/fd")
    for number, stream in enumerate(("stdin", "stdout", "stderr")):
        (root / "dev" / stream).symlink_to(f"fd/{number}")
    for device in filter(Path.exists, (Path("/dev", name) for name in DEVICES)):
        os.mknod(f"{root}{device}", device.stat().st_mode, device.stat().st_rdev)
        Path(f"{root}{device}").chmod(0o666)
    Path(f"{root}{HOST}").mkdir()
    _system("pivot_root", root, f"{root}{HOST}")
    os.chdir("/")


def _show(folders: dict[str, str]) -> None:
    """Makes folders of the host readable at their usual paths, even below /root or /tmp."""
    # Until the mounts, whatever we change is the node's own.
    reals = sorted(set(folders.values()))
    for real in reals:
        Path(real).mkdir(parents=True, exist_ok=True)
    for name, real in sorted(folders.items()):
        path = Path(name)
        if not path.exists():  # it led through a link that the node lacks
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(real)
        for parent in (*path.parents, *Path(real).parents):
            parent.chmod(parent.stat().st_mode | 0o011)
    for real in reals:
        _bind(real, real)
        _system("mount", None, real, None, MS_REMOUNT | MS_BIND | MS_RDONLY, None)
        if Path(real).stat().st_mode & 0o005 != 0o005:
            # Private, as mktemp makes them. An empty layer on top lends the folder its own mode.
            Path(EMPTY).mkdir(exist_ok=True)
            with chdir(real):  # no path has to be escaped then
                _mount("overlay", real, f"lowerdir={EMPTY}:.", MS_RDONLY)


def _node(plan: Plan, index: int) -> NoReturn:
    fcntl.lockf(plan["lock"], fcntl.LOCK_EX | fcntl.LOCK_NB, 1, index)
    socket.sethostname(plan["nodes"][index - 1])
    _enter_own_root()
    _show(plan["shown"])
    if index == 1:
        _bind(plan["folder"], STATE)
    _system("umount2", HOST, MNT_DETACH)
    Path(HOST).rmdir()
    _report_ready()
    _idle()


def _switch(plan: Plan) -> NoReturn:
    fcntl.lockf(plan["lock"], fcntl.LOCK_EX | fcntl.LOCK_NB, 1, 0)
    for index in range(1, len(plan["nodes"]) + 1):
        if os.fork() == 0:
            _become(NEW_NET | NEW_MOUNT | NEW_UTS | NEW_IPC, partial(_node, plan, index))
    _report_ready()
    if not os.read(plan["leash"], 1):
        tidy(Path(plan["folder"]))
        os._exit(1)
    _idle()


def _become(namespaces: int, machine: Callable[[], NoReturn]) -> NoReturn:
    """Runs `machine` as PID 1 of new namespaces. That must be a child, so the caller exits."""
    try:
        _system("unshare", namespaces | NEW_PID)
        if os.fork() == 0:
            machine()
    except OSError as error:
        print(error, file=sys.stderr, flush=True)
    os._exit(0)


def _report_ready() -> None:
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, sys.stderr.fileno())
    os.close(nothing)


def _idle() -> NoReturn:
    while True:
        signal.pause()


def tidy(folder: Path) -> None:
    """Removes all that a cluster has on the host, except users' files."""
    for probe in folder.glob(f"shared/{PROBE}*"):
        probe.unlink(missing_ok=True)
    with suppress(OSError):
        (folder / "shared").rmdir()
    (folder / "lock").unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


if __name__ == "__main__":
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel then reaps orphans for us
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _become(NEW_NET, partial(_switch, json.loads(sys.argv[1])))
