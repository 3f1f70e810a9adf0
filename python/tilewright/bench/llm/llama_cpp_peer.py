"""llama.cpp on a Q4_0 model of given shapes, in a process of its own.

Two OpenMP teams in one process would make libgomp put the peer's threads to sleep at each barrier.
The child runs this file as a script, and answers one line of JSON at a time.
"""

import ctypes
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

_CONTEXT = 512


@contextmanager
def settings(config: dict[str, Any], path: Path, threads: int) -> Iterator[dict[str, Any]]:
    """A function run(prompt tokens, steps) for each of its settings, if it is installed."""
    if not (find_spec("llama_cpp") and find_spec("gguf")):
        yield {}
        return
    _write_gguf(config, path)
    # OMP_PROC_BIND has tied this thread to one core, and a child would inherit that.
    tasks = Path("/proc/self/task").iterdir()
    cores = set().union(*(os.sched_getaffinity(int(task.name)) for task in tasks))
    command = [sys.executable, "-P", __file__, str(path), str(threads), *map(str, cores)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as child:

        def run(flash: bool, prompt: int, steps: int) -> None:
            assert child.stdin
            assert child.stdout
            print(json.dumps([flash, prompt, steps]), file=child.stdin, flush=True)
            if not child.stdout.readline():
                raise RuntimeError("llama.cpp has stopped")

        run(False, 1, 0)  # waits until it has loaded
        yield {"llama.cpp": partial(run, False), "llama.cpp flash": partial(run, True)}


def _write_gguf(config: dict[str, Any], path: Path) -> None:
    """With the types that `llama-quantize ... Q4_0` chooses for a model with a tied head."""
    gguf = import_module("gguf")
    width, hidden = config["hidden_size"], config["intermediate_size"]
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
    writer = gguf.GGUFWriter(path, "llama", use_temp_file=True)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(hidden)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(kv_heads)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    random = np.random.default_rng(0)

    def add(name: str, outputs: int, inputs: int, kind: str = "Q4_0") -> None:
        values, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]
        blocks = np.frombuffer(bytearray(random.bytes(outputs * inputs // values * size)), np.uint8)
        # A block's f16 scale is its first two bytes, or in Q6_K its last.
        scales = blocks.view(np.float16).reshape(-1, size // 2)[:, -1 if kind == "Q6_K" else 0]
        scales[:] = (
            random.choice([-1, 1], len(scales)) * inputs**-0.5 / (5 if kind == "Q4_0" else 100)
        )
        writer.add_tensor(
            f"{name}.weight", blocks.reshape(outputs, -1), raw_dtype=gguf.GGMLQuantizationType[kind]
        )

    add("token_embd", config["vocab_size"], width, "Q8_0" if width % 256 else "Q6_K")
    writer.add_tensor("output_norm.weight", np.ones(width, np.float32))
    for layer in range(config["num_hidden_layers"]):
        for name in ("attn_norm", "ffn_norm"):
            writer.add_tensor(f"blk.{layer}.{name}.weight", np.ones(width, np.float32))
        kv = width // heads * kv_heads
        outputs = {"attn_q": width, "attn_k": kv, "attn_v": kv, "attn_output": width}
        for name, rows in (outputs | {"ffn_gate": hidden, "ffn_up": hidden}).items():
            add(f"blk.{layer}.{name}", rows, width)
        add(f"blk.{layer}.ffn_down", width, hidden)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _serve(path: str, threads: int, cores: list[int]) -> None:
    """As llama-bench does, through the C interface and with no sampling."""
    os.sched_setaffinity(0, cores)
    llama = import_module("llama_cpp")
    import_module("llama_cpp._logger").set_verbose(False)
    llama.llama_backend_init()
    model = llama.llama_model_load_from_file(os.fsencode(path), llama.llama_model_default_params())
    contexts = []
    for flash in (0, 1):
        options = llama.llama_context_default_params()
        options.n_ctx = options.n_batch = options.n_ubatch = _CONTEXT
        options.n_threads = options.n_threads_batch = threads
        options.flash_attn_type = flash
        contexts.append(llama.llama_init_from_model(model, options))
    tokens = (ctypes.c_int32 * _CONTEXT)(*range(_CONTEXT))
    for line in sys.stdin:
        flash, prompt, steps = json.loads(line)
        llama.llama_memory_clear(llama.llama_get_memory(contexts[flash]), False)
        for count in (prompt, *[1] * steps):
            if llama.llama_decode(contexts[flash], llama.llama_batch_get_one(tokens, count)):
                sys.exit("llama_decode failed")
        print(flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1], int(sys.argv[2]), [int(core) for core in sys.argv[3:]])
