"""Which layer is broken, on which node.

Each layer rests on those before it. A node is checked up to its first fault, and nothing is checked
above a fault of node01, which serves the others. So a fault names a cause, not its symptoms.
"""

import json
import re
import secrets
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from textwrap import shorten

from tilewright import _programs
from tilewright.cluster import network, services, storage
from tilewright.cluster.init import PROBE
from tilewright.cluster.nodes import NODES, SHARED, Cluster, ClusterError, Machine, on_each

SECONDS = 8  # for a command that answers within a tenth of a second on a healthy, idle cluster
LAYERS = ("process", "network", "names", "MUNGE", "shared", "SSH", "Slurm", "MPI")


@dataclass(frozen=True)
class Fault:
    layer: str
    node: str
    detail: str

    def __str__(self) -> str:
        return f"{self.layer} is broken on {self.node}: {self.detail}"


@dataclass
class Report:
    passed: dict[str, list[str]] = field(default_factory=lambda: {name: [] for name in NODES})
    states: dict[str, str] = field(default_factory=dict)  # Slurm's
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def check(cluster: Cluster, *, mpi: bool = True) -> Report:
    cluster.machine("switch")
    alive, report = cluster.machines(), Report()
    nodes = [alive[name] for name in NODES if name in alive]
    report.faults += [Fault("process", name, "it has died") for name in NODES if name not in alive]
    for node in nodes:
        report.passed[node.name].append("process")

    def layer(name: str, test: Callable[[Machine], None]) -> None:
        nonlocal nodes
        complaints = on_each(nodes, partial(_complaint, test))
        for node, complaint in zip(nodes, complaints, strict=True):
            if complaint:
                report.faults.append(Fault(name, node.name, complaint))
            else:
                report.passed[node.name].append(name)
        nodes = [node for node in nodes if name in report.passed[node.name]]

    def served(name: str, server: Callable[[], None], test: Callable[[Machine], None]) -> None:
        """A layer in which the others depend on node01."""
        if not nodes or nodes[0].name != NODES[0]:
            return
        if complaint := _complaint(lambda _: server(), nodes[0]):
            report.faults.append(Fault(name, NODES[0], complaint))
            del nodes[0]
        else:
            layer(name, test)

    def controller() -> None:
        _running(nodes[0], "slurmctld")
        report.states = services.slurm_states(nodes[0], SECONDS)

    layer("network", partial(_link, alive["switch"]))
    layer("names", _names)
    layer("MUNGE", _munge_test(nodes))
    servers = storage.SERVERS[cluster.file_system()]
    served("shared", lambda: _running(nodes[0], *servers), lambda node: _shared(nodes[0], node))
    served("SSH", lambda: None, lambda node: _ssh(nodes[0], node))
    served("Slurm", controller, lambda node: _slurmd(node, report.states))
    if mpi and not report.faults:
        _mpi(nodes[0], report)
    return report


def _complaint(test: Callable[[Machine], object], node: Machine) -> str:
    try:
        test(node)
    except ClusterError as error:
        return " ".join(str(error).split())
    return ""


def _running(node: Machine, *daemons: str) -> None:
    processes = node.run("sh", "-c", "cat /proc/[0-9]*/comm || true", seconds=SECONDS).split()
    if dead := [daemon for daemon in daemons if daemon not in processes]:
        raise ClusterError(f"{dead[0]} is not running; its log is in /var/log there")


def _link(switch: Machine, node: Machine) -> None:
    (link,) = json.loads(node.run("ip", "-json", "address", "show", "eth0", seconds=SECONDS))
    (port,) = json.loads(switch.run("ip", "-json", "link", "show", node.name, seconds=SECONDS))
    address = network.ADDRESSES[node.name]
    if "UP" not in link["flags"]:
        raise ClusterError("the link eth0 is down")
    if "LOWER_UP" not in link["flags"] or "master" not in port:
        raise ClusterError("the link eth0 is down at the switch")
    if address not in (entry.get("local") for entry in link["addr_info"]):
        raise ClusterError(f"eth0 has lost its address {address}")


