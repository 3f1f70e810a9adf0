"""Each fault is named with its layer and node, within a limit, and no longer once it is mended."""

import json
import os
import signal

import pytest

from tilewright.cluster import health
from tilewright.cluster.nodes import NODES, wait_for

KEY = "/etc/munge/munge.key"
WRONG_KEY = f"cp -p {KEY} /tmp/key; head -c 1024 /dev/urandom >{KEY}"
RIGHT_KEY = f"cp -p /tmp/key {KEY}"
MUNGED = "setpriv --reuid=munge --regid=munge --init-groups munged"


def stop(daemon):
    return f"kill $(pidof {daemon}); while pidof {daemon}; do sleep 0.1; done"


RESTART = f"{stop('munged')}; {MUNGED}"
FAULTS = {
    "wrong key": ("MUNGE", "node03", f"{WRONG_KEY}; {RESTART}", f"{RIGHT_KEY}; {RESTART}"),
    "wrong key on the head": ("MUNGE", "node01", WRONG_KEY, RIGHT_KEY),
    "old key in munged": ("MUNGE", "node02", f"{WRONG_KEY}; {RESTART}; {RIGHT_KEY}", RESTART),
    "no munged": ("MUNGE", "node04", stop("munged"), MUNGED),
    "link": ("network", "node02", "ip link set eth0 down", "ip link set eth0 up"),
    "link of the head": ("network", "node01", "ip link set eth0 down", "ip link set eth0 up"),
    "hosts": ("names", "node04", "sed -i.old /node02/d /etc/hosts", "mv /etc/hosts{.old,}"),
    "no sshd": ("SSH", "node03", stop("sshd"), "/usr/sbin/sshd"),
    "no slurmd": ("Slurm", "node02", stop("slurmd"), "slurmd"),
    "drained": (
        "Slurm",
        "node03",
        "scontrol update NodeName=node03 State=DRAIN Reason=test",
        "scontrol update NodeName=node03 State=RESUME",
    ),
    "another folder": (
        "shared",
        "node04",
        "mount -t tmpfs none /cluster/shared",
        "umount /cluster/shared",
    ),
    "hung client": (
        "shared",
        "node03",
        "exec 3<>/dev/fuse; "
        "mount -it fuse -o fd=3,rootmode=40000,user_id=0,group_id=0,allow_other x /cluster/shared; "
        "sleep 600 &",
        "kill $(pidof sleep); umount -l /cluster/shared",
    ),
    "no transport": (
        "MPI",
        "node02",
        "sed -i.old 's/= ob1/= none/' /etc/openmpi/openmpi-mca-params.conf",
        "mv /etc/openmpi/openmpi-mca-params.conf{.old,}",
    ),
}


def faults(cluster, *, mpi=False):
    return [(fault.layer, fault.node) for fault in health.check(cluster, mpi=mpi).faults]


def test_a_healthy_cluster_passes_every_layer(mini):
    report = json.loads(mini.ok("status", "--json"))
    assert report["passed"] == {node: list(health.LAYERS) for node in NODES}
    assert report["states"] == dict.fromkeys(NODES, "idle")
    assert list(mini.shared.iterdir()) == []


@pytest.mark.parametrize("case", FAULTS)
def test_a_fault_is_named_alone(mini, case):
    layer, node, damage, repair = FAULTS[case]
    mini.shell(f"exec >/dev/null 2>&1; {damage}", node, root=True)
    try:
        assert faults(mini, mpi=True) == [(layer, node)]
    finally:
        mini.shell(f"exec >/dev/null 2>&1; {repair}", node, root=True)
    wait_for("the repair", lambda: not faults(mini), 60)


def test_the_commands_name_a_link_pulled_at_the_switch(mini):
    switch = mini.machine("switch")
    switch.run("ip", "link", "set", "node04", "down")
    try:
        status, up = mini("status"), mini("up")
    finally:
        switch.run("ip", "link", "set", "node04", "up")
    assert status.returncode == up.returncode == 1
    assert "network is broken on node04" in status.stdout
    assert "network is broken on node04" in up.stderr


def test_a_dead_node_and_a_dead_server(fresh):
    fresh.ok("up")
    os.kill(fresh.machine("node02").pid, signal.SIGKILL)
    fresh.shell("kill -9 $(pidof ganesha.nfsd)", root=True)
    wait_for("the node's end", lambda: "node02" not in fresh.machines())
    assert faults(fresh) == [("process", "node02"), ("shared", "node01")]
    assert "node02 has died" in fresh("run", "--node", "node02", "true").stderr
