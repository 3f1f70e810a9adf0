import pytest
import torch

import tilewright as tw
from support import hstu_calls
from support.gpu_calls import assert_alike, compare, compare_backward, on_gpu
from tilewright.compat import fbgemm, meta

OFFSETS = [0, 21, 21, 40]


def draw(*shape):
    return torch.randn(shape).bfloat16()


def qkv():
    return [draw(40, 2, 32) for _ in range(3)]


def both_passes(call):
    """Without autograd's engine, which needs a driver."""
    arguments = hstu_calls.keywords(call)
    return tw.hstu_attention(**arguments), tw.hstu_attention_backward(call["dout"], **arguments)


def test_uploads_lists_and_numbers(gpu):
    options = {"max_seq_len": 32, "num_targets": [2, 0, 1], "attn_scale": 0.5}
    compare(gpu, tw.hstu_attention, *qkv(), OFFSETS, **options)


def test_backward(gpu):
    leaves = [x.requires_grad_() for x in qkv()]
    got, expected = compare(gpu, tw.hstu_attention, *leaves, torch.tensor(OFFSETS), max_seq_len=32)
    compare_backward(gpu, [got], [expected])


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize(
    "options", [{"rab_heads": 1}, {"rab_heads": 2}, {"buckets": 20, "dims": (25, 50)}], ids=str
)
def test_biases_have_gradients(gpu, options, dtype):
    call = hstu_calls.draw([21, 0, 9], **options)
    compare(gpu, both_passes, hstu_calls.converted(call, "torch", dtype))


def test_takes_the_gradient_of_a_concatenation(gpu):
    def backward(joined, *inputs):
        dout = joined[:, 3:].unflatten(1, (2, 32))
        return tw.hstu_attention_backward(dout, *inputs, OFFSETS, max_seq_len=32)

    compare(gpu, backward, draw(40, 67), *qkv())


def test_paged_cache(gpu):
    call = hstu_calls.draw([40, 9], queries=[6, 4], dims=(16, 16), num_targets=[3, 4])
    call = hstu_calls.converted(hstu_calls.paged(call, 16), "torch", "float16")
    compare(gpu, tw.hstu_attention, **hstu_calls.keywords(call))


def test_autograd_compiler_and_graphs(real_gpu):
    leaves = [x.requires_grad_() for x in qkv()]
    offsets = torch.tensor(OFFSETS)
    *moved, moved_offsets = on_gpu([*leaves, offsets])

    def attend(*inputs):
        return tw.hstu_attention(*inputs, max_seq_len=32)

    expected = torch.autograd.grad(attend(*leaves, offsets).sum(), leaves)
    for function in (attend, torch.compile(attend, fullgraph=True)):
        assert_alike(torch.autograd.grad(function(*moved, moved_offsets).sum(), moved), expected)

    graph, others = torch.cuda.CUDAGraph(), torch.tensor([0, 5, 30, 40])
    with torch.no_grad(), torch.cuda.graph(graph):
        out = attend(*moved, moved_offsets)
    moved_offsets.copy_(others)
    graph.replay()
    assert_alike(out, attend(*leaves, others))


@pytest.mark.parametrize("seed", [None, 7])
def test_dropout_has_its_seed_on_the_host(gpu, seed):
    def dropped(*inputs):
        torch.manual_seed(1)
        return tw.hstu_attention(*inputs, OFFSETS, max_seq_len=32, dropout_p=0.5, dropout_seed=seed)

    compare(gpu, dropped, *qkv())


def test_metas_adapter(gpu):
    q, k, v = qkv()
    compare(gpu, meta.delta_hstu_mha, 32, 0.5, q[:4], k, v, torch.tensor([0, 21, 40]))


def test_fbgemms_adapter_reads_packed_rows(gpu):
    offsets = torch.tensor(OFFSETS, dtype=torch.int32)
    arguments = draw(40, 3, 2, 32), offsets, offsets, None, None, 21, 21
    compare(gpu, fbgemm.hstu_attn_qkvpacked_func, *arguments, window_size=(5, 2))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: on_gpu(draw(40, 2, 33))[..., 1:], "q must have rows that start on multiples"),
        (lambda x: x.float(), "q must be bfloat16 or float16 on a GPU, got float32"),
        (lambda x: x.repeat(1, 1, 8), "q must have a head size of at most 128 on a GPU, got 256"),
    ],
)
def test_refuses_by_name_and_goes_on(gpu, change, message):
    with pytest.raises(ValueError, match=f"hstu_attention: {message}"):
        tw.hstu_attention(*map(change, on_gpu(qkv())), OFFSETS, max_seq_len=32)
    compare(gpu, tw.hstu_attention, *qkv(), OFFSETS, max_seq_len=32)


def test_refuses_offsets_on_the_host(gpu):
    with pytest.raises(ValueError, match=r"seq_offsets must be on cuda:0, .* got cpu"):
        tw.hstu_attention(*on_gpu(qkv()), torch.tensor(OFFSETS), max_seq_len=32)


def test_exhausted_memory(emulator):
    inputs = [*qkv(), torch.tensor(OFFSETS)]
    moved = on_gpu(inputs)
    with (
        emulator.memory_for(*inputs, inputs[0]),
        pytest.raises(ValueError, match="hstu_attention: CUDA cannot allocate device memory"),
    ):
        tw.hstu_attention(*moved, max_seq_len=32)
    compare(emulator, tw.hstu_attention, *inputs, max_seq_len=32)
