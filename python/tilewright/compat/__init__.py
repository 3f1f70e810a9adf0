"""Other libraries' functions, under their own names and signatures, on Tilewright's kernels."""

from tilewright.compat import fbgemm, fla, flashinfer, hpc101, meta, vllm

__all__ = ["fbgemm", "fla", "flashinfer", "hpc101", "meta", "vllm"]
