import numpy as np
import pytest

from tilewright._matmul import matmul


@pytest.mark.parametrize("transpose_a", [False, True])
@pytest.mark.parametrize("transpose_b", [False, True])
def test_float64_products_are_summed_in_float64(transpose_a, transpose_b):
    """Sums of 40 products of 20-bit integers are exact in float64, and not in float32."""
    random = np.random.default_rng(0)
    a, b = (random.integers(-(2**20), 2**20, shape) for shape in [(35, 40), (40, 29)])
    left = np.ascontiguousarray(a.T if transpose_a else a, np.float64)
    right = np.ascontiguousarray(b.T if transpose_b else b, np.float64)
    c = matmul(left, right, transpose_a, transpose_b)
    assert c.dtype == np.float64
    np.testing.assert_array_equal(c, a @ b)


def test_factors_share_a_type():
    with pytest.raises(TypeError, match="b must"):
        matmul(np.ones((2, 2)), np.ones((2, 2), np.float32))
