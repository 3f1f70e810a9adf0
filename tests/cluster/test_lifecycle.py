"""up and down: repeated, killed, side by side, and what they leave."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support.cluster import Commands, host_state, processes_in
from tilewright.cluster import host, lifecycle, services
from tilewright.cluster.nodes import NODES, ClusterError, wait_for


def test_up_twice_and_down_twice_leave_nothing(fresh):
    before = host_state()
    ups = [subprocess.Popen(fresh.words("up"), stdout=subprocess.PIPE, text=True) for _ in "ab"]
    said = [up.communicate(timeout=300)[0] for up in ups]
    assert [up.returncode for up in ups] == [0, 0]
    assert sorted("up already" in text for text in said) == [False, True]
    assert host_state() == before
    assert fresh("up", "--fs", "ceph").returncode == 2

    fresh.shell("setsid sleep 600 >/dev/null 2>&1 &", "node03")
    namespaces = fresh.namespaces()
    assert len(namespaces) == 5
    assert len(processes_in(namespaces)) > 4 * len(NODES)
    assert "is down" in fresh.ok("down")
    assert processes_in(namespaces) == []
    assert "was not up" in fresh.ok("down")
    assert not fresh.folder.exists()
    assert host_state() == before


@pytest.mark.parametrize(
    ("kill", "daemon"),
    [(signal.SIGKILL, None), (signal.SIGKILL, "slurmctld"), (signal.SIGINT, "munged")],
)
def test_a_killed_up_leaves_nothing(fresh, kill, daemon):
    before = host_state()
    with subprocess.Popen(fresh.words("up")) as up:
        wait_for("the machines", lambda: len(fresh.machines()) == 5)
        namespaces = fresh.namespaces()
        if daemon:
            wait_for(daemon, lambda: fresh.machine().run("pidof", daemon), 60)
        up.send_signal(kill)
    assert up.returncode != 0
    wait_for("the cluster to go", lambda: not processes_in(namespaces))
    assert not fresh.folder.exists()
    assert host_state() == before


def test_files_outlive_down_and_clusters_keep_apart(fresh, tmp_path):
    (tmp_path / "input").write_text("from the host")
    with Commands("other") as other:
        other.ok("up")
        fresh.ok("up", "--mount", tmp_path)
        assert fresh.shell(f"cat {tmp_path}/input", "node04") == "from the host"
        assert "Read-only" in fresh.shell(f"! touch {tmp_path}/new 2>&1", root=True)
        fresh.shell("echo kept >note; sbatch --wait --wrap 'echo first'", "node02")
        assert other.shell("ls; squeue --noheader --states=all --name=wrap") == ""
        fresh.ok("down")
        other.ok("status")

    fresh.ok("up")
    fresh.shell("sbatch --wait --wrap 'echo second'")
    assert fresh.shell("cat note slurm-*.out", "node03").split() == ["kept", "first", "second"]

    os.kill(fresh.machine("switch").pid, signal.SIGKILL)  # as in a crash of the host
    wait_for("the cluster to go", lambda: not fresh.machines())
    assert fresh("status").returncode == 1
    fresh.ok("down")
    assert [path.name for path in fresh.folder.iterdir()] == ["shared"]


def test_ceph_serves_jobs_and_keeps_its_files():
    with Commands("ceph") as ceph:
        ceph.shared.mkdir(parents=True)
        for name in ("before", "deleted"):
            (ceph.shared / name).write_text(name)
        ceph.ok("up", "--fs", "Ceph")
        assert ceph.shell("findmnt -no SOURCE .; cat before", "node04") == "ceph-fuse\nbefore"
        ceph.shell("rm deleted; mkdir new; echo written >new/file", "node02")
        try_lock = "flock -n /cluster/shared/new/file true || echo held"
        assert ceph.shell(f"flock new/file ssh node03 '{try_lock}'") == "held\n"
        assert "PASSED" in ceph.ok("submit", "--n", 300, "--nb", 32)
        (ceph.shared / "meanwhile").write_text("on the host")

        ceph.shell("umount /cluster/shared", root=True)
        refused = ceph("down")
        assert (refused.returncode, "--force" in refused.stderr) == (1, True)
        ceph.machine().start("ceph-fuse", "/cluster/shared")
        assert "changed on the host" in ceph.ok("down")

        assert (ceph.shared / "new/file").read_text() == "written\n"
        assert (ceph.shared / "new/file").stat().st_uid == host.user_id(ceph.shared)
        assert not (ceph.shared / "deleted").exists()
        (aside,) = ceph.folder.glob("shared-*")
        assert (aside / "meanwhile").read_text() == "on the host"


def test_ceph_is_saved_though_the_hosts_folder_has_gone(fresh):
    fresh.ok("up", "--fs", "ceph")
    fresh.shell("echo written >file", "node03")
    fresh.shared.rmdir()
    fresh.ok("down")
    assert list(fresh.folder.rglob("*")) == [fresh.shared, fresh.shared / "file"]


def test_a_failed_up_names_its_step_and_leaves_nothing(fresh, monkeypatch):
    settings = services.config
    monkeypatch.setattr(
        services,
        "config",
        lambda name, **values: settings(name, **values).replace("UsePAM", "Typo"),
    )
    with pytest.raises(ClusterError, match=r"sshd on node01 failed.*Typo"):
        lifecycle.up(fresh, None, [], lambda _: None)
    assert not fresh.machines()
    assert not fresh.folder.exists()


def test_without_capabilities_up_says_what_is_needed(fresh):
    words = ["setpriv", "--bounding-set=-sys_admin", "--inh-caps=-sys_admin", *fresh.words("up")]
    done = subprocess.run(words, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "CAP_SYS_ADMIN" in done.stderr) == (2, True)
    assert not fresh.folder.exists()


def test_an_installation_in_a_private_folder_works_unless_its_files_are_private(fresh, tmp_path):
    real, link = tmp_path / "my 'env'", tmp_path / "link"
    shutil.copytree(Path(host.__file__).parent, real / "cluster")
    link.symlink_to(real)
    tmp_path.chmod(0o700)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(link)
        patch.syspath_prepend(tmp_path / "start")
        patch.setattr(services, "__file__", str(link / "cluster/services.py"))
        (real / "cluster").chmod(0o700)
        with pytest.raises(ClusterError, match="chmod -R a"):
            lifecycle.up(fresh, None, [], lambda _: None)
        (real / "cluster").chmod(0o755)
        lifecycle.up(fresh, None, [], lambda _: None)
    assert "Usage" in fresh.shell("tilewright --help", "node02")
    assert tmp_path.stat().st_mode & 0o777 == 0o700
