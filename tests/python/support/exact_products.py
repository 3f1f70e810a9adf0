"""Matrix products in exact integer arithmetic, and operands that are hard to multiply."""

from fractions import Fraction
from math import sqrt

import numpy as np
from hypothesis import strategies as st

UNIT = 2.0**-53
_SHIFT = 1074  # every double is a multiple of 2^-1074
_LARGEST = int(np.finfo(np.float64).max) << 2 * _SHIFT


def guarantee(k):
    """Automatic precision's error, as a fraction of |a| @ |b|."""
    return (sqrt(k) + 2) * UNIT


def _integers(x):
    return np.frompyfunc(lambda value: int(Fraction(value) * 2**_SHIFT), 1, 1)(x)


def assert_within(c, a, b, bound):
    """Each entry is within bound (|a| @ |b|) + 2^-1074 of a @ b, or overflows where that may."""
    a, b = _integers(a), _integers(b)
    exact, allowed = a @ b, (abs(a) @ abs(b)) * Fraction(bound) + 2**_SHIFT
    assert c.shape == exact.shape
    for index, value in np.ndenumerate(c):
        if np.isinf(value):
            assert int(np.sign(value)) * exact[index] + allowed[index] >= _LARGEST, index
        else:
            error = abs(Fraction(value) * 4**_SHIFT - exact[index])
            assert error <= allowed[index], (index, value)


@st.composite
def operands(draw):
    """Exponents vary by matrix, by line, by entry, and along k in opposite directions."""
    m, n, k = draw(st.integers(1, 5)), draw(st.integers(1, 5)), draw(st.integers(1, 70))
    random = np.random.default_rng(draw(st.integers(0, 2**32)))

    def spread(shape, *widths):
        width = draw(st.sampled_from(widths))
        return random.integers(-width, width + 1, shape)

    def lines(count, inner):
        values = random.uniform(draw(st.sampled_from((-1, 0))), 1, (count, k))
        bits = draw(st.sampled_from((60, 60, 24, 3)))
        values = np.rint(values * 2.0**bits) / 2.0**bits
        values *= random.random((count, k)) >= draw(st.sampled_from((0, 0, 0.3, 0.9)))
        exponents = draw(st.sampled_from((0, 0, -1050, -530, 510, 1000))) + inner
        exponents = exponents + spread((count, 1), 0, 40, 1000) + spread((count, k), 0, 4, 30, 600)
        return np.ldexp(values, np.minimum(exponents, 1023))

    inner = spread(k, 0, 0, 8, 32, 400)
    return lines(m, inner), lines(n, -inner).T
