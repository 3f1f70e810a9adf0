"""Bad input raises an error that names the operator and the argument."""

import numpy as np
import pytest
import torch

import tilewright as tw
from support.arrays import KINDS
from support.hstu_calls import converted, draw, keywords, paged, run

PLAIN = draw([6, 4], heads=3, dims=(8, 8), rab_heads=1, buckets=4)
PAGED = paged(draw([12, 7], queries=[3, 2], dims=(8, 8), num_targets=[2, 2]), 4)


def zeros(*shape):
    return np.zeros(shape, np.float32)


# The argument at fault, its value, and any others that it takes to make that a fault.
BAD_VALUES = [
    ("q", zeros(10, 24)),
    ("q", zeros()),
    ("q", zeros(11, 3, 8)),
    ("q", zeros(*[1] * 9)),
    ("q", zeros(10, 3, 0), {"k": zeros(10, 3, 0)}),
    ("k", zeros(10, 2, 8)),
    ("k", zeros(10, 3, 9)),
    ("v", zeros(9, 3, 8)),
    ("v", zeros(10, 3, 0)),
    ("v", zeros()),
    ("seq_offsets", [0, 6, 9]),  # rows past the last offset
    ("seq_offsets", [0, 6, 11]),
    ("seq_offsets", [1, 6, 10]),
    ("seq_offsets", [0, 11, 10]),
    ("seq_offsets", [0, -(2**63), 10]),
    ("seq_offsets", [[0, 6, 10]]),
    ("seq_offsets", []),
    ("seq_offsets", 10),
    ("seq_offsets_q", [0, 7, 10]),
    ("seq_offsets_q", [0, 6, 9]),
    ("seq_offsets_q", [0, 10]),
    ("seqused_q", [7, 4]),
    ("seqused_q", [6, 4], {"seqused_k": [5, 4]}),
    ("seqused_k", [6, -1]),
    ("max_seq_len", 5),
    ("max_seq_len", -1),
    ("max_seq_len", 2**62),
    ("max_seq_len", 2**64),
    ("num_targets", [7, 0]),
    ("num_targets", [0, -1]),
    ("num_targets", [2**32 + 1, 0]),
    ("num_targets", [1]),
    ("num_targets", [1, 1], {"window_size": (3, 0)}),
    ("num_contexts", [0, 5]),
    ("num_contexts", [1, 1], {"window_size": (-1, -1)}),
    ("max_attn_len", -1),
    ("max_attn_len", 2, {"window_size": (3, 0)}),
    ("contextual_seq_len", -1),
    ("min_full_attn_seq_len", -1),
    ("target_group_size", 0),
    ("scaling_seqlen", 0),
    ("alpha", np.nan),
    ("alpha", 1e39),
    ("alpha", 10**400),
    ("dropout_p", -0.1),
    ("dropout_p", 1.5),
    ("dropout_p", np.nan),
    ("dropout_seed", 2**64),
    ("scheduler", "fastest"),
    ("attn_scale", zeros(9)),
    ("attn_scale", zeros(10, 3)),
    ("func", np.zeros((1, 2, 10), np.int64)),
    ("func", np.zeros((1, 1, 9), np.int64)),
    ("rab", zeros(2, 2, 6, 6)),
    ("rab", zeros(2, 1, 6, 5)),
    ("rab", zeros(1, 1, 6, 6)),
    ("timestamps", np.zeros((2, 5), np.int64)),
    ("ts_w", zeros(0)),
    ("pos_w", zeros(12)),
]
BAD_TYPES = [
    ("q", None),
    ("q", [[[1.0]]]),
    ("q", np.zeros((10, 3, 8), np.int32)),
    ("q", np.zeros((10, 3, 8), np.uint16)),
    ("q", np.zeros((10, 3, 8), np.complex64)),
    ("k", None),
    ("rab", 1.0),
    ("seq_offsets", None),
    ("seq_offsets", "0,6,10"),
    ("seq_offsets", [0.0, 6.0, 10.0]),
    ("seq_offsets", [0, [6], 10]),
    ("seq_offsets", [0, 6, 2**70]),
    ("num_targets", np.ones(2, bool)),
    ("timestamps", zeros(2, 6)),
    ("ts_w", np.zeros(5, np.int64)),
    ("attn_scale", "0.5"),
    ("max_seq_len", 6.0),
    ("max_seq_len", None),
    ("alpha", "1"),
    ("causal", "no"),
    ("causal", None),
    ("window_size", 3),
    ("window_size", (1, 2, 3)),
    ("window_size", (1.5, 0)),
    ("dropout_seed", 1.5),
    ("paged_cache", (1, 2, 3, 4)),
    ("paged_cache", tw.PagedCache(zeros(1), None, None, None)),
    ("tuning", {"swizzle": True}),
    ("tuning", {}),
]
BAD_PAGES = [
    ("page_ids", [0, 1, 2, 3, 7]),
    ("page_ids", [0, -1, 2, 3, 4]),
    ("page_ids", [0, 2**32, 2, 3, 4]),
    ("page_ids", [0, 1, 2, 3]),
    ("page_offsets", [0, 3, 6]),
    ("page_offsets", [0, 4, 3]),
    ("page_offsets", [0, 2, 5]),
    ("page_offsets", [0, 5]),
    ("last_page_lens", [0, 1]),
    ("last_page_lens", [2, 5]),
    ("last_page_lens", [3, 1]),
    ("seq_offsets", [0, 12, 20]),
    ("kv_cache", zeros(7, 1, 4, 2, 8)),
    ("kv_cache", zeros(7, 2, 0, 2, 8)),
    ("k", zeros(19, 2, 8)),
]


