"""Turns a description and its checkpoint into the engine's model.

One block's tensors are mapped at a time, so resident memory stays near the packed size.
"""

import mmap
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, get_args

import numpy as np

from tilewright import _core
from tilewright._arrays import Front
from tilewright.llm import description as d
from tilewright.llm.checkpoint import Checkpoint
from tilewright.llm.device import CPU, Device
from tilewright.llm.sources import Source, Sources
from tilewright.llm.tensors import TYPES, Array
from tilewright.llm.weights import Weights, stack
from tilewright.moe import MoE, quantize_int8

PRECISIONS = ("fp32", "a16", "a8")  # in the order of the C++ enum
_FRONT = Front("LLM")
_MOE_PREFIXES = {"matrix": "w", "scales": "s", "zeros": "z"}

Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class LoadedModel:
    core: "_core.Model"
    nbytes: int  # of the weights that stay resident, in a GPU's memory if it runs on one
    _tables: tuple[mmap.mmap, ...]

    def release_pages(self) -> None:
        """Drops the embedding rows that have been read. The file gives them back when needed."""
        for pages in self._tables:
            pages.madvise(mmap.MADV_DONTNEED)


def weight_bytes(
    checkpoint: Checkpoint,
    description: d.Description,
    precision: str,
    sources: Sources | None = None,
) -> int:
    """Close to what `LoadedModel.nbytes` will be."""
    _FRONT.choice("precision", precision, PRECISIONS)
    sources = sources or Sources(checkpoint)
    total = sum(source.nbytes for source in sources.linears(description))
    head = description.head
    if _has_int8_head(sources, description, precision):
        total += head.outputs * head.inputs - sources.linear(head).nbytes
    # These change their type on the way.
    widened = [sources.linear(x.key_value_up) for x in d.parts(description, d.LatentAttention)]
    for experts in d.parts(description, d.Experts):
        linears = (source for expert in sources.experts(experts) for source in expert)
        widened += [x for x in linears if x.tensors["matrix"].dtype == "F16"]
    size = _float_type(precision).itemsize
    total += sum(x.linear.outputs * x.linear.inputs * size - x.nbytes for x in widened)
    tables = [sources.tensor(x.table) for x in d.parts(description, d.Embedding)]
    return total + sum(table.nbytes for table in tables if not table.is_aligned)


def load_model(
    checkpoint: Checkpoint,
    description: d.Description,
    precision: str,
    progress: Progress | None = None,
    *,
    sources: Sources | None = None,
    device: Device = CPU,
    streamed_layers: int = 0,
) -> LoadedModel:
    """`progress` is told the bytes of linears that have been read, and their total."""
    sources = sources or Sources(checkpoint)
    builder = Builder(sources, description.width, precision, device)
    steps = [description.head, *description.layers]
    sizes = [sum(source.nbytes for source in sources.linears(step)) for step in steps]

    def report(done: int) -> None:
        if progress:
            progress(sum(sizes[:done]), sum(sizes))

    core = builder.model(description, streamed_layers, report)
    report(len(steps))
    nbytes = sum(linear.packed_bytes() for linear in builder.resident(streamed_layers))
    nbytes += 0 if device.is_gpu else builder.host_bytes
    return LoadedModel(core, nbytes, tuple(builder.tables))


def _has_int8_head(sources: Sources, description: d.Description, precision: str) -> bool:
    """Beside INT4 layers, a 16-bit head would be a quarter of what a decode step reads."""
    if precision != "a8" or sources.linear(description.head).format:
        return False
    return any(source.format for source in sources.linears(description.layers))


def _float_type(precision: str) -> np.dtype[Any]:
    """For weights that cannot stay as they are stored."""
    return TYPES["F32" if precision == "fp32" else "BF16"]


