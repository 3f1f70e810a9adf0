"""Each family's results, patched against unpatched, and what the report says."""

import pytest
import torch

import tilewright as tw
from support.tiny_models import TEXT, VISION, kernels_run, logits, pair, tiny, tokens
from support.torch_ops import compiled
from support.vectors import relative_error

HYBRID = "qwen3_5_moe_text"
OPERATORS = {
    "RMSNorm": ("rmsnorm",),
    "Experts": ("moe_experts",),
    "GatedDeltaNet": ("causal_conv1d", "gated_delta_rule"),
}


def named(model, *parts):
    kinds = {name: type(module).__name__ for name, module in model.named_modules()}
    return [name for name, kind in kinds.items() if any(part in kind for part in parts)]


@pytest.mark.parametrize("family", [*TEXT, *VISION])
def test_every_known_layer_runs_on_our_kernels_with_the_same_logits(family):
    model, other = tiny(family), tiny(family)
    expected = logits(model)
    report = tw.patch(model)
    assert (report.replaced, report.skipped) == (named(model, *OPERATORS), {})
    assert (logits(model) - expected).abs().max() < 1e-3

    called = []
    for name in report.replaced:
        model.get_submodule(name).register_forward_hook(lambda *_, name=name: called.append(name))
    counts = kernels_run(lambda: logits(model, 3))
    for part, operators in OPERATORS.items():
        calls = sum(map(called.count, named(model, part)))
        assert [counts[operator] for operator in operators] == [calls] * len(operators)

    assert not kernels_run(lambda: logits(other, 3))
    assert torch.equal(logits(other), expected)
    tw.unpatch(model)
    assert torch.equal(logits(model), expected)


def test_an_image_passes_through_a_patched_tower():
    ours, theirs = pair("gemma4")
    pixels = torch.rand(1, 4, 12, generator=torch.Generator().manual_seed(0))
    places = torch.tensor([[[0, 0], [1, 0], [0, 1], [1, 1]]])
    got, expected = (m.model.get_image_features(pixels, places) for m in (ours, theirs))
    assert relative_error(got.last_hidden_state, expected.last_hidden_state) < 1e-4


def unrouted(family):
    """With all experts chosen, so that no rounding can send a token to another."""
    top_k = {"llama": None, "gemma4_text": "top_k_experts"}.get(family, "num_experts_per_tok")
    return tiny(family, **{top_k: 6} if top_k else {})


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("family", ["llama", "qwen3_next", HYBRID, "gemma4_text"])
def test_16_bit_models_are_as_near_to_float32_as_they_were(family, dtype):
    model = unrouted(family).to(dtype)
    exact, usual = logits(unrouted(family).to(dtype).float()), logits(model)
    tw.patch(model)
    got = logits(model)
    assert got.dtype == dtype
    assert (got - exact).norm() < 1.2 * (usual - exact).norm()


def test_autocast():
    model = unrouted(HYBRID)
    model.set_experts_implementation("eager")
    exact = logits(model)
    with torch.autocast("cpu", torch.bfloat16):
        usual = logits(model)
        tw.patch(model)
        assert (logits(model) - exact).norm() < 1.2 * (usual - exact).norm()


@pytest.mark.parametrize("family", ["llama", HYBRID, "gemma4_text"])
def test_a_model_cast_to_float64_runs_its_own_code(family):
    ours, theirs = pair(family)
    for model in (ours, theirs):
        model.double().set_experts_implementation("eager")
    assert torch.equal(logits(ours), logits(theirs))


def test_a_norm_with_a_wider_weight_gives_the_wider_type():
    ours, theirs = (model.model.norm for model in pair("llama"))
    x = torch.linspace(-3, 3, 48).bfloat16()
    torch.testing.assert_close(ours(x), theirs(x), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("op", "part"), [("rmsnorm", "RMSNorm"), ("moe", "Experts"), ("gdn", "GatedDeltaNet")]
)
def test_ops_choose_the_layers(op, part):
    model = tiny(HYBRID)
    assert tw.patch(model, ops=op).replaced == named(model, part)
    assert set(kernels_run(lambda: logits(model, 3))) == set(OPERATORS[part])
    assert (logits(model) - logits(tiny(HYBRID))).abs().max() < 1e-3


