"""Shares out memory: what the weights and the engine's scratch leave is the cache's."""

import os
import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tilewright import _core

_MIB = 1 << 20
# Kept back from a limit for what nobody counts: Python's objects, tokenising, threads' stacks and
# the pages of the embedding that one step touches.
_MARGIN = 64 * _MIB
# Products are at full speed with 512 rows and close to it with 256, which is the better trade
# once the scratch memory would take room from whole requests.
_CHUNK_TOKENS, _SMALL_CHUNK_TOKENS, _LARGE_SCRATCH = 512, 256, 128 * _MIB
_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?b?)|b?)", re.IGNORECASE)


class Plan(NamedTuple):
    chunk_tokens: int
    cache_bytes: int
    max_length: int


def parse_size(size: int | float | str, name: str) -> int:
    """Bytes. GB is 10^9 of them; GiB, Gi and G are 2^30."""
    match = _SIZE.fullmatch(str(size).strip())
    if match is None or float(match[1]) == 0:
        raise ValueError(f"{name} must be a size such as 10GiB or 800MB, got {size!r}")
    base = 1000 if (match[3] or "").lower() == "b" else 1024
    return int(float(match[1]) * base ** " kmgt".index((match[2] or " ").lower()))


def format_size(size: int) -> str:
    if size < _MIB:
        return f"{size} bytes"
    return f"{size / _MIB:.0f} MiB" if size < 1 << 30 else f"{size / (1 << 30):.2f} GiB"


def check_weights(weight_bytes: int, limit: int) -> None:
    """Refuses, before any loading, a limit that the weights alone would break."""
    rest = resident_bytes() + _MARGIN
    if weight_bytes + rest > limit:
        raise ValueError(
            f"the memory limit, {format_size(limit)}, cannot hold the weights, "
            f"{format_size(weight_bytes)}, and the rest of the process, {format_size(rest)}; "
            "raise it, or use a smaller or INT4 model"
        )


def plan(
    model: _core.Model, batch_size: int, length: int, limit: int | None, *, may_shorten: bool
) -> Plan:
    """For a model that is loaded. One request of the plan's `max_length` fits in its cache."""
    is_large = model.scratch_bytes(_CHUNK_TOKENS) > _LARGE_SCRATCH
    chunk = max(_SMALL_CHUNK_TOKENS if is_large else _CHUNK_TOKENS, batch_size)
    if limit is None:
        cache, source = available_bytes() // 2, "half of the available memory"
    else:
        cache = max(0, limit - resident_bytes() - model.scratch_bytes(chunk) - _MARGIN)
        source = f"the memory limit, {format_size(limit)},"
    return fit(model, chunk, cache, source, length, may_shorten)


def fit(
    model: _core.Model, chunk: int, cache: int, source: str, length: int, may_shorten: bool
) -> Plan:
    """The plan for a cache of that many bytes, which `source` has left."""
    fits = bisect_right(range(1, length + 1), cache, key=lambda n: model.cache_bytes(n, chunk))
    needed = min(2, length) if may_shorten else length  # a prompt and an answer
    if fits < needed:
        shorter = f", or lower the length limit to {fits}" if fits >= 2 else ""
        raise ValueError(
            f"{source} leaves {format_size(cache)} for the cache, and a request of {needed} tokens "
            f"needs {format_size(model.cache_bytes(needed, chunk))}; "
            f"set a higher memory limit{shorter}"
        )
    return Plan(chunk, cache, fits)


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def available_bytes() -> int:
    """What the machine can still give, or less if a container's limit says so."""
    fields = dict(line.split(":") for line in Path("/proc/meminfo").read_text().splitlines())
    machine = int(fields["MemAvailable"].split()[0]) * 1024
    return max(0, min([machine, *(limit - resident_bytes() for limit in _cgroup_limits())]))


def _cgroup_limits() -> Iterator[int]:
    """Those of this process's groups and the groups above them, in either version of cgroups."""
    files = {"": "memory.max", "memory": "memory.limit_in_bytes"}
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, name = line.split(":", 2)
            group = Path(name.lstrip("/"))
            for folder in (group, *group.parents) if controller in files else ():
                with suppress(OSError, ValueError):  # not mounted here, or "max"
                    path = Path("/sys/fs/cgroup", controller, folder, files[controller])
                    yield int(path.read_text())
