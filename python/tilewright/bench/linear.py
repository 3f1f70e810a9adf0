"""A language model's INT4 linear layer, on weights that come from memory and not from a cache."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright import _core
from tilewright.bench import limits
from tilewright.bench.data import HAS_TORCH, given, normal, torch_has_bfloat16
from tilewright.bench.race import Race, Runner, relative_error

_SIZE = 4096  # N and K
_GROUP_SIZE = 128
_PRECISIONS = {"a8": 2, "a16": 1}  # as the C++ enum numbers them
_TOLERANCES = {"a8": 2e-2, "a16": 1e-4}
_STREAMED_LAYERS = 64  # 550 MB: beyond any last-level cache that a few cores can use
_MAX_STREAMED_ROWS = 16
_BLOCK_LAYERS = 4  # with more rows, the time hardly depends on where the weights are
_CHECK_STEP = 17  # every 17th output meets all positions within a panel


def races(quick: bool) -> Iterator[Race]:
    random = np.random.default_rng(0)
    words = random.integers(-(2**31), 2**31, (_SIZE, _SIZE // 8), np.int32)
    scales = random.uniform(0.001, 0.003, (_SIZE, _SIZE // _GROUP_SIZE)).astype(np.float16)
    codes = (words[..., None] >> np.arange(0, 32, 4, dtype=np.int32) & 15).reshape(_SIZE, _SIZE)
    decoded = (codes - 8).astype(np.float32) * scales.repeat(_GROUP_SIZE, axis=1)
    for precision, number in _PRECISIONS.items():
        options = {"inputs": _SIZE, "group_size": _GROUP_SIZE, "precision": number}
        arrays = {"matrix": words, "scales": scales}
        layers = [_core.Linear(arrays, options) for _ in range(_STREAMED_LAYERS)]
        for rows in (1, 512) if quick else (1, 2, 4, 8, 16, 512):
            yield _race(layers, decoded, rows, precision)


def _race(
    layers: list[_core.Linear], decoded: NDArray[np.float32], rows: int, precision: str
) -> Race:
    streams = rows <= _MAX_STREAMED_ROWS
    layers = layers if streams else layers[:_BLOCK_LAYERS]
    x, y = normal(1, rows, _SIZE), np.empty((rows, _SIZE), np.float32)

    def ours() -> NDArray[np.float32]:
        for layer in layers:
            layer.forward(x, y, 0)
        return y

    flops, size = 2.0 * rows * _SIZE**2, layers[0].packed_bytes()
    bounds = limits.peaks("int8", flops)
    if streams:
        bounds["bandwidth"] = limits.Limit.of(limits.read_rate(size * len(layers)), size)
    expected = x.astype(np.float64) @ decoded[::_CHECK_STEP].T
    return Race(
        f"{rows} x {_SIZE} x {_SIZE}",
        f"int4, {precision}",
        ours=ours,
        error=lambda: relative_error(ours()[:, ::_CHECK_STEP], expected),
        tolerance=_TOLERANCES[precision],
        peers={} if streams or not HAS_TORCH else _torch_peers(x, decoded),
        flops=flops,
        limits=bounds,
        calls=len(layers),
    )


def _torch_peers(x: NDArray[np.float32], decoded: NDArray[np.float32]) -> dict[str, Runner]:
    import torch

    def repeat(product: Callable[..., Any], *arguments: Any) -> None:
        for _ in range(_BLOCK_LAYERS):
            product(*arguments)

    peers: dict[str, Runner] = {}
    for dtype in ("float32", "bfloat16"):
        operands = given(x, dtype), given(decoded, dtype)
        peers[f"torch {dtype}"] = partial(repeat, torch.nn.functional.linear, *operands)
    if torch_has_bfloat16():
        onednn = torch.ops.mkldnn
        packed = onednn._reorder_linear_weight(operands[1], len(x))
        arguments: tuple[Any, ...] = operands[0], packed, None, "none", [], ""
        peers["torch bfloat16, prepacked"] = partial(repeat, onednn._linear_pointwise, *arguments)
    return peers
