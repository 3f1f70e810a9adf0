"""Rotary frequencies, from either spelling of their settings."""

import math

import numpy as np

from tilewright.llm.config import Config
from tilewright.llm.description import Rope
from tilewright.llm.tensors import Array

_TYPES = ("default", "linear", "llama3", "proportional", "yarn")
_MAX_HEAD_DIM = 2**16  # a table is made before any tensor has confirmed the size


def rope_settings(config: Config, layer_type: str = "") -> Config:
    """`rope_parameters`, or the older `rope_scaling`, completed from the top level."""
    settings = config.section("rope_scaling" if config.get("rope_scaling") else "rope_parameters")
    if layer_type in settings.values:
        settings = settings.section(layer_type)
    return settings.with_defaults(
        {
            "rope_type": settings.get("type", "default"),
            "rope_theta": config.number("rope_theta", 1e4),
            "partial_rotary_factor": config.number("partial_rotary_factor", 1),
            "original_max_position_embeddings": config.count(
                "original_max_position_embeddings", config.count("max_position_embeddings")
            ),
        }
    )


def rope(settings: Config, head_dim: int, *, interleaved: bool = False) -> Rope:
    kind = settings.choice("rope_type", _TYPES)
    share = settings.number("partial_rotary_factor", 1)
    rotated = int(min(share, 1) * head_dim)
    width = head_dim if kind == "proportional" else rotated
    if share > 1 or width % 2 or not 0 < width <= _MAX_HEAD_DIM:
        raise settings.refuse("partial_rotary_factor", f"an even part of a head of {head_dim}")
    frequencies = settings.number("rope_theta") ** (-np.arange(0, width, 2) / width)
    frequencies[rotated // 2 :] = 0
    magnitude = 1.0
    if kind in ("linear", "proportional"):
        frequencies /= settings.number("factor", 1)
    elif kind in ("llama3", "yarn"):
        kept = np.clip(
            (_llama3_ramp if kind == "llama3" else _yarn_ramp)(settings, frequencies), 0, 1
        )
        frequencies *= kept + (1 - kept) / settings.number("factor")
        magnitude = _yarn_magnitude(settings) if kind == "yarn" else 1.0
    return Rope(tuple(frequencies.tolist()), interleaved, magnitude)


def yarn_gain(settings: Config, key: str | None = None) -> float:
    """YaRN's correction of attention's temperature, at the strength that `key` gives."""
    strength = settings.number(key) if key else 1
    return 1 + 0.1 * strength * math.log(max(settings.number("factor"), 1))


# A ramp is 1 or more where a frequency is kept, and 0 or less where it is divided by the factor.
def _llama3_ramp(settings: Config, frequencies: Array) -> Array:
    turns = settings.count("original_max_position_embeddings") * frequencies / math.tau
    low, high = settings.number("low_freq_factor"), settings.number("high_freq_factor")
    return _step(turns - low, high - low)


def _yarn_ramp(settings: Config, frequencies: Array) -> Array:
    pairs, theta = len(frequencies), settings.number("rope_theta")
    if theta <= 1:
        raise settings.refuse("rope_theta", "above 1")
    turns = settings.count("original_max_position_embeddings") / math.tau  # of the first pair
    first = pairs * math.log(turns / settings.number("beta_fast", 32), theta)
    last = pairs * math.log(turns / settings.number("beta_slow", 1), theta)
    if settings.flag("truncate", True):
        first, last = math.floor(first), math.ceil(last)
    first, last = max(first, 0), min(last, 2 * pairs - 1)
    return 1 - _step(np.arange(pairs) - first, last - first)


def _step(distances: Array, length: float) -> Array:
    return distances / length if length else (distances > 0).astype(float)


def _yarn_magnitude(settings: Config) -> float:
    if settings.get("mscale") and settings.get("mscale_all_dim"):
        usual = yarn_gain(settings, "mscale") / yarn_gain(settings, "mscale_all_dim")
    else:
        usual = yarn_gain(settings)
    return settings.number("attention_factor", usual)
