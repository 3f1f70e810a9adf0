"""Delta-rule states in the layout [n, Hv, dv, dk], which some peers use."""

from typing import Any

from tilewright._arrays import empty
from tilewright.gdn.operator import count_sequences
from tilewright.gdn.rule import FRONT


def new_v_first(q: Any, v: Any, cu_seqlens: Any) -> Any:
    FRONT.operand("v", v, FRONT.operand("q", q, q))
    offsets = None if cu_seqlens is None else FRONT.small("cu_seqlens", cu_seqlens, q)
    return empty(q, (count_sequences(q, offsets), *v.shape[-2:], *q.shape[-1:]), "float32")


def k_first(name: str, state: Any, like: Any) -> Any:
    """A view in the operator's layout. None stays None, and a wrong rank is left to C++."""
    if state is None or FRONT.operand(name, state, like).ndim < 2:
        return state
    return state.swapaxes(-1, -2)
