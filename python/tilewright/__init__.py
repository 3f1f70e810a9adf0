"""Fused, tiled kernels for NumPy arrays and torch tensors."""

from importlib import import_module
from importlib.metadata import version
from types import ModuleType

from tilewright import _programs as _programs  # before _core, which loads OpenMP
from tilewright.gdn import causal_conv1d, gated_delta_rule
from tilewright.gemm import EmulatedGemmInfo, emulated_gemm
from tilewright.hstu import (
    HSTUGradients,
    HSTUTuning,
    PagedCache,
    TimeBias,
    hstu_attention,
    hstu_attention_backward,
)
from tilewright.llm import LLM
from tilewright.moe import MoE, quantize_int8
from tilewright.norm import add_rmsnorm, rmsnorm
from tilewright.patch import patch, unpatch
from tilewright.sampled_softmax import sampled_softmax_loss, sampled_softmax_loss_backward

__version__ = version("tilewright")
__all__ = [
    "LLM",
    "EmulatedGemmInfo",
    "HSTUGradients",
    "HSTUTuning",
    "MoE",
    "PagedCache",
    "TimeBias",
    "add_rmsnorm",
    "causal_conv1d",
    "emulated_gemm",
    "gated_delta_rule",
    "hstu_attention",
    "hstu_attention_backward",
    "patch",
    "quantize_int8",
    "rmsnorm",
    "sampled_softmax_loss",
    "sampled_softmax_loss_backward",
    "unpatch",
]


def __getattr__(name: str) -> ModuleType:
    """`tw.nn` and `tw.compat` load on first use, so that `import tilewright` needs no torch."""
    if name in ("nn", "compat"):
        return import_module(f"tilewright.{name}")
    raise AttributeError(f"module 'tilewright' has no attribute {name!r}")
