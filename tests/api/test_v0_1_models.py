"""A caller of release 0.1's kernels for language models, and of its engine. It is never edited."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

import tilewright as tw


def floats(*values):
    return np.array(values, np.float32)


def test_the_delta_rule_and_its_convolution():
    q, v = np.ones((1, 2, 1, 1), np.float32), floats(4, 8).reshape(1, 2, 1, 1)
    half, pool = np.full((1, 2, 1), 0.5, np.float32), np.zeros((3, 1, 1, 1), np.float32)
    o, _ = tw.gated_delta_rule(
        q, q, v, np.log(half), half, scale=2.0, initial_state=pool, state_indices=[1]
    )
    assert o.ravel() == pytest.approx([4, 9])
    assert pool.ravel() == pytest.approx([0, 4.5, 0])
    y, states = tw.causal_conv1d(floats([[1, 2, 3]]), floats([10, 1]), cu_seqlens=[0, 2, 3])
    assert (y.ravel().tolist(), states.ravel().tolist()) == ([1, 12, 3], [2, 3])


def test_the_norms():
    y, total = tw.add_rmsnorm(floats([1, 0]), floats([0, 7]), floats(1, 0), 0.0, weight_offset=1.0)
    assert total.tolist() == [[1, 7]]
    assert y[0] == pytest.approx([0.4, 1.4])
    assert tw.rmsnorm(total, rounding="llama")[0] == pytest.approx([0.2, 1.4])


def test_a_language_model(tmp_path):
    """Its layer adds nothing, and its head names the token after the last."""
    sizes = {"hidden_size": 8, "intermediate_size": 8, "vocab_size": 8, "num_attention_heads": 1}
    config = {"model_type": "llama", "num_hidden_layers": 1, **sizes}
    (tmp_path / "config.json").write_text(json.dumps(config))
    eye, layer = np.eye(8, dtype=np.float32), "model.layers.0"
    linears = [f"self_attn.{x}" for x in "qkvo"] + [f"mlp.{x}" for x in ("gate", "up", "down")]
    norms = ["model.norm", f"{layer}.input_layernorm", f"{layer}.post_attention_layernorm"]
    tensors = {f"{layer}.{name}_proj.weight": 0 * eye for name in linears}
    tensors |= {f"{name}.weight": eye.sum(0) for name in norms}
    tensors |= {"model.embed_tokens.weight": eye, "lm_head.weight": np.roll(eye, 1, 0)}
    save_file(tensors, tmp_path / "model.safetensors")

    llm = tw.LLM(tmp_path, precision="fp32", batch_size=2, max_length=32)
    long, stopped = llm.generate([[0], [4]], max_new_tokens=3, stop_token_ids=[6])
    assert (long.token_ids, long.finish_reason) == ([1, 2, 3], "length")
    assert (stopped.token_ids, stopped.finish_reason, stopped.text) == ([5, 6], "stop", None)
    assert llm.logits([3, 5]).argmax(1).tolist() == [4, 6]
    assert llm.score([3, 4]) == pytest.approx([-np.log1p(7 * np.exp(-(8**0.5)))], rel=1e-4)
