"""`tilewright cluster up`, `status`, `run` and `down`."""

import json
import os
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from tilewright.cli.options import AsJson, ClusterName, print_columns
from tilewright.cluster import health, lifecycle, network
from tilewright.cluster.nodes import ENVIRONMENT, NODES, SHARED, USER, Cluster


class FileSystem(StrEnum):
    nfs = "nfs"
    ceph = "ceph"


def up(
    name: ClusterName = "mini",
    fs: Annotated[
        FileSystem | None,
        typer.Option(case_sensitive=False, help=f"What serves {SHARED}. Default: nfs."),
    ] = None,
    mount: Annotated[
        list[Path] | None,
        typer.Option(help="A folder of the host for the nodes to read, at the same path."),
    ] = None,
) -> None:
    """Start four nodes with Slurm, MUNGE, SSH, MPI and a shared directory. Needs root."""
    cluster = Cluster(name)
    with Console(stderr=True).status("Starting") as spinner:
        started = lifecycle.up(
            cluster, fs and fs.value, mount or [], lambda step: spinner.update(f"Starting {step}")
        )
    nodes = f"{NODES[0]} to {NODES[-1]}"
    print(f"Cluster {name} is {'up' if started else 'up already'}: {nodes}, with the user {USER}.")
    if cluster.file_system() == "ceph":
        print(f"{SHARED} is CephFS, in memory. `down` saves it in {cluster.shared}.")
    else:
        print(f"{SHARED} is NFS. On the host, it is {cluster.shared}.")


def status(name: ClusterName = "mini", as_json: AsJson = False) -> None:
    """Check each layer on each node. The status is 1 if any is broken."""
    cluster = Cluster(name)
    report = health.check(cluster)
    if as_json:
        facts = {"name": name, "fs": cluster.file_system(), "healthy": not report.faults}
        print(json.dumps(facts | asdict(report), indent=2))
    else:
        broken = {(fault.node, fault.layer) for fault in report.faults}
        rows = [["node", "address", "state", *health.LAYERS]]
        for node, passed in report.passed.items():
            marks = (
                "ok" if layer in passed else "BROKEN" if (node, layer) in broken else "-"
                for layer in health.LAYERS
            )
            rows.append([node, network.ADDRESSES[node], report.states.get(node, "-"), *marks])
        print_columns(*rows)
        verdicts = list(map(str, report.faults)) or [f"Cluster {name} is healthy."]
        print(*report.notes, *verdicts, sep="\n")
    raise typer.Exit(1 if report.faults else 0)


def run(
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[--] CMD ...", help="Default: a shell.")
    ] = None,
    name: ClusterName = "mini",
    node: Annotated[str, typer.Option(help=f"{NODES[0]} to {NODES[-1]}.")] = NODES[0],
    root: Annotated[bool, typer.Option("--root", help=f"As root, not as {USER}.")] = False,
    timeout: Annotated[
        int | None,
        typer.Option(min=0, help="Seconds; 0 for no limit. Default: 3600, and none for a shell."),
    ] = None,
) -> None:
    """Run a command on a node, in the shared directory, and pass on its output and status."""
    if node.lower() not in NODES:
        raise ValueError(f"--node must be one of {', '.join(NODES)}, got {node!r}")
    if timeout is None:
        timeout = 3600 if command else 0
    machine = Cluster(name).machine(node.lower())
    words = machine.command(*command or ["bash"], root=root, seconds=timeout, terminal=os.isatty(0))
    os.umask(0o022)
    os.execvpe(words[0], words, ENVIRONMENT | {"TERM": os.environ.get("TERM", "dumb")})


def down(
    name: ClusterName = "mini",
    force: Annotated[
        bool, typer.Option("--force", help="Even if Ceph's files cannot be saved.")
    ] = False,
) -> None:
    """Stop the nodes and all that runs on them. Files in the shared directory are kept."""
    cluster = Cluster(name)
    was_up = lifecycle.down(cluster, force=force, say=print)
    print(f"Cluster {name} is down." if was_up else f"Cluster {name} was not up.")
    if cluster.shared.exists():
        print(f"Its shared files are in {cluster.shared}.")
