import json

import pytest
import torch

import tilewright as tw
from support.gpu_calls import GPU, compare, on_gpu


def moe(w):
    return tw.MoE(w_router=w[:, 0], w_gate=w, w_up=w, w_down=w, top_k=1)


def loss(h):
    return tw.sampled_softmax_loss(h[0], h[1], [0] * 32, [[1]] * 32, temperature=1.0)


@pytest.mark.parametrize(
    ("call", "start"),
    [
        (moe, r"MoE: w_\w+"),
        (lambda w: moe(w.cpu())(w[0]), "MoE: x"),
        (lambda w: moe(w.cpu()).route(w[0]), "MoE: x"),
        (tw.quantize_int8, "quantize_int8: w"),
        (loss, "sampled_softmax_loss: h"),
    ],
)
def test_operators_without_kernels(gpu, call, start):
    with pytest.raises(ValueError, match=f"{start} must be on the CPU, .* GPU kernel, got cuda:0"):
        call(torch.randn(2, 32, 32).to(GPU))


def test_mixed_devices_leave_the_gpu_usable(gpu):
    x, weight = torch.randn(3, 8), torch.randn(8)
    with pytest.raises(ValueError, match=r"rmsnorm: weight must be on cuda:0, .* got cpu"):
        tw.rmsnorm(on_gpu(x), weight)
    with pytest.raises(ValueError, match=r"rmsnorm: y must be on cpu, .* got cuda:0"):
        tw.rmsnorm(x, weight, out=on_gpu(x))
    with pytest.raises(TypeError, match="weight must be a NumPy array"):
        tw.rmsnorm(x.numpy(), on_gpu(weight))
    compare(gpu, tw.rmsnorm, x, weight)


def test_the_check_of_waiting_can_fail(gpu):
    x = on_gpu(torch.ones(2))
    for wait in (x.cpu, x.sum().item, lambda: torch.ones(2).to(GPU)):
        with gpu.no_waiting(), pytest.raises(RuntimeError, match="synchronizing"):
            wait()


def test_info_lists_the_devices(gpus, command, monkeypatch):
    rates = {"peak_gflops": {}, "tile_peak_gflops": {}, "read_gb_per_s": 1.0}
    monkeypatch.setattr("tilewright._machine.measure", lambda: rates)
    first = json.loads(command("info", "--json").out)["gpu"][0]
    assert first["capability"] >= 80
    assert f"GPU 0        {first['name']}, sm_{first['capability']}" in command("info").out


def test_a_capture_takes_a_number_but_refuses_a_list(gpu, monkeypatch):
    q, offsets = on_gpu(torch.randn(4, 1, 8).bfloat16()), on_gpu(torch.tensor([0, 4]))
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    tw.hstu_attention(q, q, q, offsets, max_seq_len=4, attn_scale=0.5)
    with pytest.raises(TypeError, match="must be a tensor while a CUDA graph is captured"):
        tw.hstu_attention(q, q, q, [0, 4], max_seq_len=4)