def test_router_logits_and_hidden_states_are_still_recorded():
    asked = {"output_router_logits": True, "output_hidden_states": True}
    got, expected = (model(tokens(), **asked) for model in pair(HYBRID))
    for name in ("router_logits", "hidden_states"):
        assert relative_error(torch.stack(got[name]), torch.stack(expected[name])) < 1e-4


@pytest.mark.parametrize("family", ["qwen3_moe", "qwen3_5_text"])
def test_in_eval_mode_only_backward_raises(family):
    ours, theirs = pair(family)
    got = ours(tokens()).logits
    assert (got - logits(theirs)).abs().max() < 1e-3
    with pytest.raises(RuntimeError, match="no backward"):
        got.sum().backward()


def test_backward_raises_if_only_the_experts_learn():
    model = pair("qwen3_moe")[0].requires_grad_(False)
    model.lm_head.requires_grad_()
    model(tokens()).logits.sum().backward()
    model.model.layers[1].mlp.experts.requires_grad_()
    with pytest.raises(RuntimeError, match="no backward"):
        model(tokens()).logits.sum().backward()


@pytest.mark.parametrize("family", ["llama", HYBRID, "gemma4_text"])
def test_in_train_mode_a_model_learns_and_then_runs_on_its_new_weights(family):
    models = tiny(family), tiny(family)
    optimisers = [torch.optim.SGD(model.parameters(), lr=0.1) for model in models]
    tw.patch(models[0])
    for model, optimiser in zip(models, optimisers, strict=True):
        model.train()(tokens(), labels=tokens(), use_cache=False).loss.backward()
        optimiser.step()
    got, expected = (logits(model.eval()) for model in models)
    assert (got - expected).abs().max() < 1e-3 < (got - logits(tiny(family))).abs().max()


def test_a_patched_model_compiles_whole_and_follows_its_weights():
    ours, theirs = pair(HYBRID)
    graph = compiled(ours)
    for _ in range(2):
        with torch.no_grad():
            got = graph(tokens(), use_cache=False).logits
            assert (got - logits(theirs)).abs().max() < 1e-3
            for model in (ours, theirs):
                model.model.layers[0].mlp.experts.down_proj.mul_(2)


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("mlp.experts", lambda m: m.half(), "float16 experts have no kernel"),
        ("mlp.experts", lambda m: m.double(), "not floats of 16 or 32 bits"),
        ("mlp.experts", lambda m: m.to("meta"), "on meta, not the CPU"),
        ("mlp.experts", lambda m: setattr(m, "down_proj", None), "not plain parameters"),
        ("mlp.experts", lambda m: setattr(m, "act_fn", torch.nn.ReLU()), "activation is ReLU"),
        ("mlp.experts", lambda m: setattr(m, "has_bias", True), "its has_bias is True"),
        ("mlp.experts", lambda m: setattr(m, "_apply_gate", abs), "_apply_gate of its own"),
        ("linear_attn", lambda m: setattr(m, "activation", "relu"), "activation is 'relu'"),
        ("linear_attn", lambda m: setattr(m.conv1d, "_hf_hook", 1), "accelerate moves"),
        ("linear_attn.norm", lambda m: setattr(m, "activation", "tanh"), "gate is 'tanh'"),
    ],
)
def test_a_layer_that_computes_otherwise_is_skipped_with_the_reason(name, change, reason):
    model, name = tiny(HYBRID), f"model.layers.0.{name}"
    change(model.get_submodule(name))
    report = tw.patch(model)
    assert list(report.skipped) == [name]
    assert reason in report.skipped[name]
    assert "forward" not in vars(model.get_submodule(name))
