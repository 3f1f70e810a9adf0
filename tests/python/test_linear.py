"""The binding of the linear layer. The C++ tests cover its arithmetic, on modelled levels too."""

import numpy as np
import pytest

from tilewright import _core

# Codes 0 to 7. Inputs 0 and 7 are in group 1, which has the scale 2 and the zero 3.
ARRAYS = {
    "matrix": np.array([[0x76543210]], np.int32),
    "scales": np.array([[0.5, 2]], np.float16),
    "zeros": np.array([[1, 3]], np.int8),
    "groups": np.array([1, 0, 0, 0, 0, 0, 0, 1]),
    "bias": np.array([10], np.float32),
}


@pytest.mark.parametrize("precision", range(3))
def test_every_array_reaches_the_layer(precision):
    layer = _core.Linear(ARRAYS, {"inputs": 8, "group_size": 4, "precision": precision})
    y = np.zeros((8, 2), np.float32)
    layer.forward(np.eye(8, 9, dtype=np.float32)[:, :8], y[:, :1], 0)
    np.testing.assert_allclose(y[:, 0], [4, 10, 10.5, 11, 11.5, 12, 12.5, 18], rtol=1e-6)
    assert not y[:, 1].any()


@pytest.mark.parametrize(("x", "y", "name"), [((2, 7), (2, 1), "x"), ((2, 8), (1, 1), "y")])
def test_wrong_shapes_are_refused(x, y, name):
    layer = _core.Linear(ARRAYS, {"inputs": 8, "group_size": 4})
    with pytest.raises(ValueError, match=f"Linear: {name} must have shape"):
        layer.forward(np.zeros(x, np.float32), np.zeros(y, np.float32), 0)
