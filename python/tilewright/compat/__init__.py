"""Other libraries' functions, under their own names and signatures, on Tilewright's kernels."""

from tilewright.compat import fbgemm, flashinfer, hpc101, meta, vllm

__all__ = ["fbgemm", "flashinfer", "hpc101", "meta", "vllm"]
