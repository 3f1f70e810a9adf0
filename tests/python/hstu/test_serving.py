"""A score does not depend on how its history was batched, cached or paged."""

import numpy as np
import pytest

import tilewright as tw
from support.arrays import DTYPES, KINDS, assert_close
from support.core import LEVELS, core_options
from support.hstu_calls import converted, draw, keywords, offsets, paged, run, without
from support.hstu_formula import formula


def test_a_user_scores_the_same_alone_and_beside_one_ten_times_longer():
    together = draw([300, 30], num_targets=[4, 6], scaling_seqlen=64)
    alone = together | {name: together[name][300:] for name in ("q", "k", "v", "dout")}
    alone |= {"seq_offsets": [0, 30], "num_targets": [6], "max_seq_len": 30}
    assert_close(run(alone), {name: result[300:] for name, result in run(together).items()})


@pytest.mark.parametrize("options", [{}, {"max_attn_len": 20}, {"buckets": 64, "rab_heads": 1}])
def test_new_queries_on_cached_keys_equal_those_rows_of_the_full_call(options):
    full = without(draw([200, 12, 77], num_targets=[9, 12, 0], **options), "dout")
    rows = np.r_[188:200, 200:212, 277:289]
    delta = full | {"q": full["q"][rows], "seq_offsets_q": offsets([12, 12, 12])}
    assert_close(run(delta), {"out": run(full)["out"][rows]})


def serving_call():
    """Histories that end inside a page, fill their last one, and are absent."""
    lengths, queries, targets = [310, 773, 4, 49], [25, 5, 4, 49], [10, 5, 4, 0]
    return draw(lengths, queries=queries, dims=(24, 24), num_targets=targets, window_size=(-1, 0))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("page_size", [1, 48, 256])
def test_pages_equal_the_unpaged_result(page_size, dtype):
    call = serving_call()
    in_pages, expected = paged(call, page_size), {"out": formula(call)["out"]}
    for level in LEVELS:
        with core_options(max_isa=level):
            unpaged = run(without(call, "dout"), dtype=dtype)
            for kind in KINDS:
                got = run(in_pages, kind, dtype)
                assert_close(got, expected, dtype)
                assert_close(got, unpaged, "float32")


def test_a_paged_forward_works_on_tensors_with_gradients_and_only_backward_raises():
    call = converted(paged(serving_call(), 48), "torch")
    call["q"].requires_grad_()
    out = tw.hstu_attention(**keywords(call))
    with pytest.raises(ValueError, match="paged cache has no backward"):
        out.sum().backward()
