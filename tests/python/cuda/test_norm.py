import pytest
import torch

import tilewright as tw
from support.gpu_calls import GPU, assert_alike, compare, compare_backward, on_gpu
from tilewright.compat import flashinfer
from tilewright.norm import kernels

TYPES = [torch.float32, torch.bfloat16, torch.float16]


def operands(dtype=torch.float32, shape=(2, 3, 40)):
    return [torch.randn(size).to(dtype) for size in (shape, shape, shape[-1:])]


@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize("shape", [(2, 3, 40), (5, 37), (0, 8)], ids=str)
def test_variants(gpu, dtype, shape):
    x, other, weight = operands(dtype, shape)
    compare(gpu, tw.add_rmsnorm, x, other, weight, weight_offset=1.0)
    compare(gpu, tw.rmsnorm, x, weight, gate=other, rounding="llama")


def test_misaligned_and_strided_views(gpu):
    x = torch.randn(6, 50).bfloat16()
    compare(gpu, lambda x: tw.rmsnorm(x[:, 1:41]), x)
    compare(gpu, lambda x: tw.rmsnorm(x.T), x)


def test_in_place(gpu):
    def overwritten(x, residual, weight):
        flashinfer.fused_add_rmsnorm(x, residual, weight)
        return x, residual

    compare(gpu, overwritten, *operands())


def test_without_the_dispatcher(gpu):
    def direct(*inputs):
        return kernels.try_forward((*inputs, None, None, None), (1e-6, 0.0, 0))

    compare(gpu, direct, *operands())


def test_backward(gpu):
    leaves = [x.requires_grad_() for x in operands()]
    compare_backward(gpu, *compare(gpu, tw.add_rmsnorm, *leaves))


def test_autograd_compiler_and_graphs(real_gpu):
    leaves = [x.requires_grad_() for x in operands()]
    moved = on_gpu(leaves)

    def loss(*inputs):
        return sum(output.sin().sum() for output in tw.add_rmsnorm(*inputs))

    expected = torch.autograd.grad(loss(*leaves), leaves)
    for function in (loss, torch.compile(loss, fullgraph=True)):
        assert_alike(torch.autograd.grad(function(*moved), moved), expected)

    x, graph = torch.zeros(3, 40, device=GPU), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = tw.rmsnorm(x)
    x.normal_()
    graph.replay()
    assert_alike(y, tw.rmsnorm(x.cpu()))


def test_second_device(emulator):
    x = torch.randn(3, 8)
    y = tw.rmsnorm(x.to("cuda:1"))
    assert y.device == torch.device("cuda:1")
    torch.testing.assert_close(y.cpu(), tw.rmsnorm(x))
    with pytest.raises(ValueError, match=r"weight must be on cuda:1, .* got cuda:0"):
        tw.rmsnorm(x.to("cuda:1"), x[0].to(GPU))


def test_exhausted_memory(emulator):
    x, dy, weight = inputs = operands(shape=(4, 4096))

    def backward(x, dy, weight):
        return kernels.backward((True, True, False), dy, None, x, None, weight, None, 1e-6, 0.0)

    moved = on_gpu(inputs)
    with (
        emulator.memory_for(x, x, dy, weight, weight),
        pytest.raises(ValueError, match=r"rmsnorm: CUDA cannot allocate device memory \(\d+ bytes"),
    ):
        backward(*moved)
    compare(emulator, backward, *inputs)
