"""Shares out a GPU's memory before any weights are read: which layers stay, and what is cache."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from tilewright import _core
from tilewright.llm import description as d
from tilewright.llm import memory
from tilewright.llm.checkpoint import Checkpoint
from tilewright.llm.device import Device
from tilewright.llm.loading import Builder, weight_bytes
from tilewright.llm.sources import Sources
from tilewright.llm.tensors import TYPES

_MIB = 1 << 20
# For what nobody counts: the kernels' code, norms' weights, and the slack of the runtime's pool.
MARGIN = 128 * _MIB
# Tensor cores need this many rows to hide the reading of weights. More would lengthen every ring.
_CHUNK_TOKENS = 512
# Streaming slows every token, so it makes room for no longer a request than this, unless asked to.
_USEFUL_LENGTH = 2048


class Placement(NamedTuple):
    streamed_layers: int  # the last ones
    plan: memory.Plan


def room_on(device: Device, limit: int | None) -> tuple[int, str]:
    """The bytes that may be used, and how a message names them."""
    free = device.free_bytes()
    if limit is not None and limit <= free:
        return limit, f"the memory limit, {memory.format_size(limit)},"
    return free, f"the free memory of {device}, {memory.format_size(free)},"


def place(
    checkpoint: Checkpoint,
    description: d.Description,
    precision: str,
    device: Device,
    *,
    batch_size: int,
    length: int,
    limit: int | None,
    may_shorten: bool,
    sources: Sources | None = None,
) -> Placement:
    """Streams as few layers as leave the cache room for one request."""
    room, source = room_on(device, limit)
    sketch = Sketch(sources or Sources(checkpoint), description.width, precision, device)
    model = sketch.model(description)
    chunk = max(_CHUNK_TOKENS, batch_size)
    scratch = model.scratch_bytes(chunk) + sketch.borrowed_bytes(chunk) + MARGIN

    sizes = [sketch.device_bytes(streamed) for streamed in range(len(sketch.layers) + 1)]
    if min(sizes) + scratch > room:
        raise ValueError(
            f"{source} cannot hold the model even if its layers are streamed: its weights then "
            f"take {memory.format_size(min(sizes))}, and scratch memory "
            f"{memory.format_size(scratch)}; use more memory, or a smaller or INT4 model"
        )
    wanted = model.cache_bytes(min(length, _USEFUL_LENGTH) if may_shorten else length, chunk)
    fitting = (n for n, size in enumerate(sizes) if size + scratch + wanted <= room)
    streamed = next(fitting, sizes.index(min(sizes)))
    total = weight_bytes(checkpoint, description, precision, sources)
    kept = total - _bytes(sketch.resident(streamed))
    packing = max(x.packed_bytes() for x in sketch.resident())  # each passes through the host
    _check_host(kept + 2 * sketch.slot_bytes(streamed) + packing, streamed, source)
    cache = room - scratch - sizes[streamed]
    return Placement(streamed, memory.fit(model, chunk, cache, source, length, may_shorten))


def _check_host(needed: int, streamed: int, source: str) -> None:
    available = memory.available_bytes()
    if needed > available:
        raise ValueError(
            f"{source} leaves {memory.format_size(needed)} of weights to the host (any experts, "
            f"{streamed} streamed layers, and a matrix while it is packed), which has only "
            f"{memory.format_size(available)} available; use more memory, or a smaller or INT4 "
            "model"
        )


def _bytes(linears: Sequence["_core.ModelLinear"]) -> int:
    return sum(linear.packed_bytes() for linear in linears)


def allocated(size: int) -> int:
    """The driver packs small allocations, and rounds the others up to its pages of 2 MiB."""
    return size if size <= _MIB else -(-size // (2 * _MIB)) * 2 * _MIB


class Sketch(Builder):
    """Makes a model whose linears have shapes but no weights, which knows its sizes."""

    def linear(self, linear: d.Linear, *, int8: bool = False) -> "_core.ModelLinear":
        form = self._form(linear)
        if int8:
            form["dtype"] = "int8"
        return self._kept(self.core.blank_linear(outputs=linear.outputs, **form))

    def slot_bytes(self, streamed: int) -> int:
        """Of each buffer that the streamed layers pass through."""
        return max(map(_bytes, self.layers[len(self.layers) - streamed :]), default=0)

    def device_bytes(self, streamed: int) -> int:
        sizes = [x.packed_bytes() for x in self.resident(streamed)]
        return sum(map(allocated, sizes + 2 * [self.slot_bytes(streamed)]))

    def borrowed_bytes(self, rows: int) -> int:
        """The most that one operator takes from the runtime's pool."""
        attention = [
            self.core.attention_bytes(cache=self._caches[x.cache], heads=x.heads, rows=rows)
            for x in self.made
            if isinstance(x, d.Attention)
        ]
        return max([*(x.borrowed_bytes(rows) for x in self.resident()), *attention], default=0)

    def _projections(self, projections: d.Projections) -> list["_core.ModelLinear"]:
        def outputs(x: d.Linear | d.Rows) -> int:
            return x.runs * (x.stop - x.start) if isinstance(x, d.Rows) else x.outputs

        runs = groupby(projections, lambda x: self._form(x.linear if isinstance(x, d.Rows) else x))
        return [
            self._kept(self.core.blank_linear(outputs=sum(map(outputs, run)), **form))
            for form, run in runs
        ]

    def _latent_heads(
        self, block: d.LatentAttention
    ) -> tuple[list["_core.ModelLinear"], list["_core.ModelLinear"]]:
        def heads(outputs: int, inputs: int) -> list["_core.ModelLinear"]:
            blank = self.core.blank_linear(dtype="bfloat16", outputs=outputs, inputs=inputs)
            return [self._kept(blank) for _ in range(block.heads)]

        latent = block.key_value_up.inputs
        value_dim = block.key_value_up.outputs // block.heads - block.key_dim
        return heads(latent, block.key_dim), heads(value_dim, latent)

    def _experts(self, block: d.Experts) -> "_core.Block":
        """They stay on the host, so any block of their width will do."""
        return self.norm(d.Norm(block.router.inputs, 0))

    def _form(self, linear: d.Linear) -> dict[str, Any]:
        source = self._sources.linear(linear)
        types = {role: TYPES[stored.dtype].name for role, stored in source.tensors.items()}
        return {
            "dtype": types["matrix"],
            "inputs": linear.inputs,
            "group_size": source.group_size,
            "scale_type": types.get("scales", "float32"),
            "has_zeros": "zeros" in types,
            "has_bias": "bias" in types,
            "has_groups": source.groups() is not None,
        }
