import json
import os
import shutil
import subprocess
import sys
import tomllib

import pytest

from support.bbh_runs import bbh, texts, write_case


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"radii": [21]}, "radius 21 is outside the grid"),
        ({"extraction_level": 1}, "radii on level 1 can be at most 10"),
        ({"radii": []}, "number of radii"),
        ({"colour": 1}, "unknown key colour"),
        ({"eta": None}, "eta is missing"),
        ({"S2": [0.1, 0, 0]}, "S2 must point along z"),
        ({"P1": [0.1, 0, 0.1]}, "P1 must have no z part"),
        ({"quasi_circular": True}, "leave out P1"),
        ({"moving_cells": 50}, "moving_cells must be an even number from 8 to 48"),
        ({"levels": 4.5}, "levels must be a whole number"),
        ({"courant": "0.5"}, "courant must hold finite numbers"),
        ({"target_masses": [1]}, "list of 2 numbers"),
        ({"separation": 40}, "outside the finest static level"),
        ({"static_cells": 100_000}, "GiB of memory"),
        ({"end_time": 1e300}, "steps away"),
    ],
)
def test_a_bad_case_is_refused_before_any_work(tmp_path, changes, cause):
    case = write_case(tmp_path / "case.toml", **changes)
    result = bbh("run", case, "-o", tmp_path / "run", status=2)
    assert cause in result.err
    assert result.err.count("\n") == 1
    assert not (tmp_path / "run").exists()


def test_a_mistyped_preset_option_or_line_is_named(tmp_path):
    assert "reduced, full" in bbh("run", "tiny", "-o", tmp_path, status=2).err
    assert "--end-time" in bbh("run", "full", "-o", tmp_path, "--end-time", "nan", status=2).err
    (tmp_path / "case.toml").write_text("levels = 7\neta = 0,5\n")
    assert "line 2" in bbh("initial-data", tmp_path / "case.toml", status=2).err


def test_a_case_as_another_editor_saves_it_is_the_same_case(small, tmp_path):
    text = small.case.read_text().upper().replace("LEVELS = 5", "LEVELS = 5.0")
    text = "\ufeff# mine\n\n" + text.replace("[20, 16]", "[16, 20]")
    (tmp_path / "saved.toml").write_bytes(text.replace("\n", "\r\n").encode())
    bbh("run", tmp_path / "saved.toml", "-o", small.folder, "--resume", "--dry-run")


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 2]) + data[at + 1 :]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: flipped(data, 0), "is damaged"),
        (lambda data: flipped(data, 8), "format version 3"),
        (lambda data: flipped(data, 21), "length of its header"),
        (lambda data: flipped(data, 100), "checksum is wrong"),
        (lambda data: flipped(data, len(data) // 2), "checksum is wrong"),
        (lambda data: data[:-100], "ends early"),
    ],
)
def test_a_damaged_checkpoint_is_refused(small, tmp_path, damage, cause):
    folder = shutil.copytree(small.folder, tmp_path / "run")
    checkpoint = folder / "checkpoint.bin"
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    result = bbh("run", small.case, "-o", folder, "--resume", "--end-time", 5, status=2)
    assert cause in result.err
    assert texts(folder) == texts(small.folder)


def test_a_run_is_not_lost_by_mistake(small, tmp_path):
    folder = shutil.copytree(small.folder, tmp_path / "run")
    other = write_case(tmp_path / "other.toml", eta=1, end_time=1)
    assert "--force" in bbh("run", other, "-o", folder, status=2).err
    assert "eta differs" in bbh("run", other, "-o", folder, "--resume", status=2).err
    assert "end is reached" in bbh("run", small.case, "-o", folder, "--resume").out
    assert texts(folder) == texts(small.folder)

    (folder / "bssn_psi4.dat").write_text("")
    result = bbh("run", small.case, "-o", folder, "--resume", "--end-time", 5, status=2)
    assert "bssn_psi4.dat lacks rows" in result.err
    bbh("run", other, "-o", folder, "--force", "--checkpoint-every", 0)
    assert "cannot resume" in bbh("run", other, "-o", folder, "--resume", status=2).err


def test_a_case_file_in_the_folder_is_replaced_only_by_itself(small, tmp_path):
    mine = write_case(tmp_path / "case.toml", end_time=1)
    text = mine.read_text()
    assert "case.toml exists" in bbh("run", small.case, "-o", tmp_path, status=2).err
    bbh("run", mine, "-o", tmp_path)
    assert mine.read_text() == text


def test_a_dry_run_refuses_what_a_run_would(small, tmp_path):
    spinning = write_case(tmp_path / "spinning.toml", S1=[0, 0, 0.7])
    assert "reach only 0.93" in bbh("run", spinning, "--dry-run", status=2).err
    folder = shutil.copytree(small.folder, tmp_path / "run")
    os.truncate(folder / "checkpoint.bin", 100_000)
    result = bbh("run", small.case, "-o", folder, "--resume", "--dry-run", status=2)
    assert "ends early" in result.err


def test_a_dry_run_estimates_and_writes_nothing(tmp_path):
    out = bbh("run", "full", "-o", tmp_path / "run", "--dry-run").out
    assert "48535680 evaluations" in out
    assert float(out.split("at most ")[1].split()[0]) < 2
    assert "estimated time" in out
    assert not (tmp_path / "run").exists()


def test_init_writes_a_preset_through_the_python_command(tmp_path):
    path = tmp_path / "mine.toml"
    subprocess.run(
        [sys.executable, "-m", "tilewright", "bbh", "init", "qc0", "-o", path], check=True
    )
    assert tomllib.loads(path.read_text())["extraction_level"] == 3
    assert "--force" in bbh("init", "full", "-o", path, status=2).err


def test_quasi_circular_momenta_take_the_place_of_given_ones(tmp_path):
    changes = {"target_masses": [0.5, 0.5], "separation": 8, "S1": [0, 0, 0], "S2": [0, 0, 0]}
    case = write_case(tmp_path / "c.toml", quasi_circular=True, P1=None, P2=None, **changes)
    one, two = json.loads(bbh("initial-data", case, "--json").out)["momenta"]
    assert one == pytest.approx([-0.112845, -0.0015625, 0], abs=1e-6)
    assert two == [-x for x in one]


@pytest.mark.parametrize(
    ("device", "message"),
    [("gpu", "must be cpu, cuda or cuda:N"), ("cuda:-1", "got 'cuda:-1'"), ("cuda", "opened")],
)
def test_an_unknown_or_absent_device_is_refused(tmp_path, device, message):
    no_library = {"TILEWRIGHT_CUDA_LIBRARY": tmp_path / "absent.so"}
    result = bbh(
        "run", "full", "-o", tmp_path / "run", "--device", device, env=no_library, status=2
    )
    assert message in result.err
    assert not (tmp_path / "run").exists()
