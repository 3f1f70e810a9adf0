"""A model as a tree of blocks that name their tensors. src/llm/blocks.h says what each computes.

Names omit the checkpoint's prefix. A description holds no weights, and is made from a config alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass
from itertools import accumulate
from typing import Literal, TypeAlias, TypeVar

Activation: TypeAlias = Literal["silu", "gelu_tanh"]
Part = TypeVar("Part")


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Linear:
    """A module, whose weight is stored as floats or in one of the INT4 formats."""

    name: str
    outputs: int
    inputs: int
    has_bias: bool = False
    stays_float: bool = False  # when we quantise: heads, routers and gates are sensitive

    def split(self, runs: int, *sizes: int) -> tuple["Rows", ...]:
        """The parts of a projection whose rows are `runs` times these sizes in turn."""
        ends = accumulate(sizes)
        return tuple(Rows(self, runs, end - n, end) for n, end in zip(sizes, ends, strict=True))


@dataclass(frozen=True)
class Rows:
    """Rows [start, stop) of each of a linear's equal runs of rows."""

    linear: Linear
    runs: int
    start: int
    stop: int


Projections: TypeAlias = tuple[Linear | Rows, ...]


@dataclass(frozen=True)
class Norm:
    """Its factors are offset + scale * weight, or ones if it has no weight."""

    width: int
    eps: float
    weight: Tensor | None = None
    offset: float = 0.0
    scale: float = 1.0


@dataclass(frozen=True)
class Rope:
    frequencies: tuple[float, ...]  # one for each pair of elements
    interleaved: bool = False
    magnitude: float = 1.0


@dataclass(frozen=True)
class Chain:
    blocks: tuple["Block", ...]


@dataclass(frozen=True)
class Sum:
    blocks: tuple["Block", ...]


@dataclass(frozen=True)
class Residual:
    branch: "Block"
    scale: Tensor | None = None


@dataclass(frozen=True)
class Mlp:
    gate_up: Projections
    down: Linear
    activation: Activation
    gate: Linear | None = None


@dataclass(frozen=True)
class Routing:
    """The options of `tw.MoE`."""

    top_k: int
    norm_topk_prob: bool = True
    scoring: str = "softmax"
    n_group: int = 1
    topk_group: int = 1
    routed_scaling_factor: float = 1.0


@dataclass(frozen=True)
class Experts:
    """They are stored one by one, or fused into `gate_up_proj` and `down_proj` under `name`."""

    name: str
    hidden: int
    activation: Activation
    router: Linear
    routing: Routing
    bias: Tensor | None = None
    router_norm: Norm | None = None
    input_norm: Norm | None = None
    expert_scales: Tensor | None = None

    @property
    def count(self) -> int:
        return self.router.outputs

    def linears(self, expert: int) -> tuple[Linear, Linear, Linear]:
        """Gate, up and down."""
        name, width = f"{self.name}.{expert}", self.router.inputs
        return (
            Linear(f"{name}.gate_proj", self.hidden, width),
            Linear(f"{name}.up_proj", self.hidden, width),
            Linear(f"{name}.down_proj", width, self.hidden),
        )


@dataclass(frozen=True)
class Cache:
    layer: int  # which writes it
    heads: int
    head_dim: int
    window: int  # 0 for all positions


@dataclass(frozen=True)
class Attention:
    projections: Projections
    out: Linear
    cache: Cache
    heads: int
    scale: float
    rope: Rope
    q_norm: Norm | None = None
    k_norm: Norm | None = None
    v_norm: Norm | None = None
    has_keys: bool = True
    has_values: bool = True
    gated: bool = False


@dataclass(frozen=True)
class LatentAttention:
    projections: Projections
    q_norm: Norm | None
    q_up: Linear | None
    latent_norm: Norm
    key_value_up: Linear  # per head, `key_dim` rows of keys and then those of values
    out: Linear
    heads: int
    key_dim: int
    scale: float
    rope: Rope


@dataclass(frozen=True)
class DeltaNet:
    projections: Projections
    conv: Tensor  # [channels, 1, W]
    a_log: Tensor
    dt_bias: Tensor
    norm: Norm
    out: Linear
    key_heads: int
    key_dim: int


@dataclass(frozen=True)
class LayerInput:
    index: int
    gate: Linear
    out: Linear
    activation: Activation


Block: TypeAlias = (
    Norm
    | Chain
    | Sum
    | Residual
    | Mlp
    | Experts
    | Attention
    | LatentAttention
    | DeltaNet
    | LayerInput
)


@dataclass(frozen=True)
class Embedding:
    table: Tensor
    scale: float = 1.0


@dataclass(frozen=True)
class LayerInputs:
    table: Embedding
    projection: Linear
    norm: Norm


@dataclass(frozen=True)
class Description:
    model_type: str
    max_positions: int
    embedding: Embedding
    layers: tuple[Block, ...]
    norm: Norm
    head: Linear
    softcap: float = 0.0
    layer_inputs: LayerInputs | None = None

    @property
    def vocabulary(self) -> int:
        return self.head.outputs

    @property
    def width(self) -> int:
        return self.head.inputs


def parts(root: object, kind: type[Part]) -> list[Part]:
    """All of one kind in a description or a block, each once. Experts' own linears are not."""

    def walk(node: object) -> Iterator[Part]:
        if isinstance(node, kind):
            yield node
        if isinstance(node, tuple):
            for item in node:
                yield from walk(item)
        elif is_dataclass(node) and not isinstance(node, Rope):
            for field in fields(node):
                yield from walk(getattr(node, field.name))

    return list(dict.fromkeys(walk(root)))
