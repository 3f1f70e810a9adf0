"""Whole runs against the reference's tables. `make test-bbh` adds the long ones."""

import json
import os
import tomllib

import numpy as np
import pytest

from support.bbh_runs import bbh, table
from support.vectors import FOLDER

needs_vectors = pytest.mark.skipif(
    not (FOLDER / "bbh").is_dir(), reason=f"no vectors in {FOLDER / 'bbh'}; set TILEWRIGHT_VECTORS"
)
long = pytest.mark.skipif(
    not os.environ.get("TILEWRIGHT_LONG_BBH"), reason="takes minutes; run `make test-bbh`"
)


def rms(got, expected):
    """Of the relative errors in the six coordinates."""
    got, expected = got[:, 1:], expected[: len(got), 1:]
    scale = np.maximum(np.abs(got), np.abs(expected))
    counted = scale > 1e-12
    return np.sqrt(np.mean(((got - expected)[counted] / scale[counted]) ** 2))


def check_diagnostics(folder, reference):
    for name, relative, absolute in [
        ("constraint", 1e-6, 1e-12),
        ("psi4", 0, 1e-10),
        ("ADMQs", 0, 1e-7),
    ]:
        got, expected = table(folder, name), table(reference, name)
        rows = min(len(got), len(expected))
        np.testing.assert_allclose(got[:rows], expected[:rows], relative, absolute, err_msg=name)


@needs_vectors
@pytest.mark.parametrize("name", ["reduced", "full"])
def test_a_preset_is_the_case_of_the_reference(name):
    expected = json.loads((FOLDER / "bbh" / name / "params.json").read_text())
    assert tomllib.loads(bbh("init", name).out) == expected


@needs_vectors
@pytest.mark.parametrize("steps", [5, pytest.param(16, marks=long)])
def test_the_reduced_case(tmp_path, steps):
    reference = FOLDER / "bbh" / "reduced"
    bbh("run", "reduced", "-o", tmp_path, "--end-time", steps, "--checkpoint-every", 0)
    assert len(table(tmp_path, "BH")) == steps
    assert rms(table(tmp_path, "BH"), table(reference, "BH")) < 1e-6
    check_diagnostics(tmp_path, reference)


@needs_vectors
@long
def test_the_full_case_through_the_merger(tmp_path):
    reference = FOLDER / "bbh" / "full"
    bbh("run", "full", "-o", tmp_path, "--end-time", 100, "--checkpoint-every", 0, timeout=None)
    orbit, golden = table(tmp_path, "BH"), table(reference, "BH")
    assert orbit[:, 0].tolist() == golden[:, 0].tolist()
    assert rms(orbit[:63], golden) <= 1e-6
    assert rms(orbit, golden) <= 1e-3
    assert np.abs(table(tmp_path, "constraint")[::9, 1:5]).max() <= 2
    check_diagnostics(tmp_path, reference)


@long
def test_qc0_rings_down_at_the_frequency_of_its_final_hole(tmp_path):
    bbh("run", "qc0", "-o", tmp_path, "--checkpoint-every", 0, timeout=None)
    for sphere in json.loads(bbh("strain", tmp_path, "--json").out)["spheres"]:
        assert sphere["ringdown"]["mass_times_frequency"] == pytest.approx(0.55, rel=0.05)
