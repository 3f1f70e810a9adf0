"""`up` and `down`. Both may be repeated, run at once, or killed at any point."""

import fcntl
import json
import os
import select
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tilewright.cluster import health, host, init, network, services, storage
from tilewright.cluster.nodes import NODES, STEP_SECONDS, Cluster, ClusterError, on_each, wait_for

_TURN_SECONDS = 120  # for another `up` or `down` of the same cluster to finish
_REAP_SECONDS = 10  # killed processes are gone within a fraction of a second


def up(
    cluster: Cluster, file_system: str | None, mounts: Sequence[Path], step: Callable[[str], None]
) -> bool:
    """Returns once jobs can run: True, or False if the cluster was up already."""
    shown = host.shown_folders(mounts)
    if host.missing_privileges() or not cluster.machines():
        host.require(file_system or "nfs")
    with _turn(cluster) as lock:
        if cluster.machines():
            if mounts or file_system not in (None, cluster.file_system()):
                raise ValueError(
                    f"cluster {cluster.name} is up with --fs {cluster.file_system()}; to change "
                    f"--fs or --mount, first run {cluster.hint('down')}"
                )
            _require_health(cluster)
            return False
        leash, holder = os.pipe()
        try:
            plan = init.Plan(
                nodes=list(NODES), folder=str(cluster.folder), shown=shown, lock=lock, leash=leash
            )
            _build(cluster, file_system or "nfs", plan, step)
            os.write(holder, b"1")
        except BaseException:
            _stop(cluster)
            raise
        finally:
            os.close(leash)
            os.close(holder)
    return True


def down(cluster: Cluster, *, force: bool, say: Callable[[str], None]) -> bool:
    """Returns whether the cluster was up."""
    if not cluster.machines() and not cluster.lock.exists():
        return False
    with _turn(cluster):
        was_up = bool(cluster.machines())
        if was_up and cluster.file_system() == "ceph":
            _save(cluster, force, say)
        _stop(cluster)
    return was_up


def _build(
    cluster: Cluster, file_system: str, plan: init.Plan, step: Callable[[str], None]
) -> None:
    uid = host.user_id(cluster.shared)
    cluster.shared.mkdir(exist_ok=True)
    os.chown(cluster.shared, uid, uid)
    cluster.lock.write_text(file_system)
    step("nodes")
    _start_machines(plan)
    network.connect(cluster)
    services.share_memory(cluster)
    on_each(cluster.nodes(), lambda node: services.add_user(node, uid))
    on_each(cluster.nodes(), services.add_commands)
    services.require_installation(cluster.machine())
    layers = {
        "MUNGE": services.start_munge,
        "SSH": services.start_ssh,
        "the shared directory": storage.start_ceph if file_system == "ceph" else storage.start_nfs,
        "Slurm": services.start_slurm,
        "a first job": _require_health,
    }
    for name, start in layers.items():
        step(name)
        start(cluster)


def _start_machines(plan: init.Plan) -> None:
    try:
        errors = subprocess.run(
            [sys.executable, "-I", "-S", init.__file__, json.dumps(plan)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            cwd="/",
            umask=0o022,
            pass_fds=(plan["lock"], plan["leash"]),
            start_new_session=True,
            timeout=STEP_SECONDS,
        ).stderr
    except subprocess.TimeoutExpired:
        raise ClusterError(f"the nodes did not start in {STEP_SECONDS} s") from None
    if errors:
        raise ClusterError(
            "cannot make the nodes, which needs a kernel with namespaces and overlayfs: "
            + errors.splitlines()[-1]
        )


def _require_health(cluster: Cluster) -> None:
    if faults := health.check(cluster).faults:
        raise ClusterError(
            "\n  ".join([f"cluster {cluster.name} is unhealthy:", *map(str, faults)])
        )


def _save(cluster: Cluster, force: bool, say: Callable[[str], None]) -> None:
    try:
        if aside := storage.save_ceph(cluster):
            say(f"What was changed on the host while Ceph was up is in {aside}.")
    except (ClusterError, OSError) as error:
        if not force:
            raise ClusterError(
                f"cannot save Ceph's files, so the cluster stays up: {error}\n"
                f"{cluster.hint('down --force')} gives up what was written since `up`"
            ) from None
        say("Ceph's files could not be saved: what was written since `up` is lost.")


def _stop(cluster: Cluster) -> None:
    if switch := cluster.machines().get("switch"):
        with suppress(ProcessLookupError), open(os.pidfd_open(switch.pid), "rb") as process:  # noqa: PTH123
            # Asked again, since only now can the pid no longer pass to another process.
            if cluster.machines().get("switch") == switch:
                signal.pidfd_send_signal(process.fileno(), signal.SIGKILL)
                # A PID 1 ends after all other processes of its namespace. It also waits for the
                # host to reap what a killed `run` has left, which a container may never do.
                select.select([process], [], [], _REAP_SECONDS)
    wait_for("the nodes to end", lambda: not cluster.machines())
    init.tidy(cluster.folder)


@contextmanager
def _turn(cluster: Cluster) -> Iterator[int]:
    """Yields the lock file, once no other `up` or `down` of this cluster is at work.

    The machines inherit this flock, so that after a killed `up` it lasts until they have gone too.
    """
    held: list[int] = []

    def take() -> bool:
        cluster.folder.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):  # the last holder may remove the file and its folder
            lock = os.open(cluster.lock, os.O_RDWR | os.O_CREAT, 0o600)
            with suppress(BlockingIOError, FileNotFoundError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.path.samestat(os.fstat(lock), cluster.lock.stat()):
                    held.append(lock)
                    return True
            os.close(lock)
        return False

    wait_for(f"another `up` or `down` of cluster {cluster.name}", take, _TURN_SECONDS)
    try:
        yield held[0]
    finally:
        fcntl.flock(held[0], fcntl.LOCK_UN)
        os.close(held[0])
