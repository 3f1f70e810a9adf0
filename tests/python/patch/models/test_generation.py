"""Caches: under `generate`, continued by hand, undone, and passed between patched and unpatched."""

import itertools

import pytest
import torch
from safetensors.torch import load_file
from transformers import DynamicCache
from transformers.models.qwen3_5.modeling_qwen3_5 import Qwen3_5GatedDeltaNet

import tilewright as tw
from support.tiny_models import TEXT, config_of, kernels_run, logits, pair, tiny, tokens
from support.vectors import cases

HYBRIDS = ("qwen3_next", "qwen3_5_moe_text")


def assert_generate_alike(models, ids, **options):
    options |= {"max_new_tokens": 6, "output_logits": True, "return_dict_in_generate": True}
    got, expected = (model.generate(ids, do_sample=False, **options) for model in models)
    assert torch.equal(got.sequences, expected.sequences)
    assert (torch.stack(got.logits) - torch.stack(expected.logits)).abs().max() < 1e-3


@pytest.mark.parametrize("family", [*TEXT, "qwen3_5"])
def test_greedy_search_of_a_padded_batch(family):
    ids = tokens(3, 9)
    ids[0, :8] = ids[1, :3] = 0
    assert_generate_alike(pair(family), ids, attention_mask=(ids != 0).long())


@pytest.mark.parametrize("family", HYBRIDS)
@pytest.mark.parametrize(
    "options", [{"num_beams": 3}, {"cache_implementation": "static"}, {"use_cache": False}], ids=str
)
def test_other_searches_and_caches(family, options):
    assert_generate_alike(pair(family), tokens(2, 2), **options)


def test_speculative_tokens_are_undone():
    models = pair("qwen3_5_text")
    if getattr(models[0], "_is_stateful", False):
        pytest.skip("this version of transformers cannot undo a recurrent state")
    ids = tokens(1, 5).repeat(1, 3)
    assert_generate_alike(models, ids, prompt_lookup_num_tokens=3)


@pytest.mark.parametrize("family", HYBRIDS)
@pytest.mark.parametrize("mode", [torch.no_grad, torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize("turns", ["ours alone", "in turn"])
def test_a_sequence_cut_anywhere_goes_on(family, mode, turns):
    ours, theirs = pair(family)
    models = itertools.cycle([ours] if turns == "ours alone" else [theirs, ours])
    cache, parts = DynamicCache(config=ours.config), []
    with mode():
        for ids in tokens().split([1, 1, 2, 60, 1, 1, 4], dim=1):
            parts.append(next(models)(ids, None, None, cache).logits)  # its name varies
    assert (torch.cat(parts, dim=1) - logits(theirs)).abs().max() < 1e-3


def test_the_cache_is_left_as_the_original_leaves_it():
    layers = []
    for model in pair("qwen3_5_text"):
        output = model.generate(tokens(2, 5), max_new_tokens=4, return_dict_in_generate=True)
        layers.append(vars(output.past_key_values.layers[0]))
    for name in ("conv_states", "recurrent_states", "cumulative_length_linear"):
        torch.testing.assert_close(layers[0].get(name), layers[1].get(name), rtol=0, atol=1e-4)


@torch.no_grad()
def test_packed_sequences_do_not_leak_and_the_last_goes_on():
    model = tiny("qwen3_5_text")
    ours, theirs = (m.model.layers[0].linear_attn for m in pair("qwen3_5_text"))
    x = torch.randn(1, 12, 48, generator=torch.Generator().manual_seed(0))
    cache = DynamicCache(config=model.config)
    packed = ours(x[:, :9], cache, cu_seq_lens_q=torch.tensor([0, 7, 9], dtype=torch.int32))
    got = torch.cat([packed, ours(x[:, 9:], cache)], dim=1)
    expected = torch.cat([theirs(x[:, :7]), theirs(x[:, 7:])], dim=1)
    torch.testing.assert_close(got, expected, rtol=0, atol=1e-4)


@torch.no_grad()
@pytest.mark.parametrize("case", cases("gdn", "gdn_layer"))
def test_the_layer_vector(case):
    weights, given = load_file(case.path), case.params
    x, expected = weights.pop("x"), weights.pop("y")
    config = config_of(
        "qwen3_5_text",
        hidden_size=x.shape[2],
        rms_norm_eps=given["eps"],
        linear_num_key_heads=given["num_k_heads"],
        linear_num_value_heads=given["num_v_heads"],
        linear_key_head_dim=given["head_k_dim"],
        linear_value_head_dim=given["head_v_dim"],
    )
    layer = Qwen3_5GatedDeltaNet(config, 0).eval()
    layer.load_state_dict(weights)
    tw.patch(layer)
    assert (layer(x) - expected).norm() <= given["tol_l2"] * expected.norm()
    assert set(kernels_run(lambda: layer(x))) == {"causal_conv1d", "gated_delta_rule", "rmsnorm"}
