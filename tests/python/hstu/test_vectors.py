"""Conformance to the results of the peers' own reference code."""

import numpy as np
import pytest

from support.arrays import DTYPES, KINDS, assert_close, type_name
from support.core import LEVELS, core_options
from support.hstu_calls import run, without
from support.hstu_formula import formula
from support.vectors import cases, relative_error

CASES = cases("hstu", "hstu_mha", "delta_hstu_mha", "hstu_attn_varlen_func", "bucketed_bias")


def read(case):
    """The call, and the results that are expected of it."""
    tensors, params = case.load(), case.params
    expected = {name: array for name, array in tensors.items() if array.dtype == np.float64}
    options = without(params, "op", "num_buckets", "max_seqlen_q")
    call = without(tensors, *expected) | {n: x for n, x in options.items() if x is not None}
    if params["op"] == "delta_hstu_mha":
        batch = len(call["seq_offsets"]) - 1
        call["seq_offsets_q"] = np.arange(batch + 1) * (len(call["q"]) // batch)
    if params["op"] == "hstu_attn_varlen_func":
        call.setdefault("window_size", (-1, -1))
        if call.get("scaling_seqlen", -1) == -1:
            call["scaling_seqlen"] = params["max_seqlen_q"]
    return call, expected


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("case", CASES)
def test_conforms(case, kind, dtype, level):
    call, expected = read(case)
    with core_options(max_isa=level):
        got = run(call, kind, dtype)
    assert_close({name: got[name] for name in expected}, expected, dtype)
    assert {type_name(result) for result in got.values()} == {dtype}


@pytest.mark.parametrize(
    "case", [c for c in CASES if not c.values[0] or "dq" in c.values[0].load()]
)
def test_the_formula_of_the_other_tests_conforms(case):
    call, expected = read(case)
    got = formula(call)
    for name in expected:
        assert relative_error(got[name], expected[name]) < 1e-6, name
