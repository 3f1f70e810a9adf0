"""A model's JSON files, and their values with types checked: people edit them by hand."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_MAX_COUNT = 2**31 - 1  # the engine's sizes are ints
_MAX_NUMBER = 3.4e38  # and its numbers floats
_MAX_LAYERS = 4096  # thirty times the deepest published model; each is described before any check


def read_json(path: Path) -> dict[str, Any]:
    try:
        values = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(values, dict):
        raise ValueError(f"{path} must hold a JSON object, got {type(values).__name__}")
    return values


@dataclass(frozen=True)
class Config:
    """One JSON object. A method's `default` stands for a key that is absent or null."""

    values: Mapping[str, Any]
    where: str = "config.json: "  # opens each message, and ends with the path to this object

    def with_defaults(self, defaults: Mapping[str, Any]) -> "Config":
        """These stand for absent keys only: as in transformers, a null overrides them."""
        return Config({**defaults, **self.values}, self.where)

    def with_changes(self, changes: Mapping[str, Any]) -> "Config":
        return Config({**self.values, **changes}, self.where)

    def get(self, key: str, default: Any = None) -> Any:
        value = self.values.get(key)
        return default if value is None else value

    def refuse(self, key: str, expected: str) -> ValueError:
        got = json.dumps(self.values[key], ensure_ascii=False) if key in self.values else "nothing"
        return ValueError(f"{self.where}{key} must be {expected}, got {got}")

    def count(
        self, key: str, default: int | None = None, *, least: int = 1, most: int = _MAX_COUNT
    ) -> int:
        value = self.get(key, default)
        if type(value) not in (int, float) or not least <= value <= most or value % 1:
            raise self.refuse(key, f"an integer in [{least}, {most}]")
        return int(value)

    def number(self, key: str, default: float | None = None) -> float:
        value = self.get(key, default)
        if type(value) not in (int, float) or not 0 < value <= _MAX_NUMBER:
            raise self.refuse(key, "a positive number")
        return float(value)

    def flag(self, key: str, default: bool = False) -> bool:
        value = self.get(key, default)
        if value not in (True, False):
            raise self.refuse(key, "true or false")
        return bool(value)

    def choice(self, key: str, known: Collection[Any], default: Any = None) -> Any:
        """Text is taken in any letter case."""
        given = self.get(key, default)
        value = given.lower() if isinstance(given, str) else given
        if value not in tuple(known):
            raise ValueError(
                f"{self.where}{key} {json.dumps(given, ensure_ascii=False)} is not supported; "
                f"use a model with one of: {', '.join(map(str, known))}"
            )
        return value

    def items(self, key: str) -> list[Any]:
        value = self.get(key, [])
        if not isinstance(value, list):
            raise self.refuse(key, "a list")
        return value

    def section(self, key: str) -> "Config":
        value = self.get(key, {})
        if not isinstance(value, dict):
            raise self.refuse(key, "an object")
        return Config(value, f"{self.where}{key}.")

    @property
    def width(self) -> int:
        return self.count("hidden_size")

    @property
    def layers(self) -> int:
        return self.count("num_hidden_layers", most=_MAX_LAYERS)

    def layer_types(self, known: Collection[str], default: list[str]) -> list[str]:
        given = self.items("layer_types") or default
        if len(given) != self.layers:
            raise self.refuse("layer_types", f"a list of num_hidden_layers = {self.layers} names")
        return [self.with_changes({"layer_types": x}).choice("layer_types", known) for x in given]
