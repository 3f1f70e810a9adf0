"""The peers' results, through the peers' entry points."""

import ml_dtypes
import numpy as np
import pytest
import torch

from support.vectors import cases, relative_error
from tilewright.compat import fbgemm, meta

TOLERANCE = {"float32": 2e-5, "float16": 2e-3, "bfloat16": 1.5e-2}
OPERANDS = ("q", "k", "v", "rab", "kv_cache", "dout")
CASES = cases("hstu", "hstu_mha", "delta_hstu_mha", "hstu_attn_varlen_func")


def pick(source, *names):
    return {name: source[name] for name in names if source.get(name) is not None}


def call(params, given):
    qkv = given["q"], given["k"], given["v"]
    n, alpha, offsets = params["max_seq_len"], params["alpha"], given["seq_offsets"]
    if params["op"] == "hstu_attn_varlen_func":
        return fbgemm.hstu_attn_varlen_func(
            *qkv,
            given.get("seq_offsets_q", offsets),
            offsets,
            given.get("seqused_q"),
            given.get("seqused_k"),
            params.get("max_seqlen_q", n),
            n,
            params.get("scaling_seqlen", -1),
            given.get("num_contexts"),
            given.get("num_targets"),
            alpha=alpha,
            has_drab="drab" in given,
            **pick(params, "target_group_size", "window_size"),
            **pick(given, "rab", "kv_cache", "page_offsets", "page_ids", "last_page_lens", "func"),
        )
    masks = pick(params, "max_attn_len", "contextual_seq_len") | pick(given, "num_targets")
    if params["op"] == "delta_hstu_mha":
        return meta.delta_hstu_mha(n, alpha, *qkv, offsets, **masks)
    more = pick(params, "causal", "min_full_attn_seq_len") | pick(given, "attn_scale")
    return meta.hstu_mha(n, alpha, *qkv, offsets, **masks, **more)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("case", CASES)
def test_torch_results_and_gradients(case, dtype):
    given = {name: torch.from_numpy(array) for name, array in case.load().items()}
    for name in pick(given, *OPERANDS):
        given[name] = given[name].to(getattr(torch, dtype)).requires_grad_(name != "dout")

    got = {"out": call(case.params, given)}
    if "dout" in given:
        got["out"].backward(given["dout"])
        got |= {f"d{name}": x.grad for name, x in pick(given, "q", "k", "v", "rab").items()}

    for name, expected in given.items():
        if expected.dtype == torch.float64:
            assert relative_error(got[name], expected) <= TOLERANCE[dtype], name


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("case", CASES)
def test_numpy_results(case, dtype):
    given = case.load()
    kind = np.dtype(getattr(ml_dtypes, dtype, dtype))
    given |= {name: x.astype(kind) for name, x in pick(given, *OPERANDS).items()}
    out = call(case.params, given)
    assert out.dtype == kind
    assert relative_error(out, given["out"]) <= TOLERANCE[dtype]
