"""The public layer: it checks Python types, and packs once."""

from typing import Any, cast

from tilewright import _core
from tilewright._arrays import Array, ArrayT, Indices, is_traced
from tilewright.moe.kernels import FRONT, Packed

# In the order of the C++ enums.
_ACTIVATIONS = ("silu", "gelu_tanh")
_SCORINGS = ("softmax", "sigmoid")
_PRECISIONS = ("fp32", "a16", "a8")

_MATRICES = ("w_gate", "w_up", "w_down", "w_router", "sh_gate", "sh_up", "sh_down", "sh_gate_vec")
_ZEROS = ("z_gate", "z_up", "z_down")
_FACTORS = ("bias", "s_gate", "s_up", "s_down", "sh_s_gate", "sh_s_up", "sh_s_down")


class MoE:
    """A mixture-of-experts layer, for inference. docs/moe.md gives its exact arithmetic.

        y = [x] + a FFN_shared(x) + sum over the top_k chosen experts of w_e FFN_e(x)
        FFN(x) = W_down (activation(W_gate x) * W_up x)

    The weights are packed once, into the layer's own memory, so the originals may be freed. They
    are NumPy arrays or torch tensors, and the layer can be called with either. There is no
    backward pass.

    Args:
        w_router: [E, D], float32 or 16-bit. With None, only `experts` can be called.
        w_gate: [E, H, D]. All expert weights share one of int8, bfloat16, float32 and INT4. INT4
            is int32 with a last axis of ceil(in / 8): nibble j of word c is the code of input
            8 c + j, and stands for scale * (code - zero).
        w_up: [E, H, D].
        w_down: [E, D, H].
        top_k: K, the experts chosen for each token.
        activation: "silu" or "gelu_tanh".
        bias: [E], added to the scores for choosing only.
        s_gate: the scales of int8 weights: [E], or [E, H] per output channel. Of INT4 weights:
            [E, H, groups].
        s_up: like s_gate.
        s_down: the same, with D for H.
        z_gate: the zeros of INT4 weights: int8 in [0, 15], shaped like s_gate. 8 if absent.
        z_up: like z_gate.
        z_down: shaped like s_down.
        group_size: the inputs that share a scale of INT4 weights. 0 means whole rows.
        precision: how far activations may be rounded: "fp32", "a16" or "a8". None is "a16", but
            int8 weights have only "a8".
        sh_gate: [Hs, D], of the shared expert, which every token passes through. Not with INT4.
        sh_up: [Hs, D].
        sh_down: [D, Hs].
        sh_s_gate: [1] or [Hs].
        sh_s_up: [1] or [Hs].
        sh_s_down: [1] or [D].
        sh_gate_vec: [D]; makes a sigmoid(sh_gate_vec . x), and not 1.
        scoring: "softmax" or "sigmoid".
        n_group: cuts the experts into this many equal runs,
        topk_group: of which a token chooses within its best this many.
        norm_topk_prob: divide the chosen scores by their sum.
        routed_scaling_factor: multiplies the routing weights.
        residual: add x to the result.
    """

    def __init__(
        self,
        *,
        w_router: "Array | None",
        w_gate: Array,
        w_up: Array,
        w_down: Array,
        top_k: int,
        activation: str = "silu",
        bias: "Array | None" = None,
        s_gate: "Array | None" = None,
        s_up: "Array | None" = None,
        s_down: "Array | None" = None,
        z_gate: "Array | None" = None,
        z_up: "Array | None" = None,
        z_down: "Array | None" = None,
        group_size: int = 0,
        precision: str | None = None,
        sh_gate: "Array | None" = None,
        sh_up: "Array | None" = None,
        sh_down: "Array | None" = None,
        sh_s_gate: "Array | float | None" = None,
        sh_s_up: "Array | float | None" = None,
        sh_s_down: "Array | float | None" = None,
        sh_gate_vec: "Array | None" = None,
        scoring: str = "softmax",
        n_group: int = 1,
        topk_group: int = 1,
        norm_topk_prob: bool = True,
        routed_scaling_factor: float = 1.0,
        residual: bool = False,
    ) -> None:
        given = dict(locals())
        arrays = {
            name: (FRONT.scales if name in _FACTORS else FRONT.operand)(name, given[name], w_gate)
            for name in (*_MATRICES, *_ZEROS, *_FACTORS)
            if given[name] is not None or name in _MATRICES[:3]
        }
        options: dict[str, Any] = {
            "activation": FRONT.choice("activation", activation, _ACTIVATIONS),
            "scoring": FRONT.choice("scoring", scoring, _SCORINGS),
            "routed_scaling_factor": FRONT.real("routed_scaling_factor", routed_scaling_factor),
            **{
                name: FRONT.integer(name, given[name])
                for name in ("top_k", "n_group", "topk_group", "group_size")
            },
            **{name: FRONT.flag(name, given[name]) for name in ("norm_topk_prob", "residual")},
        }
        if precision is not None:
            options["precision"] = FRONT.choice("precision", precision, _PRECISIONS)
        self._packed = Packed(FRONT.call(_core.pack_moe, arrays, options), options["top_k"])

    @property
    def nbytes(self) -> int:
        """The memory that the packed weights take."""
        return self._packed.core.packed_bytes()

    def unpack(self, w_gate: Array, w_up: Array, w_down: Array) -> None:
        """Writes the routed experts' float weights, bit for bit, into arrays like the originals."""
        given = {"w_gate": w_gate, "w_up": w_up, "w_down": w_down}
        targets = {name: FRONT.target(name, array, w_gate) for name, array in given.items()}
        FRONT.call(self._packed.core.unpack, targets, {}, any_strides=True)

    def __call__(self, x: ArrayT) -> ArrayT:
        """The whole layer. x is [N, D] of float32, bfloat16 or float16, and so is the result."""
        if is_traced(FRONT.operand("x", x, x)):
            from tilewright._torch.moe import forward

            return cast(ArrayT, forward(self._packed, x))
        y: ArrayT = self._packed.forward(x)
        return y

    def route(self, x: ArrayT) -> tuple[ArrayT, ArrayT]:
        """Each token's experts (int64) and their weights (float32): [N, K], the best first."""
        if is_traced(FRONT.operand("x", x, x)):
            from tilewright._torch.moe import route

            return cast(tuple[ArrayT, ArrayT], route(self._packed, x))
        return self._packed.route(x)

    def experts(self, x: ArrayT, ids: Indices, weights: Array) -> ArrayT:
        """The rest of the layer, shared expert and residual included, for [N, any K] choices.

        An id of E or more is skipped.
        """
        x = FRONT.operand("x", x, x)
        choices = FRONT.small("ids", ids, x), FRONT.scales("weights", weights, x)
        if is_traced(x, choices[1]):
            from tilewright._torch.moe import experts

            return cast(ArrayT, experts(self._packed, x, *choices))
        return cast(ArrayT, self._packed.experts(x, *choices))
