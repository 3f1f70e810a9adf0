import numpy as np

from support.bbh_runs import bbh, table, write_case

# Two steps, on two levels. The patch around both holes is cut between the ranks.
TINY = {
    "levels": 2,
    "first_moving_level": 1,
    "last_level_without_subcycling": 0,
    "half_width": 16,
    "moving_cells": 8,
    "courant": 0.25,
    "radii": [8],
    "end_time": 1,
}


def test_two_ranks_on_gpus_write_the_cpus_rows_and_a_checkpoint_for_it(gpus, tmp_path):
    case = write_case(tmp_path / "tiny.toml", **TINY)
    cpu, gpu = tmp_path / "cpu", tmp_path / "gpu"
    bbh("run", case, "-o", cpu, "--end-time", 1.5)
    bbh("run", case, "-o", gpu, "--end-time", 0.5)
    assert "a GPU for each" in bbh("run", case, "-o", gpu, "--resume", "--device=cuda", ranks=2).out
    bbh("run", case, "-o", gpu, "--resume", "--end-time", 1.5)
    for name in ("BH", "psi4", "ADMQs", "constraint"):
        np.testing.assert_allclose(table(gpu, name), table(cpu, name), 2e-7, 1e-10, err_msg=name)


def test_a_gpu_beyond_the_last_is_refused_before_any_work(gpus, tmp_path):
    result = bbh("run", "reduced", "-o", tmp_path / "run", "--device", "CUDA:99", status=2)
    assert "the GPUs here number" in result.err
    assert not (tmp_path / "run").exists()
