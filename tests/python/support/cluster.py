"""`tilewright cluster` as users call it, and what a cluster could leave on the host."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tilewright.cluster.nodes import Cluster

EXAMPLES = Path(__file__).parents[3] / "examples/cluster"


class Commands(Cluster):
    def words(self, verb, *args):
        command = [sys.executable, "-m", "tilewright", "cluster", verb, "--name", self.name, *args]
        return list(map(str, command))

    def __call__(self, verb, *args, typed=""):
        words = self.words(verb, *args)
        return subprocess.run(words, input=typed, capture_output=True, text=True, timeout=300)

    def ok(self, verb, *args, typed=""):
        done = self(verb, *args, typed=typed)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def shell(self, script, node="node01", *, root=False):
        """Quicker than `run`, for tests of other things."""
        return self.machine(node).run("bash", "-ec", script, root=root, seconds=120)

    def namespaces(self):
        return {_namespace(Path(f"/proc/{machine.pid}")) for machine in self.machines().values()}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.lock.exists():
            self.ok("down", "--force")


def _namespace(process):
    with suppress(OSError):  # it has ended
        return str((process / "ns/net").readlink())


def processes_in(namespaces):
    return [path for path in Path("/proc").glob("[0-9]*") if _namespace(path) in namespaces]


def host_state():
    files = ["/proc/self/mounts", "/proc/net/route", "/proc/sys/kernel/hostname"]
    files += ["/etc/passwd", "/etc/group", "/etc/hosts", "/etc/resolv.conf", "/etc/nsswitch.conf"]
    files += ["/etc/munge/munge.key", "/etc/ssh/sshd_config", "/etc/ganesha/ganesha.conf"]
    folders = ["/sys/class/net", "/run/netns", "/etc/slurm", "/usr/local/bin", "/home", "/cluster"]
    return (
        {name: Path(name).read_bytes() for name in files if Path(name).exists()},
        {name: sorted(Path(name).glob("*")) for name in folders},
        Path("/root").stat().st_mode,
    )
