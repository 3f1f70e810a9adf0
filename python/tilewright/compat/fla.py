"""The gated delta rule of flash-linear-attention (`fla.ops.gated_delta_rule`), forward only.

Both functions choose between the chunked form and the recurrence by each sequence's length. Other
keywords, such as those that tune GPU kernels, are ignored, unless they would change the result.
"""

from typing import Any

from tilewright._arrays import Array, ArrayT, Indices
from tilewright.compat._states import k_first, new_v_first
from tilewright.gdn import gated_delta_rule

__all__ = ["chunk_gated_delta_rule", "fused_recurrent_gated_delta_rule"]

_UNSUPPORTED = ("gk", "gv", "head_first", "cp_context")


def chunk_gated_delta_rule(
    q: ArrayT,
    k: ArrayT,
    v: ArrayT,
    g: "Array | None",
    beta: "Array | None",
    scale: float | None = None,
    initial_state: "ArrayT | None" = None,
    output_final_state: bool = False,
    use_qk_l2norm_in_kernel: bool = False,
    *,
    cu_seqlens: "Indices | None" = None,
    state_v_first: bool = False,
    use_beta_sigmoid_in_kernel: bool = False,
    allow_neg_eigval: bool = False,
    use_gate_in_kernel: bool = False,
    A_log: "Array | None" = None,
    dt_bias: "Array | None" = None,
    **kwargs: Any,
) -> "tuple[ArrayT, ArrayT | None]":
    """(o, final state or None). With `state_v_first`, states are [n, Hv, dv, dk]."""
    for name in _UNSUPPORTED:
        if kwargs.get(name) is not None and kwargs[name] is not False:
            raise ValueError(f"gated_delta_rule: {name} is not supported")
    if use_gate_in_kernel and A_log is None:
        raise ValueError("gated_delta_rule: use_gate_in_kernel needs A_log, got None")
    v_first = None
    if state_v_first or kwargs.get("transpose_state_layout"):  # its older name
        v_first = new_v_first(q, v, cu_seqlens)
        initial_state = k_first("initial_state", initial_state, q)
    o, state = gated_delta_rule(
        q,
        k,
        v,
        g,
        beta,
        scale=scale,
        initial_state=initial_state,
        cu_seqlens=cu_seqlens,
        use_qk_l2norm_in_kernel=use_qk_l2norm_in_kernel,
        A_log=A_log if use_gate_in_kernel else None,
        dt_bias=dt_bias if use_gate_in_kernel else None,
        use_beta_sigmoid_in_kernel=use_beta_sigmoid_in_kernel,
        allow_neg_eigval=allow_neg_eigval,
        out=(None, k_first("final_state", v_first, q)),
    )
    if not output_final_state:
        return o, None
    return o, state if v_first is None else v_first


def fused_recurrent_gated_delta_rule(
    q: ArrayT,
    k: ArrayT,
    v: ArrayT,
    g: "Array | None" = None,
    gk: None = None,
    gv: None = None,
    beta: "Array | None" = None,
    scale: float | None = None,
    initial_state: "ArrayT | None" = None,
    output_final_state: bool = False,
    use_qk_l2norm_in_kernel: bool = False,
    **kwargs: Any,
) -> "tuple[ArrayT, ArrayT | None]":
    """As `chunk_gated_delta_rule`. Without them, g is 0 and beta 1. gk and gv are refused."""
    options = (scale, initial_state, output_final_state, use_qk_l2norm_in_kernel)
    return chunk_gated_delta_rule(q, k, v, g, beta, *options, gk=gk, gv=gv, **kwargs)
