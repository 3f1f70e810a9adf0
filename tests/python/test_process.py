"""What depends on the state of the whole process. Each test starts its own."""

import sys

import pytest

from support.core import core_options, run_python
from tilewright import _core

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

# `attend` and `loss` have work for several threads.
PRELUDE = """
import hashlib, os, re
import numpy as np
import tilewright as tw

x = np.random.default_rng(0).standard_normal((600, 2, 32), np.float32)
ids = np.arange(600 * 64).reshape(600, 64) % 599

def attend(x=x):
    return tw.hstu_attention(x, x, x, [0, 500, 600], max_seq_len=500)

def loss(x=x):
    return tw.sampled_softmax_loss(x[:, 0], x[:, 1], ids[:, 0], ids, temperature=1.0)

def digest():
    return hashlib.sha256(attend().tobytes() + loss().tobytes()).hexdigest()

def threads_started_by(work):
    before = set(os.listdir("/proc/self/task"))
    work()
    return len(set(os.listdir("/proc/self/task")) - before)
"""


def test_numpy_users_never_import_torch():
    assert run_python(PRELUDE + "digest(); import sys; print('torch' in sys.modules)") == "False"


def test_the_variable_caps_the_level():
    source = PRELUDE + "print(tw._core.describe()['isa'], digest())"
    names = {}
    exec(PRELUDE, names)
    with core_options(max_isa="portable"):
        assert run_python(source, TILEWRIGHT_ISA="portable") == f"portable {names['digest']()}"


def test_an_unknown_level_is_an_error_that_lists_the_known_ones():
    source = PRELUDE + "try: attend()\nexcept ValueError as error: print(error)"
    message = run_python(source, TILEWRIGHT_ISA="sse9")
    assert all(word in message for word in ("TILEWRIGHT_ISA", *_core.describe()["supported_isas"]))


@on_linux
@pytest.mark.parametrize("threads", [1, 3])
def test_omp_num_threads_is_obeyed(threads):
    source = PRELUDE + "print(threads_started_by(digest))"
    assert run_python(source, OMP_NUM_THREADS=str(threads)) == str(threads - 1)


@on_linux
def test_torchs_thread_count_is_obeyed_on_any_python_thread():
    source = """
import torch
from concurrent.futures import ThreadPoolExecutor

tensor, pool = torch.from_numpy(x), ThreadPoolExecutor(1)
for threads in (1, 3):
    torch.set_num_threads(threads)
    print(threads_started_by(lambda: (attend(tensor), loss(tensor))))
print(pool.submit(threads_started_by, lambda: attend(tensor)).result())
"""
    assert run_python(PRELUDE + source, OMP_NUM_THREADS="2").split() == ["0", "2", "2"]


@on_linux
def test_a_forked_child_computes_the_same_after_its_parent_used_threads():
    source = """
import multiprocessing

assert threads_started_by(digest) == 1
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(digest).get(timeout=60) == digest())
"""
    assert run_python(PRELUDE + source, OMP_NUM_THREADS="2") == "True"


@on_linux
@pytest.mark.parametrize("first", ["torch", "tilewright"])
def test_either_import_order_leaves_one_openmp_runtime(first):
    source = """
import torch

torch.ones(512, 512) @ torch.ones(512, 512)
assert np.array_equal(attend(torch.from_numpy(x)).numpy(), attend())
with open("/proc/self/maps") as maps:
    print(*set(re.findall(r"\\S*/lib[gi]?omp[^/\\s]*", maps.read())))
"""
    runtimes = run_python(f"import {first}" + PRELUDE + source).split()
    assert len(runtimes) == 1, runtimes


def test_the_first_use_may_be_inside_a_compiled_function():
    source = """
import torch

ids = torch.from_numpy(ids)

def model(x):
    return loss(attend(x))

def gradient(function):
    leaf = torch.from_numpy(x).requires_grad_()
    return torch.autograd.grad(function(leaf), leaf)[0]

first = gradient(torch.compile(model, fullgraph=True, backend="aot_eager"))
print(torch.equal(first, gradient(model)))
"""
    assert run_python(PRELUDE + source) == "True"