class Builder:
    """Makes the engine's objects for the parts of one description."""

    def __init__(self, sources: Sources, width: int, precision: str, device: Device = CPU) -> None:
        self._sources, self._precision, self._device = sources, precision, device
        self._ropes: dict[d.Rope, _core.Rope] = {}
        self._caches: dict[d.Cache, int] = {}
        self._streams = False  # whether the linears now being made stay on the host
        index = _FRONT.choice("precision", precision, PRECISIONS)
        self.core = _core.ModelBuilder(width, index, device.index)
        self.tables: list[mmap.mmap] = []
        self.made: dict[d.Block, _core.Block] = {}
        self.layers: list[list[_core.ModelLinear]] = []  # the linears of each layer of `model`
        self.linears: list[_core.ModelLinear] = []  # all others
        self.host_bytes = 0  # of experts and tables

    def model(
        self,
        description: d.Description,
        streamed_layers: int = 0,
        report: Callable[[int], None] = lambda done: None,
    ) -> "_core.Model":
        """`report` is told how many of the head and the layers are done."""
        report(0)
        # The largest matrix goes first, while there is room for it twice.
        int8 = _has_int8_head(self._sources, description, self._precision)
        head = self.linear(description.head, int8=int8)
        if description.layer_inputs:
            self.layer_inputs(description.layer_inputs)
        split, others = len(description.layers) - streamed_layers, len(self.linears)
        blocks: list[_core.Block] = []
        for index, layer in enumerate(description.layers):
            report(1 + index)
            self._streams = index >= split
            blocks.append(self.block(layer))
            self.layers.append(self.linears[others:])
            del self.linears[others:]
        return self.core.finish(
            embedding=self.embedding(description.embedding),
            layers=blocks[:split],
            streamed=list(zip(blocks[split:], self.layers[split:], strict=True)),
            norm=self.norm(description.norm),
            head=head,
            softcap=description.softcap,
        )

    def resident(self, streamed_layers: int = 0) -> list["_core.ModelLinear"]:
        """The linears made so far, but for those of the last layers."""
        layers = self.layers[: len(self.layers) - streamed_layers]
        return [*self.linears, *(linear for layer in layers for linear in layer)]

    def block(self, block: d.Block) -> "_core.Block":
        self.made[block] = self._make(block)
        return self.made[block]

    def _make(self, block: d.Block) -> "_core.Block":
        match block:
            case d.Norm():
                return self.norm(block)
            case d.Chain(blocks):
                return self.core.chain([self.block(x) for x in blocks])
            case d.Sum(blocks):
                return self.core.sum([self.block(x) for x in blocks])
            case d.Residual(branch, scale):
                factor = self._floats(scale).item() if scale else 1.0
                return self.core.residual(self.block(branch), factor)
            case d.Mlp(gate_up, down, activation, gate):
                return self.core.mlp(
                    gate_up=self._projections(gate_up),
                    down=self.linear(down),
                    activation=get_args(d.Activation).index(activation),
                    gate=self.linear(gate) if gate else None,
                )
            case d.LayerInput(index, gate, out, activation):
                return self.core.layer_input(
                    index=index,
                    gate=self.linear(gate),
                    out=self.linear(out),
                    activation=get_args(d.Activation).index(activation),
                )
            case d.Experts():
                return self._experts(block)
            case d.Attention():
                return self._attention(block)
            case d.LatentAttention():
                return self._latent_attention(block)
            case d.DeltaNet():
                return self._delta_net(block)

    def embedding(self, embedding: d.Embedding) -> "_core.Embedding":
        stored = self._sources.tensor(embedding.table)
        if stored.is_aligned:
            table, pages = stored.map()
            self.tables.append(pages)
        else:
            table = stored.read()
            self.host_bytes += table.nbytes
        return _core.Embedding(_FRONT.view("table", table), embedding.scale)

    def layer_inputs(self, inputs: d.LayerInputs) -> None:
        self.core.set_layer_inputs(
            table=self.embedding(inputs.table),
            projection=self.linear(inputs.projection),
            norm=self.norm(inputs.norm),
        )

    def norm(self, norm: d.Norm) -> "_core.Norm":
        weight = self._floats(norm.weight) if norm.weight else np.ones(norm.width, np.float32)
        factors = (norm.offset + norm.scale * weight).astype(np.float32)
        return _core.Norm(factors, norm.eps, self._device.index)

    def linear(self, linear: d.Linear, *, int8: bool = False) -> "_core.ModelLinear":
        weights = self._sources.linear(linear).read()
        if int8:
            codes, scales = quantize_int8(weights.matrix)
            weights = Weights(codes, weights.inputs, scales[:, None], bias=weights.bias)
        return self._pack(weights)

    def _pack(self, weights: Weights) -> "_core.ModelLinear":
        options = {
            "inputs": weights.inputs,
            "group_size": weights.group_size,
            "home": int(self._streams),
        }
        arrays = {**weights.by_row(), "groups": weights.groups}
        return self._kept(_FRONT.call(self.core.linear, arrays, options))

    def _kept(self, linear: "_core.ModelLinear") -> "_core.ModelLinear":
        self.linears.append(linear)
        return linear

    def _projections(self, projections: d.Projections) -> list["_core.ModelLinear"]:
        """Neighbours of one kind become one linear, which saves a call at each token."""
        read = {x: self._sources.linear(x).read() for x in d.parts(projections, d.Linear)}
        runs: list[list[Weights]] = []
        for x in projections:
            part = (
                read[x.linear].rows(x.runs, x.start, x.stop) if isinstance(x, d.Rows) else read[x]
            )
            if runs and runs[-1][0].joins(part):
                runs[-1].append(part)
            else:
                runs.append([part])
        return [self._pack(stack(run)) for run in runs]

    def _floats(self, tensor: d.Tensor) -> Array:
        return self._sources.tensor(tensor).read().astype(np.float32)

    def _optional_norm(self, norm: d.Norm | None) -> "_core.Norm | None":
        return self.norm(norm) if norm else None

    def _rope(self, rope: d.Rope) -> "_core.Rope":
        if rope not in self._ropes:
            frequencies = np.array(rope.frequencies, np.float32)
            width = 2 * len(frequencies)
            self._ropes[rope] = _core.Rope(frequencies, width, rope.interleaved, rope.magnitude)
        return self._ropes[rope]

    def _attention(self, block: d.Attention) -> "_core.Block":
        cache = block.cache
        if cache not in self._caches:
            self._caches[cache] = self.core.key_value_cache(
                heads=cache.heads,
                key_dim=cache.head_dim,
                value_dim=cache.head_dim,
                window=cache.window,
            )
        return self.core.attention(
            projections=self._projections(block.projections),
            out=self.linear(block.out),
            cache=self._caches[cache],
            heads=block.heads,
            scale=block.scale,
            rope=self._rope(block.rope),
            q_norm=self._optional_norm(block.q_norm),
            k_norm=self._optional_norm(block.k_norm),
            v_norm=self._optional_norm(block.v_norm),
            has_keys=block.has_keys,
            has_values=block.has_values,
            gated=block.gated,
        )

    def _latent_heads(
        self, block: d.LatentAttention
    ) -> tuple[list["_core.ModelLinear"], list["_core.ModelLinear"]]:
        """Each head's key_up, and each one's value_up."""
        up = self._sources.linear(block.key_value_up).read().decode()
        heads = np.split(up.astype(_float_type(self._precision)), block.heads)
        keys = [np.ascontiguousarray(head[: block.key_dim].T) for head in heads]
        values = [head[block.key_dim :] for head in heads]
        return (
            [self._pack(Weights(x, x.shape[1])) for x in keys],
            [self._pack(Weights(x, x.shape[1])) for x in values],
        )

    def _latent_attention(self, block: d.LatentAttention) -> "_core.Block":
        key_up, value_up = self._latent_heads(block)
        return self.core.latent_attention(
            projections=self._projections(block.projections),
            q_norm=self._optional_norm(block.q_norm),
            q_up=self.linear(block.q_up) if block.q_up else None,
            latent_norm=self.norm(block.latent_norm),
            key_up=key_up,
            value_up=value_up,
            out=self.linear(block.out),
            scale=block.scale,
            rope=self._rope(block.rope),
        )

    def _delta_net(self, block: d.DeltaNet) -> "_core.Block":
        return self.core.delta_net(
            projections=self._projections(block.projections),
            conv=np.ascontiguousarray(self._floats(block.conv)[:, 0].T),
            a_log=self._floats(block.a_log),
            dt_bias=self._floats(block.dt_bias),
            norm=self.norm(block.norm),
            out=self.linear(block.out),
            key_heads=block.key_heads,
            key_dim=block.key_dim,
        )

    def _experts(self, block: d.Experts) -> "_core.Block":
        experts = self._sources.experts(block)
        arguments: dict[str, Any] = asdict(block.routing)
        for role, sources in zip(("gate", "up", "down"), zip(*experts, strict=True), strict=True):
            for kind, array in self._stacked(sources).items():
                arguments[f"{_MOE_PREFIXES[kind]}_{role}"] = array
        if group_size := max(source.group_size for source in experts[0]):
            is_whole = all(source.group_size == source.linear.inputs for source in experts[0])
            arguments["group_size"] = 0 if is_whole else group_size
        moe = MoE(
            w_router=self._sources.linear(block.router).read().decode(),
            bias=self._floats(block.bias) if block.bias else None,
            activation=block.activation,
            precision=self._precision,
            **arguments,
        )
        self.host_bytes += moe.nbytes
        return self.core.experts(
            moe=moe._packed.core,
            top_k=block.routing.top_k,
            router_norm=self._optional_norm(block.router_norm),
            input_norm=self._optional_norm(block.input_norm),
            expert_scales=self._floats(block.expert_scales) if block.expert_scales else None,
        )

    def _stacked(self, sources: tuple[Source, ...]) -> dict[str, Array]:
        """One expert is open at a time: each mapping holds a file descriptor."""
        stacks: dict[str, Array] = {}
        for index, source in enumerate(sources):
            for kind, array in source.read().by_row().items():
                if kind not in stacks:
                    is_half = kind == "matrix" and array.dtype == np.float16  # MoE takes none
                    dtype = _float_type(self._precision) if is_half else array.dtype
                    stacks[kind] = np.empty((len(sources), *array.shape), dtype)
                stacks[kind][index] = array
        return stacks
