import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import tilewright as tw
from support.gdn_formula import delta_rule, random_states, rule_inputs
from support.torch_ops import assert_pass_opcheck, compiled
from support.vectors import cases, relative_error


def tensors(arrays):
    return {name: torch.from_numpy(x) for name, x in arrays.items()}


def tokens_of(arrays, first, end):
    return {name: x[:, first:end] for name, x in arrays.items()}


@pytest.mark.parametrize(
    ("dtype", "limit"), [("float32", 1e-5), ("float16", 1e-3), ("bfloat16", 1e-2)]
)
def test_matches_the_formula_and_leaves_the_initial_state(dtype, limit):
    arrays, start = rule_inputs(70, batch=2, dtype=dtype), random_states(2, 4, 16, 24)
    o, state = tw.gated_delta_rule(**arrays, initial_state=start)
    assert (o.dtype, state.dtype) == (np.dtype(dtype), np.float32)
    assert np.array_equal(start, random_states(2, 4, 16, 24))
    for got, expected in zip((o, state), delta_rule(**arrays, state=start), strict=True):
        assert relative_error(got, expected) < limit


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(0, 40), min_size=1, max_size=4), st.integers(1, 40), st.integers(1, 140)
)
def test_packed_sequences_equal_separate_calls(lengths, dk, dv):
    offsets = np.cumsum([0, *lengths])
    arrays = rule_inputs(offsets[-1], dk=dk, dv=dv, dtype="bfloat16")
    o, states = tw.gated_delta_rule(**arrays, cu_seqlens=offsets)
    for i in range(len(lengths)):
        alone = tw.gated_delta_rule(**tokens_of(arrays, offsets[i], offsets[i + 1]))
        assert np.array_equal(o[:, offsets[i] : offsets[i + 1]], alone[0])
        assert np.array_equal(states[i], alone[1][0])


def test_four_tokens_two_undone_then_on():
    arrays, pool = rule_inputs(30), random_states(3, 4, 16, 24)
    expected_o, expected_state = delta_rule(**arrays, state=pool[1:2])
    slot = {"initial_state": pool, "state_indices": [1]}
    tw.gated_delta_rule(**tokens_of(arrays, 0, 20), **slot)
    guesses = {name: x.copy() for name, x in tokens_of(arrays, 20, 24).items()}
    guesses["v"][:, 2:] *= -1
    last = np.empty((1, 4, 4, 16, 24), np.float32)
    tw.gated_delta_rule(**guesses, **slot, last_states=last)
    assert np.array_equal(last[0, -1], pool[1])
    pool[1] = last[0, -3]
    o, returned = tw.gated_delta_rule(**tokens_of(arrays, 22, 30), **slot)
    assert returned is pool
    assert relative_error(o, expected_o[:, 22:]) < 1e-5
    assert relative_error(pool[1:2], expected_state) < 1e-5
    assert np.array_equal(pool[::2], random_states(3, 4, 16, 24)[::2])


def test_takes_broadcast_and_transposed_tensors():
    given = tensors(rule_inputs(40, key_heads=1))
    expected = tw.gated_delta_rule(**given)
    given["q"], given["k"] = (given[name].expand(1, 40, 4, 16) for name in "qk")
    given["v"] = given["v"].permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)
    torch.testing.assert_close(tw.gated_delta_rule(**given), expected, rtol=0, atol=0)


