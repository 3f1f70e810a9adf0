"""The training loop.

All that is random in an epoch derives from the seed and the epoch's number. So the weights and the
optimiser's moments are the whole state, and a resumed run repeats an uninterrupted one exactly.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from tilewright.recommender.model import NextItemModel
from tilewright.recommender.recipe import Recipe
from tilewright.recommender.sequences import Sequences, in_batches


class Trainer:
    """Trains a new model to predict each event of `sequences` from those before it."""

    def __init__(
        self,
        sequences: Sequences,
        num_items: int,
        recipe: Recipe,
        seed: int,
        model_type: type[NextItemModel] = NextItemModel,
    ) -> None:
        self._sequences = sequences
        self._users = np.flatnonzero(sequences.lengths >= 2)
        self._seed = seed
        self.losses: list[float] = []  # the mean of each finished epoch
        with _randomness(seed, epoch=0):
            self.model = model_type(num_items, recipe)
        self._optimizer = torch.optim.AdamW(
            self.model.parameters(),
            lr=recipe.learning_rate,
            betas=(recipe.beta1, recipe.beta2),
            weight_decay=0.0,
            fused=True,
        )

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(len(self._users) / self.model.recipe.batch_size)

    def run_epoch(self, after_step: Callable[[], object] = lambda: None) -> float:
        """Takes every user once, in a random order, and returns the mean loss."""
        model, recipe, epoch = self.model.train(), self.model.recipe, len(self.losses) + 1
        total, events = 0.0, 0
        with _randomness(self._seed, epoch) as random:
            for users in in_batches(random.permutation(self._users), recipe.batch_size):
                batch, positives = self._sequences.next_item_batch(users, recipe)
                # NumPy draws integers faster than torch, and 32-bit ones fastest.
                shape = len(positives), recipe.negatives
                negatives = random.integers(model.num_items, size=shape, dtype=np.int32)
                loss = model.loss(batch, positives, torch.from_numpy(negatives))
                if not loss.isfinite():
                    raise RuntimeError(f"training failed: the loss in epoch {epoch} is not finite")
                self._optimizer.zero_grad()
                loss.backward()
                self._optimizer.step()
                total += loss.item() * len(positives)
                events += len(positives)
                after_step()
        self.losses.append(total / events)
        return self.losses[-1]

    def state(self) -> dict[str, Tensor]:
        """The weights as `model/NAME`, and the optimiser's state as `INDEX/NAME`."""
        groups = {"model": self.model.state_dict(), **self._optimizer.state_dict()["state"]}
        return {
            f"{group}/{name}": tensor
            for group, tensors in groups.items()
            for name, tensor in tensors.items()
        }

    def restore(self, state: dict[str, Tensor], losses: list[float]) -> None:
        groups: dict[str, dict[str, Tensor]] = {}
        for key, tensor in state.items():
            group, name = key.split("/")
            groups.setdefault(group, {})[name] = tensor
        self.model.load_state_dict(groups.pop("model"))
        moments = {int(index): tensors for index, tensors in groups.items()}
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": moments})
        self.losses = list(losses)


@contextmanager
def _randomness(seed: int, epoch: int) -> Iterator[np.random.Generator]:
    """Yields a NumPy generator, and seeds torch's global one (dropout's) for the block alone."""
    random = np.random.default_rng([seed, epoch])
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(random.integers(1 << 32)))
        yield random
