"""Job scripts and Linpack sweeps, through sbatch."""

import json
import re
import subprocess

import pytest

from support.cluster import EXAMPLES
from tilewright.cluster import jobs
from tilewright.cluster.nodes import NODES, ClusterError, wait_for


def follow(cluster, lines, seconds=120):
    output = bytearray()
    job = jobs.submit(cluster, "job.sh", f"#!/bin/bash\n{lines}\n".encode())
    return jobs.follow(cluster, job, seconds, output.extend), output.decode()


def wait_until_idle(cluster):
    wait_for("an empty queue", lambda: not cluster.shell("squeue --noheader"))


def test_linpack_on_2x2_across_the_nodes(mini):
    output = mini.ok("submit")
    assert re.search(r"^WR\S+ +2000 +128 +2 +2 ", output, re.MULTILINE)
    assert output.count("PASSED") == 1
    (kept,) = mini.shared.glob("linpack-*.out")
    assert output.startswith(kept.read_text())
    assert "NodeList=node[01-04] NodeCnt=4" in mini.shell("grep linpack /var/log/slurm/jobs.txt")


def test_a_sweep_runs_every_combination(mini):
    (mini.shared / "HPL.dat").write_text("The sweep must not read this.")
    lists = "--n", "100, 301", "--nb", "16,64", "--grid", "3X1,2x3", "--bind", "none,core"
    runs = json.loads(mini.ok("submit", *lists, "--json"))["runs"]
    (mini.shared / "HPL.dat").unlink()
    assert [(run["p"], run["q"], run["binding"], run["n"], run["nb"]) for run in runs] == [
        (*grid, binding, n, nb)
        for grid in ((3, 1), (2, 3))
        for binding in ("none", "core")
        for n in (100, 301)
        for nb in (16, 64)
    ]
    assert all(run["passed"] and 0 < run["residual"] < 16 for run in runs)


def test_a_script_from_windows_with_odd_names_and_an_input(mini, tmp_path):
    script, data = tmp_path / "my $(job); 'x'.sh", tmp_path / "in put.txt"
    lines = ["#!/bin/bash", "#SBATCH -N2", 'srun cat "$1"', 'echo "$2" >&2', "exit 5"]
    script.write_text("\n".join(lines), encoding="utf-8-sig", newline="\r\n")
    data.write_text("data\n")
    done = mini("submit", "--copy", data, script, "--", data.name, "$(id) --n")
    assert (done.stdout, done.returncode) == ("data\ndata\n$(id) --n\n", 5)

    data.write_text("other data\n")
    with pytest.raises(ValueError, match="--force"):
        jobs.copy_in(mini, [data], force=False)
    assert (mini.shared / data.name).read_text() == "data\n"


def test_a_script_in_the_shared_directory(mini):
    mini.shell(r"printf '#!/bin/sh\npwd' >here.sh")
    assert mini.ok("submit", "/cluster/shared/here.sh") == "/cluster/shared\n"


def test_the_scripts_own_output_files_and_arrays_are_followed(mini):
    options = "#SBATCH --array=1-3 -o 'my out-%a' -e err-%A-%a"
    outcome, output = follow(mini, f"{options}\necho out $SLURM_ARRAY_TASK_ID; echo err >&2")
    assert sorted(output.splitlines()) == ["err"] * 3 + ["out 1", "out 2", "out 3"]
    assert (outcome.status, len(outcome.files)) == (0, 6)


def test_every_pattern_in_an_output_name_is_followed(mini):
    outcome, output = follow(mini, "#SBATCH -w node03 -J odd -o %x.%J.%N.%6j.%n%t.%s.%%\necho seen")
    name = f"odd.{outcome.job}.node03.{outcome.job:06}.00.batch.%"
    assert (output, outcome.files) == ("seen\n", (f"/cluster/shared/{name}",))


def test_an_earlier_jobs_output_is_not_shown(mini):
    mini.shell("echo 'PASSED, the last time' >fixed.out")
    # A stopped slurmd holds the job in the moment after its start, before its file is emptied.
    mini.shell("kill -STOP $(pidof slurmd)", "node02", root=True)
    mini.shell("(sleep 4; kill -CONT $(pidof slurmd)) >/dev/null 2>&1 &", "node02", root=True)
    assert follow(mini, "#SBATCH -w node02 -o fixed.out\necho new")[1] == "new\n"


def test_a_missing_folder_for_the_output_is_named(mini):
    outcome, _ = follow(mini, "#SBATCH -o absent/%j.out\ntrue")
    assert outcome.status != 0
    assert f"/cluster/shared/absent/{outcome.job}.out: does its folder exist?" in str(outcome)


@pytest.mark.parametrize("option", ["-N5", "-n999", "-c99", "-p other", "--mem=999T", "--nodez=1"])
def test_an_impossible_request_is_refused(mini, option):
    with pytest.raises(ValueError, match=r"Slurm refuses|can never start"):
        follow(mini, f"#SBATCH {option}\ntrue", seconds=20)
    wait_until_idle(mini)


def test_one_failed_task_ends_its_job(mini):
    outcome, _ = follow(mini, "#SBATCH -N2\nsrun sh -c '[ $SLURM_PROCID = 0 ] && sleep 600'")
    assert (outcome.state, outcome.status != 0) == ("FAILED", True)


def test_a_late_or_abandoned_job_is_cancelled(mini, tmp_path):
    with pytest.raises(ClusterError, match="after 1 s, and was cancelled"):
        follow(mini, "sleep 600", seconds=1)
    script = tmp_path / "long.sh"
    script.write_text("#!/bin/sh\necho started\nsleep 600\n")
    with subprocess.Popen(mini.words("submit", script), stdout=subprocess.PIPE) as submit:
        assert submit.stdout.readline() == b"started\n"
        submit.terminate()
    wait_until_idle(mini)


def test_a_job_on_a_broken_cluster_names_the_fault(mini, monkeypatch):
    monkeypatch.setattr(jobs, "_HEALTH_SECONDS", 1)
    job = jobs.submit(mini, "job.sh", b"#!/bin/sh\n#SBATCH -w node01\nsleep 600\n")
    mini.shell("ip link set eth0 down", "node03", root=True)
    try:
        with pytest.raises(ClusterError, match="network is broken on node03"):
            jobs.follow(mini, job, 120, lambda _: None)
    finally:
        mini.shell("ip link set eth0 up", "node03", root=True)
    wait_until_idle(mini)


def test_the_examples_run(mini):
    assert tuple(sorted(mini.ok("submit", EXAMPLES / "hello.sbatch").split()[1::2])) == NODES
    for name, grid in (("linpack.sbatch", "2 +2"), ("linpack-mpirun.sbatch", "2 +4")):
        output = mini.ok("submit", EXAMPLES / name, "--", "--size", 300)
        assert re.search(rf"^WR\S+ +300 +\d+ +{grid} .*PASSED", output, re.MULTILINE | re.DOTALL)


def test_check_model_slows_the_links_and_restores_them(mini):
    options = "--n", 300, "--nb", 32, "--grid", "1x2", "--gbit", 0.5, "--rounds", 1, "--json"
    free, limited = json.loads(mini.ok("check-model", *options))["runs"]
    assert (free["link_limit"], limited["link_limit"]) == (None, 0.5)
    assert limited["hardware"]["gbit_per_s"] < 0.5 * 1.05  # the bucket's first burst is free
    assert "tbf" not in mini.shell("tc qdisc show")
