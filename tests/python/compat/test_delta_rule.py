import numpy as np
import pytest
import torch

from support.arrays import KINDS, as_float32, convert
from support.gdn_formula import delta_rule, random_states, rule_inputs
from support.vectors import cases, relative_error
from tilewright.compat import fla, flashinfer, hpc101

ARRAYS, START = rule_inputs(70), random_states(1, 4, 16, 24)
OUT, STATE = delta_rule(**ARRAYS, state=START)


def as_kind(kind, *arrays):
    return [convert(np.ascontiguousarray(x), kind, "float32") for x in arrays]


def assert_results(got, expected):
    for pair in zip(got, expected, strict=True):
        assert relative_error(*pair) < 2e-5


@pytest.mark.parametrize("kind", KINDS)
def test_fla_in_both_positional_orders(kind):
    q, k, v, g, beta, start = as_kind(kind, *ARRAYS.values(), START)
    assert_results(fla.chunk_gated_delta_rule(q, k, v, g, beta, None, start, True), (OUT, STATE))
    recurrent = fla.fused_recurrent_gated_delta_rule(
        q, k, v, g, None, None, beta, None, start, True
    )
    assert_results(recurrent, (OUT, STATE))
    assert fla.chunk_gated_delta_rule(q, k, v, g, beta, chunk_size=64)[1] is None


@pytest.mark.parametrize("kind", KINDS)
def test_fla_with_v_first_states(kind):
    *arrays, start = as_kind(kind, *ARRAYS.values(), START.mT)
    o, state = fla.chunk_gated_delta_rule(
        *arrays, initial_state=start, output_final_state=True, state_v_first=True
    )
    assert_results((o, state), (OUT, STATE.mT))
    assert as_float32(state).flags.c_contiguous


def test_fla_with_raw_gates():
    a, b = ARRAYS["g"] * 20, ARRAYS["beta"] * 4 - 2
    a_log, dt_bias = random_states(2, 4)
    gates = {"g": -np.exp(a_log) * np.logaddexp(0, a + dt_bias), "beta": 2 / (1 + np.exp(-b))}
    got = fla.chunk_gated_delta_rule(
        **ARRAYS | {"g": a, "beta": b},
        output_final_state=True,
        use_gate_in_kernel=True,
        A_log=a_log,
        dt_bias=dt_bias,
        use_beta_sigmoid_in_kernel=True,
        allow_neg_eigval=True,
    )
    assert_results(got, delta_rule(**ARRAYS | gates))


def test_fla_recurrent_needs_no_gates_and_refuses_those_per_channel():
    q, k, v, g, _ = ARRAYS.values()
    got = fla.fused_recurrent_gated_delta_rule(q, k, v, output_final_state=True)
    assert_results(got, delta_rule(q, k, v, 0 * g, 0 * g + 1))
    with pytest.raises(ValueError, match="gk is not supported"):
        fla.fused_recurrent_gated_delta_rule(q, k, v, gk=k)
    with pytest.raises(ValueError, match="use_gate_in_kernel needs A_log"):
        fla.fused_recurrent_gated_delta_rule(q, k, v, g, use_gate_in_kernel=True)


@pytest.mark.parametrize("kind", KINDS)
def test_flashinfer(kind):
    unbatched = [x[0] for x in (ARRAYS | {"g": np.exp(ARRAYS["g"])}).values()]
    *arrays, start, output = as_kind(kind, *unbatched, START.mT, 0 * OUT[0])
    options = {"initial_state": start, "cu_seqlens": [0, 70]}
    assert_results([flashinfer.chunk_gated_delta_rule(*arrays, **options)], [OUT[0]])
    o, state = flashinfer.chunk_gated_delta_rule(
        *arrays, **options, output_final_state=True, output=output, output_state=start
    )
    assert o is output
    assert state is start
    assert_results((o, state), (OUT[0], STATE.mT))


def test_flashinfer_results_do_not_pass_for_constants():
    q, k, v = (torch.from_numpy(ARRAYS[name][0]) for name in "qkv")
    o = flashinfer.chunk_gated_delta_rule(q.requires_grad_(), k, v)
    with pytest.raises(RuntimeError, match="no backward pass"):
        o.sum().backward()


@pytest.mark.parametrize("kind", KINDS)
def test_the_lab_takes_sums_that_restart_every_64_tokens(kind):
    sums = np.concatenate([part.cumsum(1) for part in np.split(ARRAYS["g"], [64], 1)], 1)
    *arrays, start = as_kind(kind, *(ARRAYS | {"g": sums}).values(), START)
    assert_results(hpc101.gdn_prefill_forward(*arrays, None, start), (OUT, STATE))


@pytest.mark.parametrize("case", cases("gdn", "gated_delta_rule"))
def test_the_labs_conformance(case):
    data = case.load()
    if "g_cumsum" not in data:
        pytest.skip("not one of the lab's cases")
    names = ("q", "k", "v", "g_cumsum", "beta", "A", "initial_state")
    results = hpc101.gdn_prefill_forward(*map(data.get, names))
    for got, name in zip(results, ("o", "final_state"), strict=True):
        np.testing.assert_allclose(
            as_float32(got), data[name], case.params["rtol"], case.params["atol"]
        )
