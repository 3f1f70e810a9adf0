"""Finds the tensors behind a description's linears, and checks them without reading weights."""

from dataclasses import dataclass, replace

import numpy as np

from tilewright.llm.checkpoint import Checkpoint
from tilewright.llm.description import Description, Experts, Linear, Tensor, parts
from tilewright.llm.formats import Format, format_of
from tilewright.llm.tensors import Array, Stored
from tilewright.llm.weights import Weights


@dataclass(frozen=True)
class Source:
    """A linear's tensors, by their roles in `Weights`."""

    linear: Linear
    tensors: dict[str, Stored]
    format: Format | None = None  # None for floats
    group_size: int = 0

    @property
    def nbytes(self) -> int:
        return sum(stored.nbytes for stored in self.tensors.values())

    def read(self) -> Weights:
        arrays = {role: stored.read() for role, stored in self.tensors.items()}
        inputs = self.linear.inputs
        if self.format is None:
            return Weights(arrays["matrix"], inputs, bias=arrays.get("bias"))
        weights = self.format.convert(arrays, inputs, self.group_size)
        return replace(weights, groups=self.groups(), bias=arrays.get("bias"))

    def groups(self) -> Array | None:
        """Each input's group, or None for the plain order, which most files that list them have."""
        stored = self.tensors.get("groups")
        if stored is None:
            return None
        groups, plain = stored.read(), np.arange(self.linear.inputs) // self.group_size
        if groups.min() < 0 or groups.max() > plain[-1]:
            raise ValueError(
                f"{stored.path}: {stored.name} must hold groups in [0, {plain[-1]}], "
                f"got {groups.min()} to {groups.max()}; download the file again"
            )
        return None if np.array_equal(groups, plain) else groups


class Sources:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._format = format_of(checkpoint)

    def tensor(self, tensor: Tensor) -> Stored:
        return self._checkpoint.find(tensor.name, tensor.shape)

    def has(self, linear: Linear) -> bool:
        return self._is_packed(linear) or self._checkpoint.has(f"{linear.name}.weight")

    def linear(self, linear: Linear) -> Source:
        """It is quantised if its tensors say so: a config's `ignore` list is not consulted."""
        checkpoint, name, tensors = self._checkpoint, linear.name, {}
        if linear.has_bias:
            tensors["bias"] = checkpoint.find(f"{name}.bias", (linear.outputs,))
        if self._format and (self._is_packed(linear) or not self.has(linear)):
            found, group_size = self._format.find(checkpoint, linear)
            return Source(linear, tensors | found, self._format, group_size)
        if not self.has(linear) and any(
            checkpoint.has(f"{name}.{codes}") for codes in ("qweight", "weight_packed")
        ):
            raise ValueError(
                f"{checkpoint.name}: {checkpoint.full_name(name)} is quantised, but config.json "
                "has no quantization_config; use the config that came with the weights"
            )
        tensors["matrix"] = checkpoint.find(f"{name}.weight", (linear.outputs, linear.inputs))
        return Source(linear, tensors)

    def experts(self, experts: Experts) -> list[tuple[Source, ...]]:
        """Each expert's gate, up and down."""
        checkpoint, count = self._checkpoint, experts.count
        if not checkpoint.has(f"{experts.name}.gate_up_proj"):
            return [tuple(map(self.linear, experts.linears(e))) for e in range(count)]
        hidden, width = experts.hidden, experts.router.inputs
        gate_up = checkpoint.find(f"{experts.name}.gate_up_proj", (count, 2 * hidden, width))
        down = checkpoint.find(f"{experts.name}.down_proj", (count, width, hidden))
        return [
            tuple(
                Source(linear, {"matrix": fused.matrix(index, linear.outputs)})
                for linear, fused, index in zip(
                    experts.linears(e), (gate_up, gate_up, down), (2 * e, 2 * e + 1, e), strict=True
                )
            )
            for e in range(count)
        ]

    def linears(self, root: object) -> list[Source]:
        """All in a description or a block, with those of experts."""
        found = [self.linear(linear) for linear in parts(root, Linear)]
        for experts in parts(root, Experts):
            found += [source for expert in self.experts(experts) for source in expert]
        return found

    def check(self, description: Description) -> None:
        for tensor in parts(description, Tensor):
            self.tensor(tensor)
        for linear in parts(description, Linear):
            self.linear(linear).groups()
        for experts in parts(description, Experts):
            self._check_experts(experts)

    def _is_packed(self, linear: Linear) -> bool:
        format_ = self._format
        return format_ is not None and self._checkpoint.has(f"{linear.name}.{format_.codes}")

    def _check_experts(self, experts: Experts) -> None:
        """`tw.MoE` takes one form of weights for all of them, with groups in plain order."""
        sources = [source for expert in self.experts(experts) for source in expert]
        where = f"{self._checkpoint.name}: {self._checkpoint.full_name(experts.name)}"
        advice = "make an INT4 model from the float one with `tilewright quantize`"
        size = max(source.group_size for source in sources)
        for source in sources:
            is_alike = source.tensors.keys() - {"groups"} == sources[0].tensors.keys() - {"groups"}
            if not is_alike or source.group_size != min(size, source.linear.inputs):
                raise ValueError(f"{where} are not all quantised alike; {advice}")
            if source.groups() is not None:
                raise ValueError(f"{where}: act-order (g_idx) is not supported here; {advice}")
