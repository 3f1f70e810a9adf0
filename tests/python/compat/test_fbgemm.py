import inspect

import pytest
import torch

from support.meta_modules import attend, offsets_of, sequences
from support.vectors import relative_error
from tilewright.compat.fbgemm import hstu_attn_qkvpacked_func, hstu_attn_varlen_func

OFFSETS = offsets_of([9, 3, 14]).int()
N = 14
BATCH = {
    **dict.fromkeys(["cu_seqlens_q", "cu_seqlens_k"], OFFSETS),
    **dict.fromkeys(["max_seqlen_q", "max_seqlen_k"], N),
    **dict.fromkeys(["seqused_q", "seqused_k", "num_contexts", "num_targets"]),
    "scaling_seqlen": -1,
}


def packed():
    torch.manual_seed(0)
    return torch.randn(26, 3, 2, 6, requires_grad=True)


def varlen(qkv, **changes):
    return hstu_attn_varlen_func(*qkv.unbind(1), **BATCH | changes)


def test_signatures_are_fbgemms():
    def signature(function):
        parameters = inspect.signature(function).parameters.values()
        return " ".join(str(p.replace(annotation=p.empty)) for p in parameters)

    batch = "cu_seqlens_q cu_seqlens_k seqused_q seqused_k max_seqlen_q max_seqlen_k"
    options = "target_group_size=1 window_size=(-1, -1) alpha=1.0 rab=None has_drab=False"
    assert signature(hstu_attn_varlen_func) == (
        f"q k v {batch} scaling_seqlen num_contexts num_targets {options} kv_cache=None "
        "page_offsets=None page_ids=None last_page_lens=None func=None quant_mode=-1"
    )
    assert signature(hstu_attn_qkvpacked_func) == (
        f"qkv {batch} scaling_seqlen=-1 num_contexts=None num_targets=None {options} func=None"
    )


@pytest.mark.parametrize(("scaling_seqlen", "divisor"), [(-1, 2), (50, 50)])
def test_default_is_no_mask_and_divides_by_the_longest_query(scaling_seqlen, divisor):
    q, k, v = packed().unbind(1)
    queries = {"cu_seqlens_q": [0, 2, 4, 6], "max_seqlen_q": 2, "scaling_seqlen": scaling_seqlen}
    out = hstu_attn_varlen_func(q[:6], k, v, **BATCH | queries)
    parts = zip(q[:6].split(2), sequences(k, OFFSETS), sequences(v, OFFSETS), strict=True)
    assert relative_error(out, torch.cat([attend(*part, 1) for part in parts]) / divisor) < 2e-5