@pytest.mark.parametrize("case", cases("gdn", "gated_delta_rule"))
def test_conformance(case):
    data = case.load()
    names = ("q", "k", "v", "g", "beta", "initial_state", "cu_seqlens")
    options = {name: case.params[name] for name in ("scale", "use_qk_l2norm_in_kernel")}
    results = tw.gated_delta_rule(**{name: data.get(name) for name in names}, **options)
    for got, expected in zip(results, (data["o"], data["final_state"]), strict=True):
        miss = np.linalg.norm(got.astype(float) - expected)
        assert miss <= case.params["tol_l2"] * np.linalg.norm(expected)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        ({"cu_seqlens": [1, 4, 9]}, ValueError, "cu_seqlens must start at 0, got 1"),
        ({"cu_seqlens": []}, ValueError, "cu_seqlens must start at 0, got no entries"),
        ({"cu_seqlens": [0, 10, 9]}, ValueError, "must not decrease, got 9 after 10"),
        ({"cu_seqlens": [0, 4, 8]}, ValueError, "must end at T = 9, got 8"),
        ({"cu_seqlens": [0.0, 4.0, 9.0]}, TypeError, "cu_seqlens must be int32 or int64"),
        (rule_inputs(9, batch=2), ValueError, "cu_seqlens needs a batch of B = 1"),
        ({"state_indices": [0, 3]}, ValueError, r"state_indices\[1\] must be in \[0, 3\)"),
        ({"state_indices": [-1, 0]}, ValueError, r"state_indices\[0\] must be in \[0, 3\)"),
        ({"state_indices": [1, 1]}, ValueError, "must all differ, got 1 twice"),
        ({"state_indices": [1]}, ValueError, r"state_indices must have shape \[n = 2\]"),
        ({"state_indices": None}, ValueError, r"initial_state must have shape \[n = 2, "),
        ({"initial_state": None}, ValueError, "state_indices needs initial_state"),
        ({"initial_state": np.zeros((3, 4, 16, 24), "bfloat16")}, TypeError, "must be float32"),
        ({"initial_state": read_only(random_states(3, 4, 16, 24))}, ValueError, "read-only"),
        (
            {"last_states": random_states(2, 2, 4, 24, 16)},
            ValueError,
            "last_states must have shape",
        ),
        ({"k": rule_inputs(8)["k"]}, ValueError, "k must have shape .*T = 9"),
        ({"v": rule_inputs(9, heads=3)["v"]}, ValueError, "multiple of q's 2 heads"),
        ({"v": rule_inputs(9, dtype="float16")["v"]}, TypeError, "v must be float32"),
        ({"q": rule_inputs(9)["q"][0]}, ValueError, r"q must have shape \[B, T, Hq, dk\]"),
        ({"g": torch.zeros(1, 9, 4)}, TypeError, "g must be a NumPy array"),
        ({"dt_bias": random_states(4)}, ValueError, "dt_bias needs A_log"),
        ({"scale": float("nan")}, ValueError, "scale must be finite"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(change, kind, message):
    pool = random_states(3, 4, 16, 24)
    call = rule_inputs(9) | {
        "cu_seqlens": [0, 4, 9],
        "state_indices": [2, 0],
        "initial_state": pool,
    }
    with pytest.raises(kind, match=f"gated_delta_rule: .*{message}"):
        tw.gated_delta_rule(**call | change)
    assert np.array_equal(pool, random_states(3, 4, 16, 24))


def test_last_states_must_lie_apart_from_the_state():
    last = random_states(1, 2, 4, 16, 24)
    with pytest.raises(ValueError, match="last_states must not overlap initial_state"):
        tw.gated_delta_rule(**rule_inputs(3), initial_state=last[:, 1], last_states=last)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_compiles_whole_with_a_pool(backend):
    def step(given, pool, slots, last):
        o, _ = tw.gated_delta_rule(
            **given, initial_state=pool, state_indices=slots, last_states=last
        )
        return o + tw.gated_delta_rule(**given)[0]

    results = []
    for function in (step, compiled(step, backend)):
        pool, last = torch.from_numpy(random_states(3, 4, 16, 24)), torch.empty(1, 2, 4, 16, 24)
        results.append(
            (function(tensors(rule_inputs(9)), pool, torch.tensor([2]), last), pool, last)
        )
    torch.testing.assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize("wrap", [lambda function: function, compiled], ids=["eager", "compiled"])
@pytest.mark.parametrize("result", [0, 1])
def test_only_backward_raises(wrap, result):
    given = tensors(rule_inputs(9))
    expected = tw.gated_delta_rule(**given)[result]
    given["beta"].requires_grad_()
    got = wrap(lambda given: tw.gated_delta_rule(**given)[result])(given)
    assert torch.equal(got, expected)
    with pytest.raises(RuntimeError, match="gated_delta_rule has no backward pass"):
        got.sum().backward()


def test_autograd_learns_of_a_state_that_was_overwritten():
    state, weight = torch.ones(1, 4, 16, 24), torch.ones((), requires_grad=True)
    product = (state * weight).sum()
    tw.gated_delta_rule(**tensors(rule_inputs(1)), initial_state=state, inplace=True)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


def test_passes_opcheck():
    given = tensors(rule_inputs(5))
    with torch.no_grad():
        assert_pass_opcheck(lambda: tw.gated_delta_rule(**given), operators=1)
