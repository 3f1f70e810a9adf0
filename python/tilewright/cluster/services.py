"""The ordinary user, MUNGE, SSH and Slurm, set up as an administrator would. Settings: config/."""

import re
import secrets
import shlex
import sys
from importlib.resources import files
from pathlib import Path
from string import Template

from tilewright import _core, _programs
from tilewright.cluster import host
from tilewright.cluster.nodes import (
    ENVIRONMENT,
    NODES,
    SHARED,
    USER,
    Cluster,
    ClusterError,
    Machine,
    on_each,
    wait_for,
)

MUNGE_KEY = "/etc/munge/munge.key"
_OUTPUT = re.compile(r"out|err|log|\.txt$|\.[oe][0-9]*$")  # in the names that jobs write to


def config(name: str, **values: object) -> str:
    return Template((files(__package__) / "config" / name).read_text()).substitute(values)


def cpus_per_node() -> int:
    """A quarter of the host's, but two at least, so that jobs can have several ranks on a node."""
    return max(2, len(host.cores()) // len(NODES))


def share_memory(cluster: Cluster) -> None:
    """Shows each node a quarter of the host's memory, as it is now.

    Linpack checks its size against /proc/meminfo, and four nodes must not each count on all of it.
    """
    quarter = re.sub(
        r"[0-9]+(?= kB)",
        lambda size: str(int(size[0]) // len(NODES)).rjust(len(size[0])),
        Path("/proc/meminfo").read_text(),
    )

    def show(node: Machine) -> None:
        node.write("/run/meminfo", quarter)
        node.run("mount", "--bind", "/run/meminfo", "/proc/meminfo")

    on_each(cluster.nodes(), show)


def add_user(node: Machine, uid: int) -> None:
    entries = {
        "/etc/passwd": f"{USER}:*:{uid}:{uid}::/home/{USER}:/bin/bash\n",
        "/etc/group": f"{USER}:*:{uid}:\n",
    }
    for path, entry in entries.items():
        rows = [line.split(":") for line in Path(path).read_text().splitlines()]
        others = [row for row in rows if row[0] != USER and row[2:3] != [str(uid)]]
        node.write(path, entry + "".join(":".join(row) + "\n" for row in others))
    node.make_folders(f"/home/{USER}", f"/home/{USER}/.ssh", owner=USER)
    node.make_folders(SHARED)


def add_commands(node: Machine) -> None:
    """Puts this installation of tilewright on the nodes' path, and sets Open MPI up for them."""
    launcher = config(
        "tilewright",
        programs="|".join(_programs.PROGRAMS),
        prefix=shlex.quote(str(_programs.location(""))),
        path=shlex.quote(":".join(host.import_path())),
        python=shlex.quote(sys.executable),
    )
    node.write("/usr/local/bin/tilewright", launcher, 0o755)
    cores = " ".join(map(str, host.cores()))
    node.write("/usr/local/bin/pin-rank", config("pin-rank", cores=cores), 0o755)
    node.write("/etc/openmpi/openmpi-mca-params.conf", config("openmpi-mca-params.conf"))


def require_installation(node: Machine) -> None:
    """A strict umask may have closed tilewright's files, or Python's, to the nodes' user."""
    read = "import sys; [open(path).close() for path in sys.argv[1:]]"
    try:
        node.run(sys.executable, "-c", read, __file__, _core.__file__, root=False)
    except ClusterError as error:
        folders = {sys.prefix, sys.base_prefix, str(Path(__file__).parents[1])}
        raise ClusterError(
            f"the nodes' user cannot read this installation; run `chmod -R a+rX "
            f"{shlex.join(sorted(folders))}`\n{error}"
        ) from None


def start_munge(cluster: Cluster) -> None:
    key = secrets.token_bytes(1024)

    def start(node: Machine) -> None:
        node.make_folders("/run/munge", "/var/lib/munge", "/var/log/munge", owner="munge")
        node.write(MUNGE_KEY, key, 0o400, "munge")
        node.start("munged", user="munge")

    on_each(cluster.nodes(), start)


def start_ssh(cluster: Cluster) -> None:
    """One new key serves as every node's and as the user's: the network is closed."""
    key = "/etc/ssh/cluster_key"
    head = cluster.machine()
    head.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    private, public = head.run("cat", key), head.run("cat", key + ".pub")
    environment = " ".join(f"{name}={value}" for name, value in ENVIRONMENT.items())

    def start(node: Machine) -> None:
        node.write(key, private, 0o600)
        node.write(f"/home/{USER}/.ssh/id_ed25519", private, 0o600, USER)
        node.write(f"/home/{USER}/.ssh/authorized_keys", public, 0o600, USER)
        node.write("/etc/ssh/ssh_known_hosts", f"* {public}")
        node.write("/etc/ssh/ssh_config", config("ssh_config"))
        node.write("/etc/ssh/sshd_config", config("sshd_config", key=key, environment=environment))
        node.make_folders("/run/sshd")
        node.start("/usr/sbin/sshd", "-E", "/var/log/sshd.log")

    on_each(cluster.nodes(), start)


def start_slurm(cluster: Cluster) -> None:
    settings = config(
        "slurm.conf",
        cpus=cpus_per_node(),
        mebibytes=host.memory_bytes() // len(NODES) >> 20,
        first_job=first_job(cluster.shared),
    )

    def configure(node: Machine) -> None:
        node.write("/etc/slurm/slurm.conf", settings)
        # No cgroup is used or mounted, but slurmd dies unless it is told which kind not to use.
        node.write("/etc/slurm/cgroup.conf", "CgroupPlugin=cgroup/v1\n")
        node.make_folders("/var/log/slurm", "/var/lib/slurm/slurmctld", owner="slurm")

    head = cluster.machine()
    on_each(cluster.nodes(), configure)
    head.start("slurmctld")
    on_each(cluster.nodes(), lambda node: node.start("slurmd"))

    def all_idle() -> bool:
        for node in cluster.nodes():
            if slurm_states(head)[node.name] != "idle":
                log = node.run("tail", "-n", "3", "/var/log/slurm/slurmd.log")
                raise ClusterError(f"{node.name} is not; slurmd's log ends\n{log}")
        return True

    wait_for("Slurm's nodes to be idle", all_idle)


def slurm_states(head: Machine, seconds: int = 10) -> dict[str, str]:
    """As the controller sees them: idle, mixed, allocated, down*, drained, ..."""
    lines = head.run("sinfo", "--Node", "--noheader", "--format=%N %T", seconds=seconds)
    return dict(line.split() for line in lines.splitlines())


def first_job(shared: Path) -> int:
    """Past the jobs whose output is still there: Slurm would count from 1 and overwrite it."""
    # Any number in such a name may be the job's, unless it is as long as a date.
    outputs = (path.name for path in shared.rglob("*") if _OUTPUT.search(path.name))
    numbers = (digits for name in outputs for digits in re.findall("[0-9]+", name))
    return 1 + max((int(digits) for digits in numbers if len(digits) < 8), default=0)
