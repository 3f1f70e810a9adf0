"""The gated delta rule."""

from tilewright import _core
from tilewright._arrays import Array, ArrayT, Front, Indices, empty, empty_like
from tilewright.gdn.operator import Operator, Values, count_sequences


def _complete(inputs: Values, outputs: Values) -> Values:
    q, _, v, *_, cu_seqlens, _, initial_state = inputs
    o, state, last_states = outputs
    if state is None and initial_state is not None:
        state = empty_like(initial_state)
    elif state is None:
        shape = (count_sequences(q, cu_seqlens), *v.shape[2:3], *q.shape[3:4], *v.shape[3:4])
        state = empty(q, shape, "float32")
    return empty_like(v) if o is None else o, state, last_states


FRONT = Front("gated_delta_rule", has_cuda_kernels=True)
RULE = Operator(
    FRONT,
    _core.gated_delta_rule,
    required=("q", "k", "v"),
    optional=("g", "beta", "A_log", "dt_bias", "cu_seqlens", "state_indices", "initial_state"),
    outputs=("o", "final_state", "last_states"),
    options=("scale", "l2norm", "beta_sigmoid", "allow_neg_eigval"),
    complete=_complete,
)


def gated_delta_rule(
    q: ArrayT,
    k: ArrayT,
    v: ArrayT,
    g: "Array | None",
    beta: "Array | None",
    *,
    scale: float | None = None,
    initial_state: "ArrayT | None" = None,
    cu_seqlens: "Indices | None" = None,
    use_qk_l2norm_in_kernel: bool = False,
    state_indices: "Indices | None" = None,
    inplace: bool = False,
    last_states: "ArrayT | None" = None,
    A_log: "Array | None" = None,
    dt_bias: "Array | None" = None,
    use_beta_sigmoid_in_kernel: bool = False,
    allow_neg_eigval: bool = False,
    out: "tuple[ArrayT | None, ArrayT | None]" = (None, None),
) -> tuple[ArrayT, ArrayT]:
    """Gated DeltaNet's linear attention, for prefill and decode. Returns (o, final state).

    Each sequence and value head has a float32 state S [dk, dv], and for each token in order:

        S = exp(g) S;   S += k^T beta (v - k S);   o = scale q S

    Arrays may have any strides, and none is copied. There is no backward pass.

    Args:
        q: [B, T, Hq, dk], float32, bfloat16 or float16.
        k: like q.
        v: [B, T, Hv, dv], of q's type, and so is o. Head h uses q and k's head h // (Hv // Hq).
        g: [B, T, Hv], the log of the decay; -inf wipes the state. None means 0.
        beta: [B, T, Hv], the strength of the write. None means 1.
        scale: dk ** -0.5 by default.
        initial_state: [n, Hv, dk, dv], float32. None means 0.
        cu_seqlens: [n + 1] offsets that cut the T tokens into n sequences, with B = 1.
        use_qk_l2norm_in_kernel: each row u of q and k stands for u / sqrt(u . u + 1e-6).
        state_indices: [n] different rows of initial_state, which is then a pool of any size. They
            are updated in place, and the pool is returned.
        inplace: update initial_state in place and return it, also without state_indices.
        last_states: [n, K, Hv, dk, dv], float32, to be filled with the state after each of the
            last K tokens, the oldest first. Entries from before the start get the initial state.
        A_log: [Hv]. With it, g stands for -exp(A_log) softplus(g + dt_bias).
        dt_bias: [Hv].
        use_beta_sigmoid_in_kernel: beta stands for sigmoid(beta),
        allow_neg_eigval: or with this too, for twice that.
        out: arrays to write o and the final state to. Either may be None.
    """
    inputs = q, k, v, g, beta, A_log, dt_bias, cu_seqlens, state_indices, initial_state
    options = (
        None if scale is None else FRONT.real("scale", scale),
        FRONT.flag("use_qk_l2norm_in_kernel", use_qk_l2norm_in_kernel),
        FRONT.flag("use_beta_sigmoid_in_kernel", use_beta_sigmoid_in_kernel),
        FRONT.flag("allow_neg_eigval", allow_neg_eigval),
    )
    if not (isinstance(out, (tuple, list)) and len(out) == 2):
        raise TypeError(f"{FRONT.op}: out must be a pair, got {type(out).__name__}")
    results: tuple[ArrayT, ArrayT] = RULE(inputs, (*out, last_states), options, inplace)
    return results
