"""Batches, the metrics, and the agreement of the fused and the plain form."""

from dataclasses import replace
from math import log2

import numpy as np
import pytest
import torch

from support.vectors import relative_error
from tilewright.bench.plain_recipe import MODELS, epoch_runners
from tilewright.recommender.evaluation import evaluate, gains
from tilewright.recommender.log import read_log
from tilewright.recommender.model import NextItemModel
from tilewright.recommender.recipe import Config, Recipe
from tilewright.recommender.sequences import Sequences
from tilewright.recommender.training import Trainer

SHORT = Recipe(history=3, max_seq_len=5)


def sequences(*users):
    """Item i is always taken at time 10 i."""
    items = np.array([item for user in users for item in user])
    return Sequences(np.cumsum([0, *map(len, users)]), items, 10 * items)


def test_a_batch_holds_the_latest_events_and_the_time_of_the_next():
    batch, following = sequences([1, 2, 3, 4, 5], [9], [6, 7]).next_item_batch(
        np.array([2, 0]), SHORT
    )
    assert batch.items.tolist() == [6, 2, 3, 4]
    assert following.tolist() == [7, 3, 4, 5]
    assert batch.positions.tolist() == [0, 0, 1, 2]
    assert batch.offsets.tolist() == [0, 1, 4]
    assert batch.timestamps.tolist() == [[60, 70, 0, 0, 0], [20, 30, 40, 50, 0]]


@pytest.mark.parametrize(("at", "request_time"), [(None, 40), (99, 99)])
def test_a_request_follows_the_last_event(at, request_time):
    batch = sequences([1, 2, 3, 4]).request_batch(np.array([0]), at, SHORT)
    assert batch.items.tolist() == [2, 3, 4]
    assert batch.timestamps.tolist() == [[20, 30, 40, request_time, 0]]


def test_the_last_event_of_each_user_is_held_out():
    kept = sequences([], [1, 2, 3], [4], [], [5, 6]).without_last()
    assert kept.items.tolist() == [1, 2, 5]
    assert kept.lengths.tolist() == [0, 2, 0, 0, 1]


@pytest.mark.parametrize(
    ("ahead", "tied", "hit", "gain"),
    [
        (0, 0, 1, 1),
        (9, 0, 1, 1 / log2(11)),
        (10, 0, 0, 0),
        (8, 3, 0.5, (1 / log2(10) + 1 / log2(11)) / 4),
        (0, 99, 0.1, sum(1 / log2(rank + 1) for rank in range(1, 11)) / 100),
    ],
)
def test_ties_share_their_places_evenly(ahead, tied, hit, gain):
    scores = torch.tensor([[1.0] + [2.0] * ahead + [1.0] * tied + [0.0] * 5])
    rivals = torch.arange(scores.shape[1])[None] > 0
    assert gains(scores, torch.tensor([0]), rivals)[0].tolist() == pytest.approx([hit, gain])


def test_popularity_ignores_test_events_and_the_input_history():
    # The training counts are 3, 2, 1, 0, 0. Once seen items are gone, the first user's target ties
    # for first, the second's ties for second, and the repeat of the third leads. One is untested.
    log = sequences([0, 1, 2, 4], [0, 1, 3], [0, 0], [4])
    tie = (1 + 1 / log2(3)) / 2, (1 / log2(3) + 1 / log2(4)) / 2
    expected = {"hr@10": 1.0, "ndcg@10": (sum(tie) + 1) / 3}
    assert evaluate(NextItemModel(5, SHORT), log)["popularity"] == pytest.approx(expected)


def test_metrics_do_not_depend_on_the_batch_size(ring_log):
    log = read_log(ring_log)
    model = Trainer(log.sequences, len(log.items), Recipe(), seed=0).model
    whole = evaluate(model, log.sequences)
    model.recipe = replace(model.recipe, batch_size=7)
    for ranking, metrics in evaluate(model, log.sequences).items():
        assert metrics == pytest.approx(whole[ranking])


@pytest.mark.parametrize("config", Config)
def test_both_forms_have_the_same_loss_and_gradients(ring_log, config):
    log = read_log(ring_log)
    batch, positives = log.sequences.next_item_batch(np.arange(40), config.recipe)
    generator = torch.Generator().manual_seed(0)
    negatives = torch.randint(len(log.items), (len(positives), 128), generator=generator)
    results = []
    for model_type in MODELS.values():
        model = Trainer(log.sequences, len(log.items), config.recipe, 0, model_type).model.eval()
        loss = model.loss(batch, positives, negatives)
        results.append([loss, *torch.autograd.grad(loss, list(model.parameters()))])
    assert max(map(relative_error, *results)) < 1e-3


def test_both_forms_train_alike(ring_log):
    log = read_log(ring_log)
    runners = epoch_runners(log.sequences, len(log.items))
    fused, plain = ([runners[form]() for _ in range(2)] for form in ("fused", "plain"))
    assert fused == pytest.approx(plain, rel=1e-2)
    assert fused[1] < 0.95 * fused[0]
