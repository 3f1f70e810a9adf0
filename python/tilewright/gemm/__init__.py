"""FP64 matrix products from exact INT8 products."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, overload

from tilewright._arrays import ArrayT, is_traced
from tilewright.gemm import kernels
from tilewright.gemm.kernels import FRONT

__all__ = ["EmulatedGemmInfo", "emulated_gemm"]

Scheme: TypeAlias = Literal["crt", "slices", "classic"]
_SCHEMES = ("crt", "slices", "classic")


@dataclass(frozen=True)
class EmulatedGemmInfo:
    """What a call chose. The numbers are 0 if there was nothing to multiply."""

    scheme: Scheme
    terms: int
    """Moduli or splits; 0 if every entry went to FP64."""
    products: int
    """INT8 products of the full size."""
    fp64_entries: int
    """Entries computed in FP64: in lines with NaN or infinities, or beyond 24 moduli."""
    error_bound: float
    """Each finite entry of a @ b is within error_bound (|a| @ |b|) + 2^-1074 of the exact one,
    before alpha and beta. It may be infinite where `terms` was given."""


@overload
def emulated_gemm(
    a: ArrayT,
    b: ArrayT,
    *,
    scheme: Scheme = ...,
    terms: int | None = ...,
    prune: bool = ...,
    alpha: float = ...,
    beta: float = ...,
    out: ArrayT | None = ...,
    return_info: Literal[False] = ...,
) -> ArrayT: ...
@overload
def emulated_gemm(
    a: ArrayT,
    b: ArrayT,
    *,
    scheme: Scheme = ...,
    terms: int | None = ...,
    prune: bool = ...,
    alpha: float = ...,
    beta: float = ...,
    out: ArrayT | None = ...,
    return_info: Literal[True],
) -> tuple[ArrayT, EmulatedGemmInfo]: ...
def emulated_gemm(
    a: Any,
    b: Any,
    *,
    scheme: Scheme = "crt",
    terms: int | None = None,
    prune: bool = False,
    alpha: float = 1.0,
    beta: float = 0.0,
    out: Any = None,
    return_info: bool = False,
) -> Any:
    """alpha * a @ b + beta * out, with the same bits on every device and for any thread count.

    By default each entry of a @ b is within (sqrt(k) + 2) 2^-53 (|a| @ |b|) of the exact one. With
    torch, it has a backward: two more products with the same options.

    Args:
        a: [m, k], float64, with any strides.
        b: [k, n], likewise.
        scheme: "crt" makes one INT8 product per modulus. "slices" and "classic" cut the operands
            into digits, with a scale per line or per matrix.
        terms: up to 32 moduli or 16 splits. None chooses enough moduli, and needs "crt".
        prune: for "classic", leaves out the pairs of digits that weigh least.
        alpha: 0 reads neither a nor b.
        beta: 0 does not read `out`. Any other value needs `out`.
        out: [m, n], the array to write to, with no backward. It must not overlap a or b.
        return_info: also return an `EmulatedGemmInfo`. With `terms`, it may cost one more product.
    """
    options = kernels.Options(
        scheme=FRONT.choice("scheme", scheme, _SCHEMES),
        terms=None if terms is None else FRONT.integer("terms", terms),
        prune=FRONT.flag("prune", prune),
        alpha=FRONT.real("alpha", alpha),
        beta=FRONT.real("beta", beta),
        info=FRONT.flag("return_info", return_info),
    )
    FRONT.operand("a", a, a)
    FRONT.operand("b", b, a)
    if out is not None:
        FRONT.target("out", out, a)
    elif options.beta != 0:
        raise ValueError(f"emulated_gemm: beta scales out, so must be 0 without it, got {beta}")

    if is_traced(a, b, out):
        from tilewright._torch.gemm import multiply

        c, info = multiply(a, b, out, options)
    else:
        c, info = kernels.multiply(a, b, out, options)
    return (c, EmulatedGemmInfo(scheme, *info)) if options.info else c
