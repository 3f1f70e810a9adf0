import json
import os
import shutil
import signal
import subprocess

import numpy as np
import pytest

from support.bbh_runs import SMALL, bbh, table, texts, write_case
from support.mpi import ENVIRONMENT, launch
from tilewright import _programs

ONE_THREAD = {"OMP_NUM_THREADS": 1}


def test_the_tables_have_a_row_for_each_step(small):
    assert table(small.folder, "BH")[:, 0].tolist() == [0, 1, 2, 3]
    assert table(small.folder, "psi4").shape == (4 * 2, 1 + 2 * 12)
    assert table(small.folder, "ADMQs").shape == (4 * 2, 8)
    assert table(small.folder, "constraint")[:, 0].tolist() == np.repeat([1, 2, 3, 4], 5).tolist()
    assert "t = 3 of 4" in small.out
    assert "remaining" in small.out


def test_the_holes_move_along_their_momenta_far_enough_to_move_a_box(small):
    last = table(small.folder, "BH")[-1]
    assert last[1] < -0.1
    assert last[4] > 1.5 * 0.25


def test_the_spheres_find_the_mass_and_angular_momentum_of_the_initial_data(small):
    data = json.loads(bbh("initial-data", small.case, "--json").out)
    assert data["puncture_masses"] == SMALL["target_masses"]
    first = table(small.folder, "ADMQs")[0]
    assert first[1] == pytest.approx(data["adm_mass"], rel=0.01)
    assert first[7] == pytest.approx(3.5 * 0.3 + 0.1 - 0.03, rel=0.01)


def test_three_ranks_write_the_same_rows_as_one(small, tmp_path):
    bbh("run", small.case, "-o", tmp_path, ranks=3, env=ONE_THREAD)
    assert texts(tmp_path) == texts(small.folder)


def test_a_run_resumes_with_the_same_rows_on_other_numbers_of_ranks(small, tmp_path):
    bbh("run", small.case, "-o", tmp_path, "--end-time", 2, ranks=2, env=ONE_THREAD)
    with (tmp_path / "bssn_BH.dat").open("a") as file:
        file.write("2 0.5 a row that a crash cut sh")
    bbh("run", small.case, "-o", tmp_path, "--resume", "--end-time", 3, env=ONE_THREAD)
    # So many that some slabs are thinner than their ghosts.
    bbh("run", small.case, "-o", tmp_path, "--resume", ranks=5, env=ONE_THREAD)
    assert texts(tmp_path) == texts(small.folder)


def test_resuming_keeps_what_an_editor_did_to_a_table_and_drops_the_strain(small, tmp_path):
    bbh("run", small.case, "-o", tmp_path, "--end-time", 2)
    path = tmp_path / "bssn_BH.dat"
    edited = b"# first\r\n\r\n" + path.read_bytes().replace(b"\n", b"\r\n") + b"# last\r\n"
    path.write_bytes(edited + b"2 0 0 0 0 0 0\r\n")
    (tmp_path / "bssn_strain.dat").touch()
    bbh("run", small.case, "-o", tmp_path, "--resume")
    assert path.read_bytes().startswith(edited)
    assert table(tmp_path, "BH").tolist() == table(small.folder, "BH").tolist()
    assert not (tmp_path / "bssn_strain.dat").exists()


def stop(case, folder, *options, how):
    """Once the second step is done, tries a second run in the folder, and sends a signal."""
    command = [_programs.path("bbh"), "run", case, "-o", folder, "--end-time", "1000", *options]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | ENVIRONMENT
    ) as process:
        next(line for line in process.stdout if line.startswith("t = 2 "))
        process.send_signal(signal.SIGSTOP)
        second = launch("bbh", "run", case, "-o", folder, "--force")
        process.send_signal(how)
        process.send_signal(signal.SIGCONT)
        out, _ = process.communicate()
    assert "another run is writing" in second.err
    assert ("--resume --end-time 1000 continues" in out) == (how != signal.SIGKILL)
    return process.returncode


