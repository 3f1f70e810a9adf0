import pytest
import torch

import tilewright as tw
from support.gpu_calls import compare
from tilewright.compat import fla, flashinfer

OFFSETS = [0, 21, 21, 40]
TENSOR_CORES = 3e-2  # the limit of bfloat16, for a float32 state that is made of such products


def draw(*shape):
    return torch.randn(shape).bfloat16()


def rule_inputs(batch, length):
    q, k, v = (draw(batch, length, 2, 64) for _ in range(3))
    return q, k, v, -torch.rand(batch, length, 2), torch.rand(batch, length, 2)


def test_delta_rule_prefill(gpu):
    options = {"cu_seqlens": OFFSETS, "use_qk_l2norm_in_kernel": True, "limit": TENSOR_CORES}
    inputs = rule_inputs(1, 40)
    compare(gpu, tw.gated_delta_rule, *inputs, **options)
    options["output_final_state"] = True
    compare(gpu, fla.chunk_gated_delta_rule, *inputs, state_v_first=True, **options)
    q, k, v, g, beta = (x[0] for x in inputs)
    compare(gpu, flashinfer.chunk_gated_delta_rule, q, k, v, g.exp(), beta, **options)


@pytest.mark.parametrize("direct", [False, True])
def test_delta_rule_updates_a_pool(gpu, monkeypatch, direct):
    if direct:  # as plain tensors go, which the emulator's are not
        monkeypatch.setattr("tilewright.gdn.operator.are_lendable", lambda _: True)
    pool, rows = torch.randn(3, 2, 64, 64), torch.tensor([2, 0])
    compare(gpu, tw.gated_delta_rule, *rule_inputs(2, 1), initial_state=pool, state_indices=rows)


def test_convolution(gpu):
    def convolve(x, *args):
        return tw.causal_conv1d(x.transpose(1, 2), *args, activation="silu", cu_seqlens=OFFSETS)

    compare(gpu, convolve, draw(1, 40, 24), draw(24, 4), draw(24))
