"""Results have the same bits however the work is shared out."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.arrays import KINDS, assert_same_bits
from support.core import LEVELS, core_options
from support.hstu_calls import draw, paged, run
from tilewright import HSTUTuning
from tilewright.hstu.arguments import SCHEDULERS

# Each has work for more threads than are asked for, and sums that cross tasks.
LENGTHS = [600, 0, 130, 17, 260]
CALLS = {
    "one long sequence": draw([1100], heads=1, buckets=128),
    "shared biases": draw(LENGTHS, heads=3, rab_heads=1, buckets=128),
    "dropout": draw(LENGTHS, causal=False, dropout_p=0.3, dropout_seed=5),
    "every switch turned": draw(LENGTHS, buckets=128, tuning=HSTUTuning(True, True, False)),
    "paged": paged(draw([900, 300], queries=[200, 9], dims=(32, 32), num_targets=[150, 9]), 48),
}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", CALLS)
def test_any_thread_count_and_scheduler(name, dtype):
    with core_options(threads=1):
        expected = run(CALLS[name], dtype=dtype)
    for scheduler in SCHEDULERS:
        for threads in (2, 5):
            with core_options(threads=threads):
                got = run(CALLS[name] | {"scheduler": scheduler}, dtype=dtype)
            assert_same_bits(got, expected)


@pytest.mark.parametrize("level", LEVELS)
def test_any_thread_count_on_each_level(level):
    results = []
    for threads in (1, 3):
        with core_options(threads=threads, max_isa=level):
            results.append(run(CALLS["shared biases"], dtype="float16"))
    assert_same_bits(*results)


@pytest.mark.parametrize("kind", KINDS)
def test_calls_at_once(kind):
    calls = [draw([400, 90], buckets=64), draw([33, 250, 250], dims=(40, 8), causal=False)]
    alone = [run(call, kind) for call in calls]
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(lambda call: run(call, kind), calls * 6))
    for got, expected in zip(together, alone * 6, strict=True):
        assert_same_bits(got, expected)
