"""Our layers, and patched models, after `.to("cuda")`."""

import copy
from unittest import mock

import pytest
import torch

import tilewright as tw
from support import meta_modules
from support.gpu_calls import GPU, assert_alike, compare, on_gpu
from support.layer_vectors import TOLERANCE, layer_call
from support.tiny_models import tiny
from support.vectors import cases, relative_error

OFFSETS, N = torch.tensor([0, 6, 15]), 9
SIZES = {"embedding_dim": 16, "num_heads": 2, "hidden_dim": 8, "attention_dim": 16}


@pytest.fixture(autouse=True)
def _inference():
    with torch.no_grad():
        yield


def on_either(module):
    """A function that runs `module`, or its patched or plain copy on the GPU, by its input."""
    moved = copy.deepcopy(module).to(GPU)
    return lambda x, *args: (moved if x.is_cuda else module)(x, *args)


def patched(module):
    tw.patch(module)
    return module


def tokens(count=15):
    return torch.randn(count, 16).bfloat16()


def times():
    return torch.randint(5000, (2, N)).cumsum(1)


def test_hstu_layer(gpu):
    layer = tw.nn.HSTULayer(**SIZES, max_seq_len=N).bfloat16()
    compare(gpu, on_either(layer), tokens(), OFFSETS, times())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("case", cases("hstu", "stu_layer", "research_layer"))
def test_outputs_conform_to_metas_code(gpu, case, dtype):
    layer, arguments, given = layer_call(case, dtype)
    out = layer.to(GPU)(*on_gpu(arguments))
    assert relative_error(out.cpu(), given["out"]) <= TOLERANCE[dtype]


def test_stu_layer_waits_only_to_size_its_cache(gpu):
    layer, x, lengths = tw.nn.STULayer(**SIZES).eval(), tokens(), OFFSETS.diff()
    compare(gpu, on_either(layer), x, lengths, OFFSETS, N, None)
    moved, arguments = copy.deepcopy(layer).to(GPU), (x, lengths, OFFSETS, N, None, 0, lengths - 2)
    layer(*arguments)
    moved(*on_gpu(arguments))
    compare(gpu, lambda x: (moved if x.is_cuda else layer).cached_forward(x, None), tokens(4))


def test_patched_research_layer(gpu):
    bias = meta_modules.BucketedBias(N)
    unit = patched(meta_modules.SequentialTransductionUnitJagged(16, 2, 8, 16, bias)).bfloat16()
    run, arguments = on_either(unit.eval()), (tokens(), OFFSETS, times(), torch.ones(N, N).tril())
    with mock.patch.object(type(unit), "forward") as own:
        assert_alike(run(*on_gpu(arguments)), run(*arguments))
    own.assert_not_called()


@pytest.mark.parametrize(
    ("dtype", "head", "has_library"),
    [(torch.float32, 8, True), (torch.bfloat16, 136, True), (torch.bfloat16, 8, False)],
)
def test_patch_hands_back_what_no_kernel_takes(gpu, monkeypatch, dtype, head, has_library):
    monkeypatch.setattr("tilewright._cuda.runs_kernels", lambda _: has_library)
    layer = patched(meta_modules.STULayer(16, 2, head, 16))
    with mock.patch.object(type(layer), "forward") as own:
        assert layer(on_gpu(tokens().to(dtype)), None, OFFSETS, N, None) is own.return_value


def test_patched_delta_net_and_norm(gpu):
    block = patched(tiny("qwen3_5_text").model.layers[0])
    for module in (block.input_layernorm, block.linear_attn):
        with mock.patch.object(type(module), "forward") as own:
            compare(gpu, on_either(module), torch.randn(2, 5, 48), limit=3e-2)
        own.assert_not_called()


def test_patched_experts_stay_the_models_own(gpu):
    experts = patched(tiny("qwen3_moe").model.layers[0].mlp.experts)
    with mock.patch.object(type(experts), "forward") as own:
        assert experts(on_gpu(torch.randn(3, 48)), None, None) is own.return_value
