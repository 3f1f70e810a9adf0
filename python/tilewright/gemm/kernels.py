"""The C++ operator, the same for NumPy and for torch."""

from typing import Any, NamedTuple, TypeAlias

from tilewright import _core
from tilewright._arrays import Front, empty, mark_written

FRONT = Front("emulated_gemm", has_cuda_kernels=True)

Info: TypeAlias = tuple[int, int, int, float]
"""terms, products, fp64_entries and error_bound."""


class Options(NamedTuple):
    scheme: int
    terms: int | None
    prune: bool
    alpha: float
    beta: float
    info: bool


def new_product(a: Any, b: Any) -> Any:
    """Operands of a wrong rank get some array too: C++ says what is wrong with them."""
    return empty(a, (*a.shape[:1], *b.shape[1:2]), "float64")


def multiply(a: Any, b: Any, out: Any, options: Options) -> tuple[Any, Info]:
    """Allocates the product unless `out` is given."""
    for name, array in (("a", a), ("b", b), ("out", out)):
        if array is not None and str(array.dtype).removeprefix("torch.") != "float64":
            raise TypeError(f"emulated_gemm: {name} must be float64, got {array.dtype}")
    arrays = {"a": a, "b": b, "out": new_product(a, b) if out is None else out}
    info = FRONT.call(_core.emulated_gemm, arrays, options._asdict(), any_strides=True)
    if out is not None:
        mark_written((out,))
    return arrays["out"], info
