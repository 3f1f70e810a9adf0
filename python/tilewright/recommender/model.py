"""A stack of HSTU layers that reads a user's events and scores every item as the next one."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from tilewright.nn.hstu_layer import HSTULayer, drop
from tilewright.recommender.recipe import Recipe
from tilewright.recommender.sequences import Batch
from tilewright.sampled_softmax import sampled_softmax_loss

_ITEM_INIT_STD = 0.02  # the paper's
_SCORES_AT_ONCE = 1 << 24  # 64 MiB of f32, however many users and items there are


class NextItemModel(nn.Module):
    layer_type: ClassVar[type[HSTULayer]] = HSTULayer

    def __init__(self, num_items: int, recipe: Recipe) -> None:
        super().__init__()
        self.num_items = num_items
        self.recipe = recipe
        width = recipe.embedding_dim
        self.item_embeddings = nn.Parameter(torch.randn(num_items, width) * _ITEM_INIT_STD)
        self.position_embeddings = nn.Parameter(torch.randn(recipe.max_seq_len, width) / width**0.5)
        self.layers = nn.ModuleList(
            self.layer_type(
                embedding_dim=width,
                num_heads=recipe.num_heads,
                attention_dim=recipe.head_dim,
                hidden_dim=recipe.head_dim,
                max_seq_len=recipe.max_seq_len,
                dropout=recipe.dropout,
            )
            for _ in range(recipe.num_layers)
        )

    @property
    def scoring_batch_size(self) -> int:
        """How many users to give `scores` at a time."""
        return max(1, min(self.recipe.batch_size, _SCORES_AT_ONCE // self.num_items))

    def forward(self, batch: Batch) -> Tensor:
        """[T, E]: for each event, a vector that points towards the next item's embedding."""
        items = self.item_embeddings.index_select(0, batch.items)
        positions = self.position_embeddings.index_select(0, batch.positions)
        x = positions.add(items, alpha=self.recipe.embedding_dim**0.5)
        if self.training:
            x = drop(x, self.recipe.dropout)
        for layer in self.layers:
            x = layer(x, batch.offsets, batch.timestamps)
        return x

    def loss(self, batch: Batch, positives: Tensor, negatives: Tensor) -> Tensor:
        """The mean cross-entropy of each event's next item [T] among its negatives [T, M]."""
        return sampled_softmax_loss(
            self(batch),
            self.item_embeddings,
            positives,
            negatives,
            temperature=self.recipe.temperature,
        )

    @torch.no_grad()
    def scores(self, batch: Batch) -> Tensor:
        """[B, items]: cosine / temperature, after each user's last event. No user may be empty."""
        users = functional.normalize(self(batch)[batch.offsets[1:] - 1]) / self.recipe.temperature
        return users @ functional.normalize(self.item_embeddings).T
