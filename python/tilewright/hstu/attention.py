"""The public functions: they check Python types and flatten the arguments for the kernels."""

import inspect
import secrets
import sys
from collections.abc import Mapping
from typing import Any, cast

from tilewright._arrays import Array, ArrayT, Indices, is_torch
from tilewright.hstu import kernels
from tilewright.hstu.arguments import SCHEDULERS, HSTUGradients, HSTUTuning, PagedCache, TimeBias
from tilewright.hstu.kernels import FRONT


def hstu_attention(
    q: ArrayT,
    k: ArrayT,
    v: ArrayT,
    seq_offsets: Indices,
    *,
    max_seq_len: int,
    alpha: float = 1.0,
    causal: bool = True,
    num_targets: "Indices | None" = None,
    attn_scale: "Array | float | None" = None,
    max_attn_len: int = 0,
    contextual_seq_len: int = 0,
    min_full_attn_seq_len: int = 0,
    rab: ArrayT | None = None,
    time_bias: TimeBias | None = None,
    scheduler: str = "dynamic",
    scaling_seqlen: int | None = None,
    window_size: tuple[int, int] | None = None,
    num_contexts: "Indices | None" = None,
    target_group_size: int = 1,
    func: "Array | None" = None,
    seq_offsets_q: "Indices | None" = None,
    max_seqlen_q: int | None = None,
    seqused_q: "Indices | None" = None,
    seqused_k: "Indices | None" = None,
    paged_cache: PagedCache | None = None,
    dropout_p: float = 0.0,
    dropout_seed: int | None = None,
    tuning: HSTUTuning | None = None,
) -> ArrayT:
    """HSTU attention over a jagged batch: out_i = s sum_j m_ij SiLU(alpha (q_i . k_j + R_ij)) v_j.

    Takes NumPy arrays or torch tensors of float32, bfloat16 or float16 and returns the same kind,
    as [Tq, H, V]. With torch, it has a backward and works under `torch.compile`. docs/hstu.md
    gives each mask's exact rule, and the limits on a GPU.

    Args:
        q: [Tq, H, D]. Tq is T unless `seq_offsets_q` is given.
        k: [T, H, D].
        v: [T, H, V].
        seq_offsets: [B + 1]; sequence b has rows seq_offsets[b] to seq_offsets[b + 1].
        max_seq_len: N, at least the longest length. s is 1 / N by default.
        alpha: multiplies the scores, bias included.
        causal: whether a query sees only what came before it.
        num_targets: [B]; that many last tokens are candidates, which do not see each other.
        attn_scale: a scalar or [Tq] that replaces s. It gets no gradient.
        max_attn_len: how many earlier tokens a query sees; 0 for all.
        contextual_seq_len: how many first tokens are context, and see the whole history.
        min_full_attn_seq_len: how many last history rows, besides the targets, have no window.
        rab: a dense bias R, [B, H or 1, N, N].
        time_bias: the bucketed bias R, computed inside the kernel.
        scheduler: "per_head", "even_split", "round_robin" or "dynamic". It changes only speed.
        scaling_seqlen: makes s 1 / scaling_seqlen, so that no score depends on the batch.
        window_size: FBGEMM's (left, right), negative for unbounded. It replaces `causal`.
        num_contexts: [B]; FBGEMM's context lengths.
        target_group_size: targets are causal within groups of this size.
        func: [1, F, at least Tq]; a query sees only keys in [0, f0), [f1, f2), [f3, f4), ...
        seq_offsets_q: [B + 1]; the queries are then each sequence's last positions.
        max_seqlen_q: if given, a sequence with more queries is an error.
        seqused_q: [B]; query rows in use. The others get 0.
        seqused_k: [B]; key rows in use.
        paged_cache: where the histories are. k and v are then laid out like q. Forward only.
        dropout_p: the chance that an attention weight is dropped.
        dropout_seed: fixes the dropped entries. With torch, the default comes from its generator.
        tuning: switches for experiments.
    """
    arrays, options = _flatten(locals())
    if is_torch(q):
        from tilewright._torch.hstu import attention

        return cast(ArrayT, attention(arrays, options))
    if dropout_seed is None and options["dropout_p"] > 0:
        arrays["dropout_seed"] = secrets.randbits(63)
    return cast(ArrayT, kernels.forward(arrays, options))


def hstu_attention_backward(dout: Array, /, *args: Any, **kwargs: Any) -> HSTUGradients:
    """The gradients of sum(dout * hstu_attention(*args, **kwargs)), for use without autograd."""
    call = inspect.signature(hstu_attention).bind(*args, **kwargs)
    call.apply_defaults()
    arrays, options = _flatten(call.arguments)
    if arrays["dropout_seed"] is None and options["dropout_p"] > 0:
        raise ValueError("hstu_attention: dropout_seed must be the forward pass's, got None")
    dout = FRONT.operand("dout", dout, arrays["q"])
    wanted = [arrays[name] is not None for name in kernels.GRADIENTS]
    return HSTUGradients(*kernels.backward(dout, arrays, options, wanted))


def _flatten(given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments under the names of kernels.ARRAYS and kernels.OPTIONS."""
    flat = {
        **given,
        **_fields("time_bias", given["time_bias"], TimeBias),
        **_fields("paged_cache", given["paged_cache"], PagedCache),
        **HSTUTuning()._asdict(),
        **_fields("tuning", given["tuning"], HSTUTuning),
    }
    if flat["dropout_seed"] is not None:
        flat["dropout_seed"] = FRONT.integer("dropout_seed", flat["dropout_seed"])
    flat["scheduler"] = FRONT.choice("scheduler", flat["scheduler"], SCHEDULERS)

    arrays = dict.fromkeys(kernels.ARRAYS)
    for name in kernels.ARRAYS:
        if name in kernels.REQUIRED or flat.get(name) is not None:
            arrays[name] = _array(name, flat[name], flat["q"])
    options = {name: _option(name, kind, flat[name]) for name, kind in kernels.OPTIONS.items()}
    return arrays, options


def _fields(name: str, value: Any, kind: Any) -> dict[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, kind) or any(field is None for field in value):
        raise TypeError(
            f"hstu_attention: {name} must be a {kind.__name__} with "
            f"{', '.join(kind._fields)}, got a {type(value).__name__} without them"
        )
    return dict(zip(kind._fields, value, strict=True))


def _array(name: str, value: Any, q: Any) -> Any:
    if name in kernels.OPERANDS:
        return FRONT.operand(name, value, q)
    if name == "dropout_seed" and is_torch(q):
        return sys.modules["torch"].as_tensor(value, device="cpu")
    return FRONT.scales(name, value, q) if name == "attn_scale" else FRONT.small(name, value, q)


def _option(name: str, kind: str, value: Any) -> Any:
    if value is None and kind.endswith("?"):
        return None
    if kind == "float":
        return FRONT.real(name, value)
    if kind == "bool":
        return FRONT.flag(name, value)
    if kind != "int[]?":
        return FRONT.integer(name, value)
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise TypeError(f"hstu_attention: {name} must be a pair of integers, got {value!r}")
    return [FRONT.integer(name, side) for side in value]