def test_masks_bias_and_used_rows_reach_the_formula():
    qkv, rab = packed(), torch.randn(3, 1, N, N)
    used, contexts, targets = [8, 3, 12], [2, 0, 3], [4, 1, 0]
    func = torch.full((1, 1, 26 + 256), 7)
    out = varlen(
        qkv,
        seqused_q=used,
        seqused_k=used,
        num_contexts=contexts,
        num_targets=targets,
        target_group_size=2,
        window_size=(-1, 0),
        alpha=0.3,
        rab=rab,
        func=func,
    )
    for b, (rows, got) in enumerate(zip(*(sequences(x, OFFSETS) for x in (qkv, out)), strict=True)):
        n, history = used[b], used[b] - targets[b]
        i, j = torch.arange(n)[:, None], torch.arange(n)
        mask = (j <= i) & ((j < history) | ((j - history) // 2 == (i - history) // 2))
        mask = (mask | ((i < contexts[b]) & (j < history))) & (j < 7)
        expected = attend(*rows[:n].unbind(1), mask, 0.3, rab[b, :, :n, :n]) / N
        assert relative_error(got[:n], expected) < 2e-5
        assert not got[n:].any()


def test_paged_equals_unpaged():
    qkv = packed().detach()[:9]
    cache = torch.full((3, 2, 4, 2, 6), torch.nan)
    cache[2], cache[0, :, :3] = qkv[:4, 1:].transpose(0, 1), qkv[4:7, 1:].transpose(0, 1)
    one = {"cu_seqlens_k": [0, 9], "num_targets": [2], "window_size": (-1, 0)}
    pages = {"kv_cache": cache, "page_offsets": [0, 2], "page_ids": [2, 0], "last_page_lens": [3]}
    paged = varlen(qkv[6:], cu_seqlens_q=[0, 3], **one, **pages)
    assert relative_error(paged, varlen(qkv, cu_seqlens_q=[0, 9], **one)[6:]) < 1e-6


@pytest.mark.parametrize("has_drab", [False, True])
def test_rab_has_a_gradient_only_on_request(has_drab):
    rab = torch.zeros(3, 2, N, N, requires_grad=True)
    varlen(packed(), rab=rab, has_drab=has_drab).sum().backward()
    assert rab.grad.any() if has_drab else rab.grad is None


@pytest.mark.parametrize("dynamic", [None, False, True], ids=["eager", "static", "dynamic"])
def test_packed_equals_separate(dynamic):
    function = hstu_attn_qkvpacked_func
    if dynamic is not None:
        function = torch.compile(function, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    inputs = packed(), torch.randn(3, 1, N, N, requires_grad=True)
    options = {
        "seqused_q": torch.tensor([7, 3, 12]),
        "seqused_k": torch.tensor([8, 3, 12]),
        "num_contexts": torch.tensor([2, 0, 3]),
        "num_targets": torch.tensor([4, 1, 0]),
        "target_group_size": 2,
        "window_size": (-1, 0),
        "alpha": 0.3,
        "rab": inputs[1],
        "has_drab": True,
        "func": torch.full((1, 1, 26 + 256), 7),
    }
    got, expected = function(inputs[0], **BATCH | options), varlen(inputs[0], **options)
    assert torch.equal(got, expected)
    torch.testing.assert_close(*(torch.autograd.grad(out.sum(), inputs) for out in (got, expected)))


def test_packed_takes_numpy():
    out = hstu_attn_qkvpacked_func(packed().detach().numpy(), **BATCH | {"scaling_seqlen": 5})
    assert (out == varlen(packed(), scaling_seqlen=5).detach().numpy()).all()


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"quant_mode": 0}, ValueError, "FP8 is not supported: quant_mode"),
        ({"quant_mode": 3}, ValueError, "FP8 is not supported: quant_mode"),
        ({"kv_cache": torch.empty(1, dtype=torch.float8_e5m2)}, TypeError, "FP8.*kv_cache"),
        ({"has_drab": True}, ValueError, "has_drab needs rab"),
        ({"max_seqlen_q": N + 1}, ValueError, "max_seqlen_q must be"),
        ({"scaling_seqlen": 0}, ValueError, "scaling_seqlen must be"),
        ({"scaling_seqlen": None}, TypeError, "scaling_seqlen must be"),
        ({"window_size": None}, TypeError, "window_size must be"),
        ({"num_targets": [1, 1, 1]}, ValueError, "num_targets needs the causal"),
        ({"page_ids": [0]}, ValueError, "None for kv_cache, page_offsets, last_page_lens"),
    ],
)
def test_bad_arguments_are_named(changes, error, message):
    with pytest.raises(error, match=message):
        varlen(packed(), **changes)


def test_bad_packing_is_named():
    with pytest.raises(ValueError, match=r"qkv must be \[T, 3, H, D\]"):
        hstu_attn_qkvpacked_func(packed()[:, :2], **BATCH)
    with pytest.raises(TypeError, match="FP8 is not supported: qkv"):
        hstu_attn_qkvpacked_func(packed().to(torch.float8_e4m3fn), **BATCH)


@pytest.mark.parametrize(
    "changes",
    [{"cu_seqlens_q": [0, 3]}, {"cu_seqlens_k": [1, 26]}, {"max_seqlen_k": 1, "max_seqlen_q": 1}],
)
def test_errors_have_fbgemms_names(changes):
    with pytest.raises(ValueError, match=next(iter(changes))):
        hstu_attn_qkvpacked_func(packed(), **BATCH | changes)
