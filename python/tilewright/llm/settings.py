"""What a model's folder says about generating: generation_config.json, and config.json below it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tilewright.llm.config import read_json
from tilewright.llm.options import Options, checked_ids


@dataclass(frozen=True)
class Settings:
    bos: int | None
    eos: list[int]
    suppressed: list[int]
    sampling: dict[str, Any]  # keywords of Options, as the model's makers advise


def read_settings(folder: Path, config: dict[str, Any], vocabulary: int) -> Settings:
    path = folder / "generation_config.json"
    given = {key: value for key, value in read_optional(path).items() if value is not None}

    def ids(key: str) -> list[int]:
        values = (source.get(key) for source in (given, config, config.get("text_config") or {}))
        value: Any = next((value for value in values if value is not None), [])
        listed = value if isinstance(value, list) else [value]
        # An id that the model cannot produce needs no stopping or suppressing.
        known = (id_ for id_ in listed if type(id_) is not int or 0 <= id_ < vocabulary)
        return checked_ids(key, known, vocabulary)

    names = ("temperature", "top_k", "top_p", "min_p", "repetition_penalty")
    sampling = {name: given[name] for name in names if name in given}
    if sampling.get("top_k") == 0:  # transformers' way to say all
        del sampling["top_k"]
    if "do_sample" in given:
        sampling["temperature"] = sampling.get("temperature", 1.0) if given["do_sample"] else 0.0
    try:
        Options(**sampling)
        bos = next(iter(ids("bos_token_id")), None)
        return Settings(bos, ids("eos_token_id"), ids("suppress_tokens"), sampling)
    except ValueError as error:
        raise ValueError(f"{path if given else folder / 'config.json'}: {error}") from None


def read_optional(path: Path) -> dict[str, Any]:
    return read_json(path) if path.exists() else {}
