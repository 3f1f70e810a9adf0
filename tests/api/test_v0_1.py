"""A caller of release 0.1. It is never edited: a later release that fails it has broken users."""

import math

import numpy as np
import pytest
import torch

import tilewright as tw


def silu(z):
    return z / (1 + math.exp(-z))


def ones(*shape):
    return np.ones(shape, np.float32)


def keys_seen(**options):
    """Each row's count of visible keys, in sequences of 5 and 2 whose weights are all SiLU(1)."""
    x = ones(7, 1, 1)
    out = tw.hstu_attention(x, x, x, np.array([0, 5, 7]), max_seq_len=8, **options)
    return pytest.approx((out[:, 0, 0] * 8 / silu(1)).tolist(), rel=1e-4)


def test_masks_and_scales():
    assert keys_seen() == [1, 2, 3, 4, 5, 1, 2]
    assert keys_seen(causal=False, scheduler="per_head") == [5, 5, 5, 5, 5, 2, 2]
    assert keys_seen(num_targets=[3, 0], scheduler="even_split") == [1, 2, 3, 3, 3, 1, 2]
    assert keys_seen(max_attn_len=1, scheduler="round_robin") == [1, 2, 2, 2, 2, 1, 2]
    assert keys_seen(max_attn_len=1, min_full_attn_seq_len=1) == [1, 2, 2, 2, 5, 1, 2]
    assert keys_seen(contextual_seq_len=1, scheduler="dynamic") == [5, 2, 3, 4, 5, 2, 2]
    assert keys_seen(window_size=(0, 1)) == [2, 2, 2, 2, 1, 2, 1]
    assert keys_seen(num_contexts=[1, 0]) == [5, 2, 3, 4, 5, 1, 2]
    assert keys_seen(num_targets=[4, 0], target_group_size=2) == [1, 2, 3, 2, 3, 1, 2]
    assert keys_seen(func=np.full((1, 1, 7), 3)) == [1, 2, 3, 3, 3, 1, 2]
    assert keys_seen(seqused_q=[2, 1], seqused_k=[4, 2]) == [3, 4, 0, 0, 0, 2, 0]
    assert keys_seen(attn_scale=0.25) == [2, 4, 6, 8, 10, 2, 4]
    assert keys_seen(scaling_seqlen=4, tuning=tw.HSTUTuning(swizzle=True)) == [2, 4, 6, 8, 10, 2, 4]
    assert keys_seen(dropout_p=1.0, dropout_seed=0) == [0] * 7


def test_biases_and_gradients():
    x = ones(1, 1, 1)
    bias = tw.TimeBias(timestamps=np.array([[0]]), ts_w=2 * ones(1), pos_w=4 * ones(1))
    options = {"max_seq_len": 1, "alpha": 0.25, "rab": ones(1, 1, 1, 1), "time_bias": bias}
    assert tw.hstu_attention(x, x, x, [0, 1], **options).item() == pytest.approx(silu(2), rel=1e-4)

    gradients = tw.hstu_attention_backward(x, x, x, x, [0, 1], **options)
    assert isinstance(gradients, tw.HSTUGradients)
    assert gradients.dv.item() == pytest.approx(silu(2), rel=1e-4)
    slope = 0.25 * (silu(2.001) - silu(1.999)) / 0.002
    for name in ("dq", "dk", "drab", "d_ts_w", "d_pos_w"):
        assert getattr(gradients, name).item() == pytest.approx(slope, rel=1e-4)


def test_a_candidate_against_a_paged_history():
    x = ones(1, 1, 1)
    cache = tw.PagedCache(
        kv_cache=ones(2, 2, 4, 1, 1), page_offsets=[0, 2], page_ids=[1, 0], last_page_lens=[3]
    )
    out = tw.hstu_attention(
        x, x, x, [0, 8], max_seq_len=8, seq_offsets_q=[0, 1], num_targets=[1], paged_cache=cache
    )
    assert out.item() == pytest.approx(silu(1), rel=1e-4)


def test_torch_autograd():
    x, v = torch.ones(2, 1, 1), torch.ones(2, 1, 1, requires_grad=True)
    tw.hstu_attention(x, x, v, torch.tensor([0, 2]), max_seq_len=2).sum().backward()
    assert v.grad.flatten().tolist() == pytest.approx([silu(1), silu(1) / 2], rel=1e-4)


def test_the_loss():
    table = np.eye(2, dtype=np.float32)
    args = (3 * table[:1], table, np.array([0]), np.array([[1, 0]]))
    loss = tw.sampled_softmax_loss(*args, temperature=0.5)
    assert float(loss) == pytest.approx(math.log1p(math.exp(-2)), rel=1e-4)

    loss, dh, dtable = tw.sampled_softmax_loss_backward(*args, temperature=3.0, normalize=False)
    miss = 1 / (1 + math.e)
    assert float(loss) == pytest.approx(-math.log(1 - miss), rel=1e-4)
    assert dh == pytest.approx(np.array([[-miss, miss]]) / 3, rel=1e-4)
    assert dtable == pytest.approx(np.array([[-miss, 0], [miss, 0]]), rel=1e-4)


def test_errors():
    x = ones(2, 1, 1)
    with pytest.raises(ValueError, match="seq_offsets"):
        tw.hstu_attention(x, x, x, [0, 1], max_seq_len=2)
    with pytest.raises(TypeError, match="seq_offsets"):
        tw.hstu_attention(x, x, x, [0.0, 2.0], max_seq_len=2)
