"""Other libraries' functions, under their own names and signatures, on Tilewright's kernels."""

from tilewright.compat import fbgemm, meta

__all__ = ["fbgemm", "meta"]
