import json
import shutil
import subprocess
import sys

import pytest
import torch

from tilewright.recommender.model import NextItemModel


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def folder(ring_model, tmp_path):
    return shutil.copytree(ring_model, tmp_path / "copy")


def test_the_model_learns_what_popularity_cannot(ring_model):
    metrics = json.loads((ring_model / "metrics.json").read_text())
    assert metrics["model"]["hr@10"] > 0.95
    assert metrics["model"]["ndcg@10"] > 0.8
    assert metrics["popularity"]["hr@10"] < 0.2
    assert metrics["popularity"]["ndcg@10"] < 0.1


@pytest.mark.parametrize("step", [2, 5], ids=["first epoch", "second epoch"])
def test_an_interrupted_run_resumes_to_the_same_bytes(hstu, ring_log, tmp_path, monkeypatch, step):
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    assert hstu("train", ring_log, "-o", whole, "--epochs", 3, "--seed", 4).status == 0

    steps, loss = iter(range(1, step + 1)), NextItemModel.loss

    def interrupted(*args):
        if next(steps) == step:
            raise KeyboardInterrupt
        return loss(*args)

    with monkeypatch.context() as patch:
        patch.setattr(NextItemModel, "loss", interrupted)
        stopped = hstu("train", ring_log, "-o", parts, "--epochs", 2, "--seed", 4)
    assert stopped.status == 130
    assert "--resume" in stopped.err
    assert "unfinished" in hstu("recommend", parts, "--history", ring_log).err

    assert hstu("train", ring_log, "-o", parts, "--resume").status == 0
    assert json.loads((parts / "metrics.json").read_text())["epochs"] == 2
    assert hstu("train", ring_log, "-o", parts, "--resume", "--epochs", 3).status == 0
    assert contents(parts) == contents(whole)


def test_the_same_events_saved_another_way_can_be_resumed(hstu, ring_log, ring_model, folder):
    header, *rows = ring_log.read_text().replace(",", ";").splitlines()
    other = folder.parent / "other.csv"
    other.write_text("\n".join([header, *reversed(rows)]))
    result = hstu("train", other, "-o", folder, "--resume")
    assert result.status == 0
    assert result.out.split()[:3] == ["HR@10", "NDCG@10", "model"]
    assert contents(folder) == contents(ring_model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "--resume to continue or --force"),
        (["--resume", "--force"], "only one"),
        (["--resume", "--seed", 1], "--seed 1: the checkpoint has 0"),
        (["--resume", "--config", "large"], "--config large: the checkpoint has base"),
        (["--resume", "--epochs", 3], "--epochs 3: 25 are done"),
        (["--resume", "--columns", "item,user,time"], "another log"),
        (["--force", "--columns", "a,b,c"], "no 'a' or 'b' or 'c' column"),
    ],
)
def test_a_refusal_changes_nothing(hstu, ring_log, ring_model, folder, options, message):
    result = hstu("train", ring_log, "-o", folder, *options)
    assert result.status == 2
    assert message in result.err
    assert contents(folder) == contents(ring_model)


def test_force_starts_over_with_the_new_settings(hstu, ring_log, folder):
    options = "--force", "--config", "large", "--epochs", 1
    assert hstu("train", ring_log, "-o", folder, *options).status == 0
    assert json.loads((folder / "model.json").read_text())["recipe"]["num_layers"] == 8
    assert hstu("recommend", folder, "--history", ring_log).status == 0


def test_the_seed_matters(hstu, ring_log, tmp_path):
    for seed in "01":
        hstu("train", ring_log, "-o", tmp_path / seed, "--epochs", 1, "--seed", seed)
    assert len({contents(tmp_path / seed)["model.safetensors"] for seed in "01"}) == 2


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("a,x,1\na,y,2\nb,x,1\n", [], "no user has three events"),
        ("a,x,1\na,x,2\na,x,3\n", [], "only one item"),
        ("a,x,1\na,y,2\na,z,3\n", ["--resume"], "no checkpoint"),
    ],
)
def test_nothing_to_train_leaves_no_folder(hstu, tmp_path, rows, options, message):
    (tmp_path / "log.csv").write_text("user,item,time\n" + rows)
    result = hstu("train", tmp_path / "log.csv", "-o", tmp_path / "model", *options)
    assert result.status == 2
    assert message in result.err
    assert not (tmp_path / "model").exists()


def test_a_diverging_run_fails_and_saves_no_model(hstu, ring_log, tmp_path, monkeypatch):
    monkeypatch.setattr(NextItemModel, "loss", lambda *_: torch.tensor(torch.nan))
    result = hstu("train", ring_log, "-o", tmp_path)
    assert result.status == 1
    assert "not finite" in result.err
    assert list(contents(tmp_path)) == ["checkpoint.safetensors"]


def test_the_command_line_loads_without_torch_or_pandas():
    script = "import sys, tilewright.cli; print({'torch', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