@pytest.mark.parametrize(
    ("how", "every", "status"), [(signal.SIGTERM, "0", 143), (signal.SIGKILL, "1", -9)]
)
def test_a_signal_or_the_schedule_leaves_a_checkpoint(small, tmp_path, how, every, status):
    assert stop(small.case, tmp_path, "--checkpoint-every", every, how=how) == status
    assert "resuming at" in bbh("run", small.case, "-o", tmp_path, "--resume").out
    for name, text in texts(small.folder).items():
        assert (tmp_path / name).read_text().startswith(text)


def test_swapped_holes_mirror_the_orbit(small, tmp_path):
    masses = SMALL["target_masses"][::-1]
    case = write_case(
        tmp_path / "swapped.toml", target_masses=masses, S1=SMALL["S2"], S2=SMALL["S1"]
    )
    bbh("run", case, "-o", tmp_path)
    swapped, plain = table(tmp_path, "BH"), table(small.folder, "BH")
    # Not to rounding: the nodes of the interpolation lean one way.
    np.testing.assert_allclose(swapped[:, [4, 5, 1, 2]], -plain[:, [1, 2, 4, 5]], atol=2e-3)


def test_the_portable_level_gives_the_same_orbit(small, tmp_path):
    bbh("run", small.case, "-o", tmp_path, "--end-time", 2, env={"TILEWRIGHT_ISA": "portable"})
    np.testing.assert_allclose(table(tmp_path, "BH"), table(small.folder, "BH")[:2], rtol=2e-7)


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_nan_stops_the_run_and_keeps_its_rows(tmp_path, ranks):
    case = write_case(tmp_path / "unstable.toml", eta=10, end_time=100)
    result = bbh("run", case, "-o", tmp_path, ranks=ranks, env=ONE_THREAD, status=1)
    assert result.err.count("NaN on level") == 1
    time = float(result.err.split("at t = ")[1].split()[0])
    rows = table(tmp_path, "BH")
    assert np.isfinite(rows).all()
    assert len(rows) == np.ceil(time)


def test_a_finer_level_measures_the_same_spheres_without_changing_the_orbit(small, tmp_path):
    case = write_case(tmp_path / "fine.toml", extraction_level=1, radii=[10], end_time=2)
    bbh("run", case, "-o", tmp_path)
    assert table(tmp_path, "BH").tolist() == table(small.folder, "BH")[:2].tolist()
    mass = table(small.folder, "ADMQs")[0, 1]
    assert table(tmp_path, "ADMQs")[0, 1] == pytest.approx(mass, rel=0.01)


def test_strain_and_plot_of_a_ringing_mode(tmp_path, command):
    bbh("init", "qc0", "-o", tmp_path / "case.toml")
    t = np.repeat(np.arange(200.0), 2)
    wave = np.exp(-0.55j * t) / np.cosh((t - 100) / 8)
    rows = np.zeros((len(t), 43))
    rows[:, 0], rows[:, 9], rows[:, 10] = t, wave.real, wave.imag
    np.savetxt(tmp_path / "bssn_psi4.dat", rows, header="time")

    report = json.loads(bbh("strain", tmp_path, "--json").out)
    fit = report["spheres"][1]["ringdown"]
    assert fit["peak_time"] == 100
    assert fit["mass_times_frequency"] == pytest.approx(0.55 * 1.00788, rel=1e-4)
    strain = table(tmp_path, "strain")[::2, 9]
    np.testing.assert_allclose(np.diff(strain, 2), wave.real[2:-2:2], atol=0.04)
    assert "--force" in bbh("strain", tmp_path, status=2).err
    assert "--cutoff" in bbh("strain", tmp_path, "--force", "--cutoff", 1e-200, status=2).err

    np.savetxt(tmp_path / "bssn_BH.dat", np.ones((3, 7)))
    np.savetxt(tmp_path / "bssn_constraint.dat", np.ones((16, 8)))
    assert command("bbh", "plot", tmp_path, "-o", tmp_path / "wave.svg").status == 0
    assert (tmp_path / "wave.svg").read_text().count("mode of") == 2


def test_plot_of_a_run(small, tmp_path, command):
    folder = shutil.copytree(small.folder, tmp_path / "run")
    assert command("bbh", "plot", folder).status == 0
    assert (folder / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert "--force" in command("bbh", "plot", folder).err
    assert "no case.toml" in command("bbh", "plot", tmp_path).err
    assert "cannot carry" in bbh("strain", folder).err
