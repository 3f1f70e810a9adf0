"""info, bench and hstu plan, as users run them. Speed is never asserted."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from importlib import import_module

import pytest
from typer.testing import CliRunner

from tilewright.bench import limits
from tilewright.bench.hstu import forms, workloads
from tilewright.bench.hstu.case import Case
from tilewright.bench.race import Race, run_race, worst_error
from tilewright.cli import app

SMALL = workloads.Workload(2, 16, 320, (300, 7), (40, 2))


def run(*args):
    result = CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def process(*args, hide=(), **env):
    """The command in a process of its own, in which the modules `hide` are not installed."""
    code = f"import sys; sys.modules.update(dict.fromkeys({hide}))\n"
    code += "from tilewright.cli import main; main()"
    command = [sys.executable, "-c", code, *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | env)


def test_info_obeys_the_environment():
    done = process("info", "--json", TILEWRIGHT_ISA="Portable", OMP_NUM_THREADS="1")
    facts = json.loads(done.stdout)
    assert (facts["isa"], facts["threads"]) == ("portable", 1)
    assert facts["peak_gflops"]["float32"] > 0
    assert facts["peak_gflops"]["float64"] > 0
    assert "Vector peak" in run("info")


@pytest.mark.parametrize(
    ("settings", "reasons"),
    [
        ({"TILEWRIGHT_CUDA_LIBRARY": "absent.so"}, ["absent.so"]),
        ({"CUDA_VISIBLE_DEVICES": ""}, ["cannot find a driver and a GPU", "TILEWRIGHT_CUDA=ON"]),
    ],
)
def test_info_says_why_there_is_no_gpu(settings, reasons):
    facts = json.loads(process("info", "--json", **settings).stdout)
    assert facts["gpu"] is None
    assert any(reason in facts["no_gpu_because"] for reason in reasons)
    assert (facts["cuda_library"] is None) == ("cannot be opened" in facts["no_gpu_because"])


@pytest.mark.parametrize(
    ("args", "settings", "message"),
    [
        (["info"], {"TILEWRIGHT_ISA": "sse9"}, "TILEWRIGHT_ISA must be one of"),
        (["bench", "nothing"], {}, "OP must be one of"),
        (["bench", "stu-layer"], {"hide": ["torch"]}, "pip install 'tilewright[torch]'"),
        (["bench", "--plot", "x.png"], {"hide": ["matplotlib"]}, "tilewright[plot]"),
    ],
)
def test_bad_input_is_one_line_and_status_2(args, settings, message):
    done = process(*args, **settings)
    assert done.returncode == 2
    assert message in done.stderr
    assert done.stderr.count("\n") == 1


def test_bench_without_torch_still_has_an_unfused_baseline():
    done = process("bench", "hstu", "loss", "--quick", "--json", hide=["torch"])
    results = json.loads(done.stdout)["results"]
    assert {peer for r in results for peer in r["speedup_over"]} == {"unfused NumPy", "NumPy"}


def test_bench_prints_and_plots_without_overwriting(tmp_path):
    plot = tmp_path / "bench.png"
    assert "torch.matmul" in run("bench", "matmul", "--quick", "--plot", plot)
    assert plot.read_bytes().startswith(b"\x89PNG")
    with pytest.raises(ValueError, match="--force"):
        run("bench", "matmul", "--plot", plot)


@pytest.mark.parametrize("error", [1e-3, float("nan")])
def test_a_wrong_result_is_never_timed(error):
    race = Race("w", "float32", pytest.fail, lambda: error, 1e-5)
    with pytest.raises(RuntimeError, match="over the limit"):
        run_race("op", race, 1)


def test_shares_and_ratios_follow_from_the_times():
    race = Race(
        "w", "float32", int, lambda: 0.0, 1, {"peer": int}, 1e6, limits.peaks("float32", 1e6)
    )
    result = run_race("op", race, 1)
    assert result.speedup_over["peer"] == result.peer_seconds["peer"] / result.seconds
    assert result.gflops == pytest.approx(1e-3 / result.seconds)
    assert set(result.share_of) == {"peak"}


def test_workloads_have_their_published_sizes():
    sizes = {name: (sum(w.lengths), w.pairs()) for name, w in workloads.WORKLOADS.items()}
    assert sizes == {
        "ml-short": (14333, 1119091),
        "long-tail": (6918, 3323507),
        "near-full": (7683, 3695944),
        "one-long": (4288, 8396136),
        "serve-delta": (7612, 1426432),
    }


@pytest.mark.parametrize("workload", [SMALL, replace(SMALL, new_tokens=5)])
@pytest.mark.parametrize("form", ["padded", "blocked"])
def test_peers_compute_the_same_thing(form, workload):
    import torch

    from tilewright.bench.hstu import peers

    case = Case(workload)
    attend = getattr(peers, form)(workload, torch.float32)
    got = case.with_autograd(attend, "float32", backward=not workload.new_tokens)()
    assert worst_error(got, case.expected) < 2e-5


def test_loss_peers_compute_the_same_thing():
    (race,) = import_module("tilewright.bench.loss").races(quick=True)
    for peer in race.peers.values():
        assert worst_error(peer(), race.ours()) < 2e-5


def test_other_forms_and_suites_pass_their_checks():
    modules = [import_module(f"tilewright.bench.{m}") for m in ("hstu.ablation", "epoch")]
    for module in (forms, *modules):
        for race in module.races(quick=True):
            assert race.error() <= race.tolerance, race.workload


def test_plan_reproduces_the_published_ascend_table():
    plan = json.loads(
        run("hstu", "plan", "--workload", "long-tail", "--machine", "ascend", "--json")
    )
    table = {
        (t["queries"], t["keys"]): (
            round(t["needed_bandwidth"] / 1e12, 1),
            round(100 * t["needed_hit_rate"]),
        )
        for t in plan["candidates"]
    }
    assert next(iter(table)) == (256, 256)
    assert [table[128, 128], table[128, 256], table[256, 256]] == [(5.5, 63), (4.8, 52), (4.1, 41)]
    assert len({sum(s["loads"]) for s in plan["schedules"].values()}) == 1
    assert plan["schedules"]["dynamic"]["over_bound"] <= 1.1


@pytest.mark.parametrize("lengths", ["700,30", "700, 30", "[700, 30]", "700 30", "700;30;"])
def test_plan_reads_lengths_as_people_type_them(lengths):
    args = ("--machine", "ascend", "--workers", 1, "--json")
    plan = json.loads(run("hstu", "plan", "--lengths", lengths, *args))
    assert plan["schedules"]["per_head"]["loads"] == [1 + 2 + 3 + 1]


def test_plan_prints_and_plots_this_cpu(tmp_path):
    text = run("hstu", "plan", "--lengths", "0,900", "--workers", 5, "--plot", tmp_path / "p.svg")
    assert "(chosen)" in text
    assert "round_robin" in (tmp_path / "p.svg").read_text()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "either --lengths"),
        (["--lengths", "10,-3"], "whole numbers"),
        (["--lengths", "1.5"], "whole numbers"),
        (["--lengths", "2,048, 64"], "thousands separators"),
        (["--lengths", "10", "--targets", "11"], "--targets"),
        (["--lengths", "999999999999"], "at most"),
    ],
)
def test_plan_names_bad_input(args, message):
    with pytest.raises(ValueError, match=message):
        run("hstu", "plan", "--machine", "ascend", *args)
