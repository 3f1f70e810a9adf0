"""What `tilewright cluster` does with no cluster. tests/cluster has the tests that need one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tilewright import _programs
from tilewright.cluster import host, jobs, services
from tilewright.cluster.nodes import Cluster

SCRIPT = "#!/bin/bash\n#SBATCH -N2\nsrun hostname\n"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CLUSTERS", str(tmp_path / "clusters"))
    return tmp_path / "clusters"


def test_with_nothing_up_only_down_succeeds(command, home):
    assert command("cluster", "down").status == 0
    for verb in (["status"], ["run", "--", "true"], ["submit"]):
        done = command("cluster", verb[0], "--name", "lab", *verb[1:])
        assert done.status == 1
        assert "`tilewright cluster up --name lab`" in done.err
    assert not home.exists()


@pytest.mark.parametrize("name", ["", "..", "../x", "a b", "$(id)", "-x", "a\n", "x" * 65])
@pytest.mark.parametrize("verb", ["up", "down"])
def test_a_name_must_be_a_plain_word(command, verb, name):
    done = command("cluster", verb, f"--name={name}")
    assert (done.status, "--name must be" in done.err) == (2, True)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("run --node node05 true", "--node must be one of node01"),
        ("up --mount /tmp", "would cover the nodes' own"),
        ("up --mount /no/such/folder", "--mount must name a folder"),
        ("submit --n 10,000", "thousands separators"),
        ("submit --n 1e4", "whole numbers"),
        ("submit --n 9000000", "N = 9000000 on 2x2 needs 150874.3 GiB on a node"),
        ("submit --n " + "1," * 21, "--n may list 20 values, got 21"),
        ("check-model --rounds 21", "20"),
        ("submit --nb 0", "--nb must be at least 1"),
        ("submit --grid 2x", "--grid must list"),
        ("submit --grid 0x2", "--grid must list"),
        ("submit --grid 100x100", "needs 10000 CPUs"),
        ("submit --bind socket", "--bind must list none or core"),
        ("submit job.sh --n 100", "for a sweep, not a script"),
        ("submit no-such-job.sh", "no-such-job.sh"),
        ("check-model --grid 2x4", "4 ranks at most"),
        ("model --n 9 --gflops nan --latency-us 1 --gbit 1", "--gflops must be above 0"),
        ("model --n 9000000 --nb 1 --gflops 1 --latency-us 1 --gbit 1", "N / NB must be at most"),
    ],
)
def test_bad_input_is_refused_with_its_reason(command, args, message):
    done = command("cluster", *args.split())
    assert done.status == 2
    assert message in done.err


def test_up_names_all_that_is_missing(command, monkeypatch, home):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setattr(host, "SYSTEM_PATH", "/nowhere")
    monkeypatch.setattr(host, "has_kernel_nfs", lambda: False)
    monkeypatch.setattr(_programs, "location", lambda name: Path("/nowhere", name))
    nfs, ceph = command("cluster", "up"), command("cluster", "up", "--fs", "ceph")
    assert nfs.status == ceph.status == 2
    assert {"root,", "apt-get", "munge", "nfs-ganesha", "libnfs-dev"} <= set(nfs.err.split())
    assert "ceph-fuse" in ceph.err
    assert "nfs" not in ceph.err
    assert not home.exists()


def test_down_kills_only_the_holder_of_the_lock(command):
    cluster = Cluster("mini")
    cluster.shared.mkdir(parents=True)
    (cluster.shared / "result").write_text("kept")
    hold = "import fcntl; fcntl.lockf(0, fcntl.LOCK_EX, 1); print(flush=True); "
    wait = "import signal; signal.pause()"
    with subprocess.Popen([sys.executable, "-c", wait]) as stranger:
        try:
            cluster.lock.write_text(str(stranger.pid))
            assert "was not up" in command("cluster", "down").out
            words = [sys.executable, "-c", hold + wait]
            with (
                cluster.lock.open("w") as lock,
                subprocess.Popen(words, stdin=lock, stdout=subprocess.PIPE) as switch,
            ):
                switch.stdout.readline()
                assert "is down" in command("cluster", "down").out
            assert (switch.returncode, stranger.poll()) == (-9, None)
        finally:
            stranger.kill()
    assert list(cluster.folder.rglob("*")) == [cluster.shared, cluster.shared / "result"]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("text", [SCRIPT, SCRIPT.strip(), "\n  " + SCRIPT])
def test_a_script_is_read_however_it_was_saved(tmp_path, text, encoding, newline):
    (tmp_path / "job").write_text(text, encoding=encoding, newline=newline)
    assert jobs.read_script(Cluster("mini"), tmp_path / "job") == SCRIPT.encode()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SCRIPT.encode("utf-16"), "UTF-16"),
        (b"srun hostname\n", "such as #!/bin/bash"),
        (b"", "such as #!/bin/bash"),
        (b"#!" * jobs.MAX_SCRIPT_BYTES, "4 MiB"),
    ],
    ids=["utf-16", "no shell", "empty", "large"],
)
def test_what_is_no_script_is_refused(tmp_path, content, message):
    (tmp_path / "job").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        jobs.read_script(Cluster("mini"), tmp_path / "job")


@pytest.mark.parametrize(
    "output",
    ["slurm-30.out", "slurm-30_2.out", "30.out", "logs/job.30.node02.err", "hpl.o30", "run30.txt"],
)
def test_job_numbers_go_on_after_kept_output(tmp_path, output):
    (tmp_path / "logs").mkdir()
    assert services.first_job(tmp_path) == 1
    for name in (output, "linpack-12.out", "data-99.csv", "20261226.log"):
        (tmp_path / name).touch()
    assert services.first_job(tmp_path) == 31


def test_a_launch_that_crashes_is_tried_once_more(monkeypatch, command):
    result = "WR11C2R4  2000  128  2  2  0.50  1.0700e+01\n\n||Ax-b||_oo=  {} ...... {}\n"
    passed = ("COMPLETED", 0, result.format("2.5e-03", "PASSED"))
    wrong = ("FAILED", 1, result.format("nan", "FAILED"))
    crashed = ("FAILED", 139, "Segmentation fault\n")

    def submit(*endings):
        left = list(endings)

        def follow(cluster, job, seconds, show):
            state, status, output = left.pop(0)
            show(output.encode())
            return jobs.Outcome(job.number, state, status, ("linpack-1.out",))

        monkeypatch.setattr(jobs, "copy_in", lambda *_, force: None)
        monkeypatch.setattr(jobs, "submit", lambda *_: jobs.Job(1, 0))
        monkeypatch.setattr(jobs, "follow", follow)
        done = command("cluster", "submit")
        assert left == []
        return done

    done = submit(crashed, passed)
    assert (done.status, "second try" in done.err, done.out.count("PASSED")) == (0, True, 1)
    assert done.out.split()[-8:] == ["2000", "128", "2x2", "none", "10.70", "0.0025", "ok,", "best"]
    assert submit(crashed, crashed).status == 1
    assert submit(wrong).status == 1
