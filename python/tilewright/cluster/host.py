"""What the cluster needs from the host, and what it shows of it."""

import os
import pwd
import re
import shutil
import sys
from collections.abc import Iterable
from glob import glob
from pathlib import Path

import tilewright
from tilewright import _programs
from tilewright._extras import MissingExtraError
from tilewright.cluster.nodes import SYSTEM_PATH

# Debian's packages, each with a program or a file that shows that it is there.
_COMMON = {
    "iproute2": "ip",
    "util-linux": "nsenter",
    "munge": "munged",
    "slurmctld": "slurmctld",
    "slurmd": "slurmd",
    "slurm-client": "sbatch",
    "openmpi-bin": "mpirun",
    "libpmix-dev": "/usr/lib/*/pmix2/lib/libpmix.so",
    "openssh-server": "sshd",
    "openssh-client": "ssh",
}
PACKAGES = {
    "nfs": _COMMON
    | {
        "rpcbind": "rpcbind",
        "nfs-ganesha": "ganesha.nfsd",
        "nfs-ganesha-vfs": "/usr/lib/*/ganesha/libfsalvfs.so",
    },
    "ceph": _COMMON
    | {name: name for name in ("ceph-mon", "ceph-osd", "ceph-mds", "ceph-fuse")}
    | {"fuse3": "fusermount3"},
}
_NFS_CLIENT_PACKAGES = ("pkgconf", "libfuse3-dev", "libnfs-dev")
_CAPABILITIES = {"CAP_NET_ADMIN": 12, "CAP_SYS_ADMIN": 21}
_SPARE_UID = 60700  # in a range that neither Debian nor systemd hands out
# A node must have its own, writable copy of each of these.
_NODES_OWN = (
    *(
        "/etc",
        "/usr/local/bin",
        "/var/lib",
        "/var/log",
        "/run",
        "/tmp",
        "/dev/shm",
        "/proc",
        "/sys",
    ),
    *("/home/student", "/cluster/shared", "/srv/cluster"),
)


def missing_packages(file_system: str) -> list[str]:
    return [
        package
        for package, sign in PACKAGES[file_system].items()
        if not shutil.which(sign, path=SYSTEM_PATH) and not (sign[0] == "/" and glob(sign))  # noqa: PTH207
    ]


def has_kernel_nfs() -> bool:
    return "nfs" in Path("/proc/filesystems").read_text().split()


def missing_privileges() -> str:
    if os.geteuid() != 0:
        return (
            f"root, to make namespaces and mounts: sudo {sys.executable} -m tilewright cluster up"
        )
    held = re.search(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text())
    lacking = [name for name, bit in _CAPABILITIES.items() if held and ~int(held[1], 16) >> bit & 1]
    return " and ".join(lacking) + ": start this container with --privileged" if lacking else ""


def require(file_system: str) -> None:
    """Names all that is missing at once."""
    if sys.platform != "linux":
        raise ValueError("the cluster needs Linux")
    needs = [missing_privileges()]
    packages = missing_packages(file_system)
    uses_fuse = file_system == "ceph" or not has_kernel_nfs()
    unbuilt = uses_fuse and file_system == "nfs" and not _programs.location("nfs").exists()
    if unbuilt:
        packages += _NFS_CLIENT_PACKAGES
    if packages:
        needs.append(f"packages: sudo apt-get install --no-install-recommends {' '.join(packages)}")
    if unbuilt:
        needs.append(
            "its own NFS client, as the kernel has none loaded: with those packages, install "
            "tilewright again, with pip's --force-reinstall --no-cache-dir"
        )
    if uses_fuse and not Path("/dev/fuse").exists():
        needs.append("/dev/fuse: sudo modprobe fuse, or give this container --device /dev/fuse")
    if any(needs):
        raise MissingExtraError("\n- ".join(["the cluster needs", *filter(None, needs)]))


def user_id(shared: Path) -> int:
    """Of the nodes' ordinary user: the owner of the kept files, or else whoever ran sudo."""
    owner = shared.stat().st_uid if shared.exists() else 0
    uid = owner or int(os.environ.get("SUDO_UID") or 0)
    system = {user.pw_uid for user in pwd.getpwall() if user.pw_name in ("munge", "slurm", "sshd")}
    return uid if uid and uid not in system else _SPARE_UID


def import_path() -> list[str]:
    """Where this Python finds its modules, less the folder that it happened to start in."""
    entries = [*sys.path[1:], str(Path(tilewright.__file__).parents[1])]
    return [str(Path(entry).absolute()) for entry in entries if Path(entry).is_dir()]


def shown_folders(extra: Iterable[Path]) -> dict[str, str]:
    """This installation and the `extra` folders, each with its real path."""
    for folder in extra:
        if not folder.is_dir():
            raise ValueError(f"--mount must name a folder, got {folder}")
        if _covers_own(folder):
            raise ValueError(f"--mount {folder} would cover the nodes' own; name a folder below it")
    installation = map(Path, (sys.prefix, sys.base_prefix, *import_path()))
    folders = [folder for folder in (*installation, *extra) if not _covers_own(folder)]
    return {os.path.abspath(folder): str(folder.resolve()) for folder in folders}  # noqa: PTH100


def _covers_own(folder: Path) -> bool:
    return any(Path(own).is_relative_to(folder.resolve()) for own in _NODES_OWN)


def cores() -> list[int]:
    return sorted(_programs.CPUS_AT_START or os.sched_getaffinity(0))


def memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
