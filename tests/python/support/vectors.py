"""Expected results made by the peers' own code, and the measure that they are compared by.

The files are not part of the repository. They are looked for in the folder that
`TILEWRIGHT_VECTORS` names, or else in `shared/vectors` beside the checkout.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file

_CHECKOUT = Path(__file__).resolve().parents[3]
FOLDER = Path(os.environ.get("TILEWRIGHT_VECTORS") or _CHECKOUT.parent / "shared" / "vectors")


@dataclass(frozen=True)
class Case:
    """One file: `params` is its metadata, and `load()` gives its inputs and expected results."""

    path: Path
    params: dict

    def load(self):
        return load_file(self.path)


def cases(family, *ops):
    """pytest parameters for the files of `family` whose op is among `ops`, or one that skips.

    No `ops` means all of its files.
    """
    found = []
    for path in sorted((FOLDER / family).glob("*.safetensors")):
        with safe_open(path, "np") as file:
            params = json.loads(file.metadata()["params"])
        if not ops or params["op"] in ops:
            found.append(pytest.param(Case(path, params), id=path.stem))
    reason = f"no {' or '.join(ops) or family} vectors in {FOLDER / family}; set TILEWRIGHT_VECTORS"
    return found or [pytest.param(None, id="absent", marks=pytest.mark.skip(reason=reason))]


def relative_error(got, expected):
    """max|got - expected| / max|expected|, for NumPy arrays or torch tensors of one shape.

    Results scale with 1/N, so an absolute tolerance would pass zeros. A NaN gives infinity, and so
    does any difference from an expected tensor of zeros.
    """
    got, expected = _float64(got), _float64(expected)
    assert got.shape == expected.shape, f"shape {got.shape}, expected {expected.shape}"
    difference = np.abs(got - expected).max(initial=0.0)
    scale = np.abs(expected).max(initial=0.0)
    if difference == 0:
        return 0.0
    return float(difference / scale) if scale > 0 and np.isfinite(difference) else np.inf


def _float64(values):
    if hasattr(values, "detach"):
        return values.detach().double().numpy()
    return np.asarray(values).astype(np.float64)
