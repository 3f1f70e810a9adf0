"""Cases for the black-hole program, and the tables that it writes."""

import json

import numpy as np

from support.mpi import launch

TABLES = ("bssn_BH.dat", "bssn_psi4.dat", "bssn_ADMQs.dat", "bssn_constraint.dat")

# A step takes a tenth of a second. Within four steps the finest boxes move, and the levels have
# one patch, two that overlap, and two that are apart.
SMALL = {
    "target_masses": [0.6, 0.4],
    "separation": 3.5,
    "P1": [-0.3, -0.01, 0],
    "P2": [0.3, 0.01, 0],
    "S1": [0, 0, 0.1],
    "S2": [0, 0, -0.03],
    "spectral_grid": [12, 12, 6],
    "levels": 5,
    "first_moving_level": 3,
    "last_level_without_subcycling": 1,
    "half_width": 32,
    "static_cells": 16,
    "moving_cells": 10,
    "courant": 0.5,
    "dissipation": 0.15,
    "eta": 2,
    "chi_floor": 1e-5,
    "radii": [20, 16],
    "sphere_N": 4,
    "l_max": 3,
    "end_time": 4,
}


def write_case(path, base=SMALL, **changes):
    """A key that is changed to None is left out."""
    keys = {key: value for key, value in (base | changes).items() if value is not None}
    path.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items()))
    return path


def bbh(*args, status=0, **options):
    result = launch("bbh", *args, **options)
    assert result.status == status, result.out + result.err
    return result


def table(folder, name):
    return np.loadtxt(folder / f"bssn_{name}.dat", ndmin=2)


def texts(folder):
    return {name: (folder / name).read_text() for name in TABLES}
