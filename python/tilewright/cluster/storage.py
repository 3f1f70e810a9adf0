"""The shared directory, by NFS or CephFS. Between `down` and `up`, its files are on the host.

NFS exports the host's folder itself. Ceph keeps its data in memory, so the folder is copied in at
`up` and back at `down`.
"""

import shutil
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from tilewright import _programs
from tilewright.cluster import host, network
from tilewright.cluster.init import STATE
from tilewright.cluster.nodes import SHARED, Cluster, ClusterError, Machine, on_each, wait_for
from tilewright.cluster.services import config

SERVERS = {"nfs": ("ganesha.nfsd",), "ceph": ("ceph-mon", "ceph-osd", "ceph-mds")}  # on node01
CEPH_BYTES = 2 << 30
_COPY_SECONDS = 600  # for all of CEPH_BYTES, at a few megabytes a second
_EXPORT = f"{STATE}/shared"
_SERVER = network.ADDRESSES["node01"]


def start_nfs(cluster: Cluster) -> None:
    head, *clients = cluster.nodes()
    head.run("mount", "--bind", _EXPORT, SHARED)
    settings = config("ganesha.conf", export=_EXPORT, shared=SHARED, subnet=network.SUBNET)
    head.write("/etc/ganesha/ganesha.conf", settings)
    head.make_folders("/run/ganesha", "/run/rpcbind", "/var/lib/nfs/ganesha")
    log = "/var/log/ganesha.nfsd.log"
    head.start("rpcbind")
    head.start("ganesha.nfsd", "-L", log, "-p", "/run/ganesha/pid")
    wait_for(f"NFS-Ganesha ({log})", lambda: head.run("grep", "NFS SERVER INITIALIZED", log))
    try:
        on_each(clients, _mount_nfs)
    except ClusterError as error:
        raise ClusterError(
            f"{error}\nNFS must export {cluster.shared}. If that is on an overlay, as in a "
            "container, set TILEWRIGHT_CLUSTERS to a folder on ext4, XFS or Btrfs"
        ) from None


def _mount_nfs(node: Machine) -> None:
    client = _programs.location("nfs")
    if host.has_kernel_nfs():
        # As with the FUSE client, nothing is cached, locks are local, and calls time out.
        options = f"addr={_SERVER},vers=3,proto=tcp,mountproto=tcp,nolock,noac,lookupcache=none"
        options += ",soft,timeo=50,retrans=2"
        try:
            node.run("mount", "--internal-only", "-tnfs", "-o", options, f"node01:{SHARED}", SHARED)
            return
        except ClusterError:  # such as a kernel with NFSv4 alone
            if not client.exists():
                raise
    node.start(client, "node01", SHARED, SHARED)


def start_ceph(cluster: Cluster) -> None:
    size = sum(path.lstat().st_size for path in _tree(cluster.shared))
    if size > 0.9 * CEPH_BYTES:  # Ceph stops writing at 0.95
        raise ValueError(
            f"{cluster.shared} holds {size / 2**30:.1f} GiB, too much for Ceph's "
            f"{CEPH_BYTES >> 30} GiB in memory; move files away, or use --fs nfs"
        )
    fsid, osd = uuid.uuid4(), uuid.uuid4()
    settings = config(
        "ceph.conf", fsid=fsid, server=_SERVER, subnet=network.SUBNET, size=CEPH_BYTES
    )
    for node in cluster.nodes():
        node.write("/etc/ceph/ceph.conf", settings)
        node.make_folders("/run/ceph", "/var/log/ceph")
    head = cluster.machine()
    head.make_folders(*(f"/var/lib/ceph/{part}" for part in ("mon", "osd/ceph-0", "mds/ceph-a")))
    head.run("monmaptool", "--create", "--add", "a", _SERVER, "--fsid", fsid, "/run/ceph/monmap")
    head.run("ceph-mon", "-i", "a", "--mkfs", "--monmap", "/run/ceph/monmap")
    head.start("ceph-mon", "-i", "a")
    head.run("ceph", "osd", "new", osd)
    head.run("ceph-osd", "-i", "0", "--mkfs", "--osd-uuid", osd)
    head.start("ceph-osd", "-i", "0")
    for pool in ("meta", "data"):
        head.run("ceph", "osd", "pool", "create", pool, "8")
    head.run("ceph", "fs", "new", "cephfs", "meta", "data")
    head.start("ceph-mds", "-i", "a")
    wait_for("Ceph's metadata server", lambda: "up:active" in head.run("ceph", "mds", "stat"), 60)
    on_each(cluster.nodes(), lambda node: node.start("ceph-fuse", SHARED))
    head.run("cp", "--archive", f"{_EXPORT}/.", SHARED, seconds=_COPY_SECONDS)


def save_ceph(cluster: Cluster) -> Path | None:
    """Replaces the host's folder with Ceph's files, once all of those have been copied.

    If the folder was changed on the host meanwhile, it is set aside, and its new path returned.
    """
    head = cluster.machine()
    head.run("mountpoint", SHARED, seconds=10)  # an empty folder must not pass for the files
    head.run("ls", SHARED, seconds=10)
    copy, old = cluster.folder / "copy", cluster.folder / time.strftime("shared-%Y%m%d-%H%M%S")
    shutil.rmtree(copy, ignore_errors=True)
    gone = not cluster.shared.exists()  # moved on the host, or by a `down` that was killed
    cluster.shared.mkdir(exist_ok=True)
    try:
        head.run("cp", "--archive", f"{SHARED}/.", f"{STATE}/copy", seconds=_COPY_SECONDS)
        started = cluster.lock.stat().st_mtime_ns
        changed = any(path.lstat().st_ctime_ns > started for path in _tree(cluster.shared))
        cluster.shared.rename(old)
        copy.rename(cluster.shared)
    finally:
        shutil.rmtree(copy, ignore_errors=True)
    if changed and not gone:
        return old
    shutil.rmtree(old)
    return None


def _tree(folder: Path) -> Iterator[Path]:
    yield folder
    yield from folder.rglob("*")
