import inspect

import numpy as np
import pytest
import torch

from support.meta_modules import attend, meta_mask, offsets_of, sequences
from support.vectors import relative_error
from tilewright.compat.meta import HammerKernel, delta_hstu_mha, hstu_mha

LENGTHS, TARGETS = [9, 3, 14], torch.tensor([2, 0, 3])
OFFSETS = offsets_of(LENGTHS)
N, ALPHA = 16, 0.4


def operands(rows=26):
    torch.manual_seed(0)
    return [torch.randn(rows, 2, size, requires_grad=True) for size in (5, 5, 7)]


def last_rows(x, n):
    return torch.cat([rows[-n:] for rows in sequences(x, OFFSETS)])


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return " ".join(str(p.replace(annotation=p.empty)) for p in parameters)


def test_signatures_are_metas():
    tail = f"kernel={HammerKernel.PYTORCH!r} enable_tma=False"
    assert signature(hstu_mha) == (
        "max_seq_len alpha q k v seq_offsets causal=True dropout_pr=0.0 training=True "
        "num_targets=None attn_scale=None max_attn_len=0 contextual_seq_len=0 "
        f"min_full_attn_seq_len=0 sort_by_length=False {tail}"
    )
    assert signature(delta_hstu_mha) == (
        "max_seq_len alpha delta_q k v seq_offsets num_targets=None max_attn_len=0 "
        f"contextual_seq_len=0 {tail}"
    )


@pytest.mark.parametrize("causal", [True, False])
@pytest.mark.parametrize("scale", [None, torch.tensor(0.3)])
def test_every_argument_reaches_the_formula(causal, scale):
    qkv = operands()
    out = hstu_mha(N, ALPHA, *qkv, OFFSETS, causal, 0.0, True, TARGETS, scale, 4, 3, 2)
    parts = zip(*(sequences(x, OFFSETS) for x in qkv), TARGETS.tolist(), strict=True)
    expected = torch.cat(
        [attend(q, k, v, meta_mask(len(q), t, 4, 3, 2, causal), ALPHA) for q, k, v, t in parts]
    )
    assert relative_error(out, expected * (scale or 1 / N)) < 2e-5


@pytest.mark.parametrize("kernel", [*HammerKernel, "another package's", None])
def test_hints_change_nothing(kernel):
    arguments = N, ALPHA, *operands(), OFFSETS
    hinted = hstu_mha(*arguments, sort_by_length=True, kernel=kernel, enable_tma=True)
    assert torch.equal(hinted, hstu_mha(*arguments))


def test_dropout_applies_only_when_training():
    arguments = N, ALPHA, *operands(), OFFSETS
    assert torch.equal(hstu_mha(*arguments, dropout_pr=0.5, training=False), hstu_mha(*arguments))
    assert relative_error(hstu_mha(*arguments, dropout_pr=0.5), hstu_mha(*arguments)) > 0.1


def test_a_fixed_scale_frees_a_user_from_the_batch():
    q, k, v = operands(110)
    alone = hstu_mha(10, ALPHA, q[:10], k[:10], v[:10], [0, 10], attn_scale=0.01)
    beside = hstu_mha(100, ALPHA, q, k, v, [0, 10, 110], attn_scale=0.01)
    assert relative_error(beside[:10], alone) < 1e-6


@pytest.mark.parametrize("kind", [lambda x: x, lambda x: x.detach().numpy()], ids=["torch", "np"])
def test_delta_gives_the_last_rows_of_the_full_call(kind):
    q, k, v = operands()
    masks = {"max_attn_len": 4, "contextual_seq_len": 2}
    full = hstu_mha(N, ALPHA, q, k, v, OFFSETS, num_targets=TARGETS, **masks)
    arrays = [kind(x) for x in (last_rows(q, 3), k, v, OFFSETS, TARGETS)]
    delta = delta_hstu_mha(N, ALPHA, *arrays, **masks)
    assert type(delta) is type(arrays[0])
    assert relative_error(delta, last_rows(full, 3)) < 1e-6


def test_delta_of_no_sequences():
    assert delta_hstu_mha(N, ALPHA, *operands(0), [0]).shape == (0, 2, 7)


@pytest.mark.parametrize(
    ("rows", "offsets", "message"),
    [
        (7, OFFSETS, "same n rows"),
        (1, [0], "B = 0"),
        (3, [], "seq_offsets"),
        (12, OFFSETS, "3 keys.*delta_q"),
    ],
)
def test_delta_refuses_queries_that_do_not_fit(rows, offsets, message):
    q, k, v = operands()
    with pytest.raises(ValueError, match=message):
        delta_hstu_mha(N, ALPHA, q[:rows], k, v, offsets)


@pytest.mark.parametrize("function", [hstu_mha, delta_hstu_mha])
def test_fp8_is_refused_by_name(function):
    q, k, v = operands()
    with pytest.raises(TypeError, match="FP8 is not supported: k"):
        function(N, ALPHA, q, k.to(torch.float8_e4m3fn), v, OFFSETS)
    with pytest.raises(TypeError, match="FP8"):
        function(N, ALPHA, *[np.zeros((26, 2, 5), "float8_e5m2")] * 3, OFFSETS)


@pytest.mark.parametrize("dynamic", [False, True])
def test_compiles_whole(dynamic):
    def both(q, k, v, offsets, n):
        full = hstu_mha(n, ALPHA, q, k, v, offsets, num_targets=TARGETS)
        return full[:6] + delta_hstu_mha(n, ALPHA, q[:6], k, v, offsets)

    compiled = torch.compile(both, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    qkv = operands()
    got, expected = compiled(*qkv, OFFSETS, N), both(*qkv, OFFSETS, N)
    assert torch.equal(got, expected)
    torch.testing.assert_close(*(torch.autograd.grad(out.sum(), qkv) for out in (got, expected)))
