"""The settings of a model and of its training. The defaults are the paper's, for MovieLens."""

from dataclasses import dataclass
from enum import StrEnum

EPOCHS = 101


@dataclass(frozen=True)
class Recipe:
    embedding_dim: int = 50
    num_layers: int = 2
    num_heads: int = 1
    head_dim: int = 50
    history: int = 200  # the latest events of a user that the model reads
    max_seq_len: int = 211  # above `history`, so that the request time has a slot
    dropout: float = 0.2
    temperature: float = 0.05
    negatives: int = 128
    batch_size: int = 128
    learning_rate: float = 1e-3
    beta1: float = 0.9
    beta2: float = 0.98


class Config(StrEnum):
    """The paper's two sizes of model."""

    BASE = "base"
    LARGE = "large"

    @property
    def recipe(self) -> Recipe:
        return Recipe() if self is Config.BASE else Recipe(num_layers=8, num_heads=2, head_dim=25)