def _names(node: Machine) -> None:
    script = 'for name; do echo "$name" $(getent ahostsv4 "$name"); done'
    for line in node.run("sh", "-c", script, "sh", *NODES, seconds=SECONDS).splitlines():
        name, *found = line.split()
        if found[:1] != [network.ADDRESSES[name]]:
            raise ClusterError(f"/etc/hosts does not give {network.ADDRESSES[name]} for {name}")


def _munge_test(nodes: list[Machine]) -> Callable[[Machine], None]:
    """The right key is the one that most nodes have; in a tie, that of the first."""
    keys, credentials = {}, {}
    for node in nodes:
        with suppress(ClusterError):
            keys[node] = node.run("sha256sum", services.MUNGE_KEY, seconds=SECONDS)
        with suppress(ClusterError):
            credentials[node] = node.run("munge", "--no-input", seconds=SECONDS)

    def test(node: Machine) -> None:
        if node not in keys or keys[node] != Counter(keys.values()).most_common(1)[0][0]:
            raise ClusterError(f"{services.MUNGE_KEY} is not the key of the other nodes")
        if node not in credentials:
            raise ClusterError("munged does not answer; its log is in /var/log/munge there")

        def decode(peer: Machine) -> None:
            peer.run("unmunge", stdin=credentials[node], seconds=SECONDS)

        # A daemon keeps the key that it started with, whatever the file says now.
        refusals = [_complaint(decode, peer) for peer in credentials if peer != node]
        if refusals and all(refusals):
            raise ClusterError(f"munged runs with another key than the other nodes: {refusals[0]}")

    return test


def _shared(head: Machine, node: Machine) -> None:
    """The user writes a file on the node, and node01 reads it."""
    token = secrets.token_hex(8)
    path = f"{SHARED}/{PROBE}{token}"
    try:
        node.run("tee", path, stdin=token, root=False, seconds=SECONDS)
        if head.run("cat", path, seconds=SECONDS) != token:
            raise ClusterError(f"a file written in {SHARED} reads differently on {head.name}")
    finally:
        head.run("rm", "--force", path, seconds=SECONDS)


def _ssh(head: Machine, node: Machine) -> None:
    _running(node, "sshd")
    head.run("ssh", "-o", "BatchMode=yes", node.name, "true", root=False, seconds=SECONDS)


def _slurmd(node: Machine, states: dict[str, str]) -> None:
    _running(node, "slurmd")  # the controller takes minutes to notice
    node.run("scontrol", "show", "slurmd", seconds=SECONDS)
    state = states.get(node.name, "unknown")
    if state.rstrip("-+") not in ("idle", "mixed", "allocated", "completing", "planned"):
        raise ClusterError(f"the node is {state}; `sinfo -R` says why")


def _mpi(head: Machine, report: Report) -> None:
    """A job of 20 all-reduces across all nodes."""
    probe = _programs.location("mpi-probe")
    if not probe.exists():
        report.notes.append("MPI was not checked: tilewright was built without it.")
        return
    launch = ("srun", "--job-name=status", f"--immediate={SECONDS}", f"-N{len(NODES)}", probe)
    test = partial(_complaint, lambda node: node.run(*launch, root=False, seconds=3 * SECONDS))
    # A job may also take the nodes after we have looked.
    if set(report.states.values()) != {"idle"} or "are busy" in (complaint := test(head)):
        report.notes.append("MPI was not checked: jobs are running.")
        return
    if complaint:  # Open MPI's start across nodes has been seen to crash, about once in 70 times
        report.notes.append("The MPI job failed, and was started a second time.")
        complaint = test(head)
    # Slurm kills the tasks that outlive a failed one; their nodes are not to blame.
    blamed = re.findall(r"(node\d+): tasks? \S+ (?!Killed|Terminated)", complaint)
    blamed = blamed or re.findall(r"\[(node\d+):\d+\]", complaint)
    for name in NODES:
        if not complaint:
            report.passed[name].append("MPI")
        elif name in blamed or not blamed:
            detail = shorten(re.sub("-{9,}", "", complaint), 300, placeholder=" ...")
            report.faults.append(Fault("MPI", name, detail))
