"""One figure of a black-hole run: its orbits, its constraints and its waveform."""

import tomllib
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from tilewright._files import replacing

Table = NDArray[np.float64]

# After the time come the real and imaginary parts of (2,-2), (2,-1), ...
_MODE_22 = 9


def _read(path: Path, columns: int, rows_per_time: int = 1) -> Table:
    """[time, row, column]. A run that is still going may have begun a line or a time."""
    lines = path.read_text().split("\n")[:-1]
    lines = [line for line in lines if line.partition("#")[0].strip()]
    lines = lines[: len(lines) // rows_per_time * rows_per_time]
    if not lines:
        raise ValueError(f"{path} has no rows yet")
    try:
        table = np.loadtxt(lines, usecols=range(columns), ndmin=2)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return table.reshape(-1, rows_per_time, columns)


def _grid(path: Path) -> tuple[int, list[float]]:
    """The number of levels, and the radii in the order of the rows."""
    try:
        case = {
            key.lower(): value for key, value in tomllib.loads(path.read_text("utf-8-sig")).items()
        }
        return int(case["levels"]), sorted(np.ravel(case["radii"]).tolist(), reverse=True)
    except (tomllib.TOMLDecodeError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is not the case of a run: {error}") from None


def _orbits(axes: Axes, trajectory: Table) -> None:
    for hole in (1, 2):
        x, y = trajectory[:, 0, 3 * hole - 2], trajectory[:, 0, 3 * hole - 1]
        axes.plot(x, y, marker="o", markevery=[-1], label=f"hole {hole}")
    axes.set(title="Orbits", xlabel="x", ylabel="y")
    axes.set_aspect("equal", adjustable="datalim")


def _constraints(axes: Axes, norms: Table) -> None:
    for level in range(norms.shape[1]):
        axes.semilogy(norms[:, level, 0], norms[:, level, 1], label=f"level {level}")
    axes.set(title="Hamiltonian constraint", xlabel="t", ylabel="norm of H")


def _waveform(axes: Axes, modes: Table, radii: list[float], symbol: str) -> None:
    for sphere, radius in enumerate(radii):
        t, real, imaginary = modes[:, sphere, [0, _MODE_22, _MODE_22 + 1]].T
        (line,) = axes.plot(t - radius, real, label=f"r = {radius:g}")
        axes.plot(t - radius, np.hypot(real, imaginary), ":", color=line.get_color())
    axes.set(title=f"The (2,2) mode of {symbol}: real part and amplitude", xlabel="t - r")


def draw(folder: Path, path: Path) -> None:
    """The strain is drawn too, if `tilewright bbh strain` has made it."""
    levels, radii = _grid(folder / "case.toml")
    waves = {r"$r\,\Psi_4$": folder / "bssn_psi4.dat"}
    if (folder / "bssn_strain.dat").exists():
        waves[r"$r\,h$"] = folder / "bssn_strain.dat"
    figure = Figure(figsize=(11, 4.5 + 2.5 * len(waves)), layout="constrained")
    cells = figure.add_gridspec(1 + len(waves), 2, height_ratios=[1.8] + [1] * len(waves))
    _orbits(figure.add_subplot(cells[0, 0]), _read(folder / "bssn_BH.dat", 7))
    _constraints(figure.add_subplot(cells[0, 1]), _read(folder / "bssn_constraint.dat", 8, levels))
    for row, (symbol, table) in enumerate(waves.items(), start=1):
        modes = _read(table, _MODE_22 + 2, len(radii))
        _waveform(figure.add_subplot(cells[row, :]), modes, radii, symbol)
    for axes in figure.axes:
        axes.legend(fontsize="small", ncols=2)
    with replacing(path) as temporary:
        figure.savefig(temporary)
