"""The C++ operator as flat lists of arrays and options, the same for NumPy and for torch."""

from collections.abc import Mapping, Sequence
from typing import Any

from tilewright import _core
from tilewright._arrays import Front, empty

FRONT = Front("hstu_attention", has_cuda_kernels=True)

REQUIRED = ("q", "k", "v", "seq_offsets")
OPERANDS = ("q", "k", "v", "rab", "ts_w", "pos_w", "kv_cache")
ARRAYS = (
    *REQUIRED,
    *("rab", "timestamps", "ts_w", "pos_w", "attn_scale"),
    *("num_targets", "num_contexts", "func", "seq_offsets_q", "seqused_q", "seqused_k"),
    *("kv_cache", "page_offsets", "page_ids", "last_page_lens"),
    # An array, so that a compiled graph can draw it anew on each call. The host reads it, so it
    # stays on the CPU.
    "dropout_seed",
)
GRADIENTS = {"q": "dq", "k": "dk", "v": "dv", "rab": "drab", "ts_w": "d_ts_w", "pos_w": "d_pos_w"}

# With their types as torch's schemas spell them.
OPTIONS = {
    "max_seq_len": "SymInt",
    "alpha": "float",
    "causal": "bool",
    "max_attn_len": "SymInt",
    "contextual_seq_len": "SymInt",
    "min_full_attn_seq_len": "SymInt",
    "window_size": "int[]?",
    "target_group_size": "SymInt",
    "scaling_seqlen": "SymInt?",
    "max_seqlen_q": "SymInt?",
    "dropout_p": "float",
    "scheduler": "int",
    "interleave": "bool",
    "swizzle": "bool",
    "reuse_operands": "bool",
}


def new_output(arrays: Mapping[str, Any]) -> Any:
    # Slices, so that arrays of the wrong rank reach the C++ checks.
    return empty(arrays["q"], (*arrays["q"].shape[:-1], *arrays["v"].shape[-1:]))


def new_gradients(arrays: Mapping[str, Any], wanted: Sequence[bool]) -> list[Any]:
    """In the order of GRADIENTS. dq, dk and dv are always made."""
    return [
        empty(arrays[name], arrays[name].shape) if want or name in REQUIRED else None
        for name, want in zip(GRADIENTS, wanted, strict=True)
    ]


def forward(arrays: Mapping[str, Any], options: Mapping[str, Any]) -> Any:
    out = new_output(arrays)
    _call(_core.hstu_forward, {**arrays, "out": out}, options)
    return out


def backward(
    dout: Any, arrays: Mapping[str, Any], options: Mapping[str, Any], wanted: Sequence[bool]
) -> list[Any]:
    gradients = new_gradients(arrays, wanted)
    outputs = dict(zip(GRADIENTS.values(), gradients, strict=True))
    _call(_core.hstu_backward, {**arrays, "dout": dout, **outputs}, options)
    return gradients


def _call(kernel: Any, arrays: dict[str, Any], options: Mapping[str, Any]) -> None:
    seed = arrays.pop("dropout_seed")
    FRONT.call(
        kernel, arrays, {**options, "dropout_seed": 0 if seed is None else int(seed) % 2**64}
    )
