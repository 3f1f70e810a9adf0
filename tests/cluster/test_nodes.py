"""`run`, and what the nodes are like."""

import json
import subprocess
import sys

import pytest

import tilewright
from tilewright import _programs
from tilewright.cluster import host
from tilewright.cluster.nodes import NODES, wait_for


def test_run_passes_on_input_output_and_status(mini):
    script = "cat; id -un; hostname; pwd; echo complaint >&2; exit 7"
    done = mini("run", "--node", "Node03", "--", "sh", "-c", script, typed="typed\n")
    assert done.stdout.split() == ["typed", "student", "node03", "/cluster/shared"]
    assert (done.stderr, done.returncode) == ("complaint\n", 7)


def test_arguments_stay_text(mini):
    words = ["$(id)", "a b", "; exit 3", "*", "", "--name", "x=y", "`id`\n'\""]
    assert mini.ok("run", "printf", "[%s]", *words) == "".join(f"[{word}]" for word in words)


def test_run_has_a_limit_and_ends_with_its_caller(mini):
    assert mini("run", "--timeout", 1, "sleep", 60).returncode == 124

    def sleeping():
        return "sleep" in mini.shell("cat /proc/[0-9]*/comm || true").split()

    words = mini.words("run", "sh", "-c", "sleep 600; true")
    with subprocess.Popen(words, stdin=subprocess.DEVNULL) as run:
        wait_for("the command", sleeping)
        run.kill()
    wait_for("its end", lambda: not sleeping())


def test_nodes_share_a_user_and_reach_each_other_by_ssh(mini):
    lines = mini.shell("for n in 1 2 3 4; do ssh node0$n 'hostname; id'; done").splitlines()
    assert tuple(lines[::2]) == NODES
    assert len(set(lines[1::2])) == 1
    assert "uid=0" not in lines[1]


def test_no_route_leads_out_and_no_cgroup_is_mounted(mini):
    for node in mini.nodes():
        routes = json.loads(node.run("ip", "-json", "route"))
        assert [route["dst"] for route in routes] == ["10.77.0.0/24"]
        assert "cgroup" not in node.run("cat", "/proc/mounts")
    ports = json.loads(mini.machine("switch").run("ip", "-json", "link"))
    assert {port["ifname"] for port in ports if "UP" in port["flags"]} == {"switch", *NODES}


def test_the_user_can_run_this_installation(mini):
    code = "import tilewright; print(tilewright.__file__)"
    node = mini.machine("node02")
    assert node.run(sys.executable, "-c", code, root=False).strip() == tilewright.__file__
    assert "PASSED" in mini.ok("run", "--", "tilewright", "linpack", "--size", 200)


def test_the_nodes_together_count_on_the_hosts_memory_only_once(mini):
    # --init sizes a run as Linpack checks one, and allocates nothing if this test should fail.
    mini.shell("srun -N4 tilewright linpack --init --memory 100% /cluster/shared/full.dat")
    n = int((mini.shared / "full.dat").read_text().splitlines()[5].split()[0])
    assert 0 < 8 * n**2 < host.memory_bytes()


@pytest.mark.parametrize(
    "launcher",
    ["srun -N4", "salloc -Q -N4 mpirun -npernode 1", f"mpirun --host {','.join(NODES)}"],
)
def test_twenty_all_reduces_across_four_nodes(mini, launcher):
    probe = _programs.location("mpi-probe")
    output = mini.machine().run(*launcher.split(), probe, root=False, seconds=120)
    assert json.loads(output) == {"ranks": 4, "nodes": 4, "all_reduces": 20}


def test_pin_rank_deals_out_the_cores(mini):
    lines = mini.shell("srun -N4 --label pin-rank grep Cpus_allowed_list /proc/self/status")
    cores = host.cores()
    assert [int(line.split()[-1]) for line in sorted(lines.splitlines())] == (cores * 4)[:4]
