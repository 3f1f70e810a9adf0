"""A caller of release 0.1's emulated FP64 product. It is never edited."""

import numpy as np

import tilewright as tw


def test_the_emulated_product():
    a, b = np.array([[1.0, 2.0], [3.0, 4.0]]), np.array([[0.5], [-0.25]])
    c, info = tw.emulated_gemm(a, b, return_info=True)
    assert c.tolist() == [[0], [0.5]]
    assert isinstance(info, tw.EmulatedGemmInfo)
    assert (info.scheme, info.products, info.fp64_entries) == ("crt", info.terms, 0)
    assert info.error_bound < 1e-15

    tw.emulated_gemm(a.T, b, scheme="slices", terms=2, alpha=4.0, beta=2.0, out=c)
    assert c.tolist() == [[-1], [1]]
    c = tw.emulated_gemm(a, b, scheme="classic", terms=4, prune=True)
    assert np.allclose(c, [[0], [0.5]], atol=1e-7)
