"""The matrix core's whole-matrix product. It is private: the layers and the benchmarks use it."""

from typing import Any

from tilewright import _core
from tilewright._arrays import Front, empty


def new_product(a: Any, b: Any, transpose_a: bool, transpose_b: bool) -> Any:
    return empty(a, (a.shape[-1 if transpose_a else 0], b.shape[0 if transpose_b else -1]))


def matmul(
    a: Any, b: Any, transpose_a: bool = False, transpose_b: bool = False, *, out: Any = None
) -> Any:
    c = new_product(a, b, transpose_a, transpose_b) if out is None else out
    options = {"transpose_a": transpose_a, "transpose_b": transpose_b}
    Front("gemm").call(_core.gemm, {"a": a, "b": b, "c": c}, options)
    return c