def refused(error, name):
    return pytest.raises(error, match=rf"^(hstu_attention|tilewright): .*\b{name}\b")


def attend(call, kind, name, value, others=()):
    return tw.hstu_attention(**keywords(converted(call | {name: value} | dict(others), kind)))


def each(faults):
    return pytest.mark.parametrize("fault", faults, ids=lambda fault: fault[0])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("call", [PLAIN, PAGED], ids=["plain", "paged"])
def test_the_calls_are_good_until_spoiled(call, kind):
    assert np.isfinite(np.asarray(run(call, kind)["out"])).all()


@pytest.mark.parametrize("kind", KINDS)
@each(BAD_VALUES)
def test_bad_values(fault, kind):
    with refused(ValueError, fault[0]):
        attend(PLAIN, kind, *fault)


@pytest.mark.parametrize("kind", KINDS)
@each(BAD_TYPES)
def test_bad_types(fault, kind):
    with refused(TypeError, fault[0]):
        attend(PLAIN, kind, *fault)


@pytest.mark.parametrize("kind", KINDS)
@each(BAD_PAGES)
def test_bad_pages(fault, kind):
    with refused(ValueError, fault[0]):
        attend(PAGED, kind, *fault)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["k", "v", "rab", "ts_w", "pos_w", "dout"])
def test_float64_or_a_mix_of_kinds(name, kind):
    call = converted(PLAIN, kind)
    other = converted(PLAIN, "numpy" if kind == "torch" else "torch")[name]
    for spoiled in (converted(PLAIN, kind, "float64")[name], other):
        given = call | {name: spoiled}
        with refused(TypeError, name):
            tw.hstu_attention_backward(given["dout"], **keywords(given))


@pytest.mark.parametrize("kind", KINDS)
def test_a_mix_of_float_types(kind):
    call = converted(PLAIN, kind, "bfloat16") | {"v": converted(PLAIN, kind, "float16")["v"]}
    with refused(TypeError, "v"):
        tw.hstu_attention(**keywords(call))


def test_a_bad_dout():
    with refused(ValueError, "dout"):
        tw.hstu_attention_backward(zeros(10, 3, 7), **keywords(PLAIN))


def test_numpy_memory_that_is_not_plain_numbers():
    misaligned = np.frombuffer(bytes(4 * 240 + 1), np.float32, offset=1).reshape(10, 3, 8)
    in_records = np.zeros((10, 3), [("row", np.float32, 8), ("flag", np.uint8)])["row"]
    for k in (misaligned, in_records, PLAIN["k"].astype(">f4")):
        with refused((TypeError, ValueError), "k"):
            tw.hstu_attention(**keywords(PLAIN | {"k": k}))


def on_meta(tensor):
    return tensor.to("meta")


def nested(tensor):
    return torch.nested.as_nested_tensor([tensor, tensor[:1]], layout=torch.jagged)


@pytest.mark.parametrize("name", ["k", "seq_offsets", "rab"])
@pytest.mark.parametrize("spoil", [torch.Tensor.to_sparse, on_meta, nested])
def test_a_tensor_without_dense_memory(spoil, name):
    call = converted(PLAIN, "torch")
    with refused((TypeError, ValueError), name):
        tw.hstu_attention(**keywords(call | {name: spoil(call[name])}))
