"""Packed experts are held once, are never stale, and always come back as they were."""

import copy
import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.multiprocessing.reductions import StorageWeakRef

import tilewright as tw
from support.tiny_models import kernels_run, logits, pair, tiny

FAMILY = "qwen3_moe"
KEY = "model.layers.0.mlp.experts.down_proj"
both_modes = pytest.mark.parametrize("quantize", [None, "int8"])


def experts(model):
    return model.model.layers[0].mlp.experts


def patched(model, quantize=None):
    tw.patch(model, quantize=quantize)
    return model


def holds_values(model):
    with torch._C.DisableTorchFunctionSubclass():
        return experts(model).down_proj.untyped_storage().nbytes() > 4


def assert_same_weights(got, expected):
    torch.testing.assert_close(got.state_dict(), expected.state_dict(), rtol=0, atol=0)


def test_the_originals_are_freed_and_using_the_model_does_not_bring_them_back():
    model = tiny(FAMILY)
    parameters, count = list(model.parameters()), model.num_parameters()
    memory = StorageWeakRef(experts(model).down_proj.untyped_storage())
    tw.patch(model)
    assert memory.expired()
    model.generate(max_new_tokens=2)
    model.requires_grad_(False).zero_grad()
    assert (model.num_parameters(), experts(model).down_proj.dtype) == (count, torch.float32)
    assert model.get_memory_footprint() > 4 * count
    assert not holds_values(model)
    assert list(map(id, model.parameters())) == list(map(id, parameters))


def test_they_are_freed_again_once_a_state_dict_is_gone():
    model = patched(tiny(FAMILY))
    state = model.state_dict()
    logits(model)
    assert holds_values(model)
    del state
    logits(model)
    assert not holds_values(model)


@both_modes
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_saving_and_unpatching_give_the_original_weights(dtype, quantize, tmp_path):
    ours, theirs = pair("qwen3_5_moe_text", dtype, quantize=quantize)
    before = logits(ours)
    ours.save_pretrained(tmp_path)
    assert_same_weights(type(ours).from_pretrained(tmp_path, dtype=dtype), theirs)
    assert torch.equal(logits(ours), before)
    tw.unpatch(ours)
    assert {type(parameter) for parameter in ours.parameters()} == {nn.Parameter}
    assert set(vars(experts(ours))) == set(vars(experts(theirs)))
    assert_same_weights(ours, theirs)


@pytest.mark.parametrize("converted", [True, False])
def test_a_model_from_disk(converted, tmp_path):
    theirs = tiny(FAMILY)
    theirs.save_pretrained(tmp_path, save_original_format=converted)
    ours = patched(type(theirs).from_pretrained(tmp_path))
    assert (logits(ours) - logits(theirs)).abs().max() < 1e-3
    assert not holds_values(ours)


def _load(model, **options):
    model.load_state_dict({KEY: 2 * tiny(FAMILY).state_dict()[KEY]}, strict=False, **options)


def _through_an_older_view(view_of):
    def change(model):
        view = view_of(model)
        logits(model)
        view.mul_(2)

    return change


CHANGES = {
    "in place": lambda model: experts(model).down_proj.mul_(2),
    "one expert": lambda model: experts(model).gate_up_proj[1].zero_(),
    "data": lambda model: experts(model).down_proj.data.mul_(2),
    "new data": lambda model: setattr(experts(model).down_proj, "data", torch.ones(6, 48, 24)),
    "out": lambda model: torch.ones(6, 48, 24, out=experts(model).down_proj),
    "list": lambda model: torch._foreach_mul_(list(experts(model).parameters()), 2),
    "init": lambda model: nn.init.constant_(experts(model).down_proj, 0.5),
    "new": lambda model: setattr(experts(model), "down_proj", nn.Parameter(torch.ones(6, 48, 24))),
    "load": _load,
    "assign": lambda model: _load(model, assign=True),
    "cast": lambda model: model.bfloat16().float(),
    "older state dict": _through_an_older_view(lambda model: model.state_dict()[KEY]),
    "older array": _through_an_older_view(lambda model: experts(model).down_proj.data),
}


@both_modes
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_changed_weights_are_used_and_kept(change, quantize):
    ours, theirs = pair(FAMILY, quantize=quantize)
    before = logits(ours)
    with torch.no_grad():
        change(ours)
        change(theirs)
    after = logits(ours)
    assert_same_weights(ours, theirs)
    assert torch.equal(after, logits(patched(theirs, quantize)))
    assert not torch.equal(after, before)


def test_a_model_cast_to_float16_runs_its_own_experts():
    ours, theirs = (model.half() for model in pair(FAMILY, ops="moe"))
    assert torch.equal(logits(ours), logits(theirs))


def test_a_functional_call_uses_the_weights_that_it_is_given():
    ours, theirs = (experts(model) for model in pair(FAMILY))
    call = torch.ones(3, 48), torch.tensor([[0, 1]] * 3), torch.ones(3, 2)
    for weights in ({"down_proj": torch.ones(6, 48, 24)}, {}):
        got, expected = (torch.func.functional_call(m, weights, call) for m in (ours, theirs))
        torch.testing.assert_close(got, expected)


@both_modes
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_is_patched_and_has_weights_of_its_own(clone, quantize):
    model = patched(tiny("qwen3_5_moe_text"), quantize)
    before, copied = logits(model), clone(model)
    nn.init.zeros_(experts(model).down_proj)
    assert torch.equal(logits(copied), before)
    assert kernels_run(lambda: logits(copied, 3))["moe_experts"] == 2
    assert_same_weights(copied, tiny("qwen3_5_moe_text"))


def test_layers_with_tied_weights():
    ours, theirs = tiny(FAMILY), tiny(FAMILY)
    for model in (ours, theirs):
        model.model.layers[1].mlp.experts.down_proj = experts(model).down_proj
    assert (logits(patched(ours)) - logits(theirs)).abs().max() < 1e-3
    assert_same_weights(ours, theirs)


def test_weights_that_int8_cannot_hold_are_refused_and_kept():
    ours, theirs = tiny(FAMILY), tiny(FAMILY)
    for model in (ours, theirs):
        experts(model).down_proj.data[0, 0, 0] = torch.inf
    with pytest.raises(ValueError, match="must be finite"):
        tw.patch(ours, quantize="int8")
    assert type(experts(ours).down_proj) is nn.Parameter
    assert_same_weights(ours, theirs)


def test_a_parameter_outlives_its_model():
    parameter = experts(patched(tiny(FAMILY))).down_proj
    gc.collect()
    assert torch.equal(parameter, experts(tiny(FAMILY)).down_proj)


def test_inference_mode_leaves_no_mark_on_the_parameters():
    model = tiny(FAMILY)
    with torch.inference_mode():
        tw.patch(model)
        tw.unpatch(model)
    experts(model).down_proj.square().sum().backward()
    torch.testing.assert_close(experts(model).down_proj.grad, 2 * experts(model).down_proj)


def test_a_call_does_not_take_the_weights_from_a_pending_backward():
    ours, theirs = pair(FAMILY)
    penalty = experts(ours).down_proj.square().sum()
    logits(ours)
    penalty.backward()
    torch.testing.assert_close(experts(ours).down_proj.grad, 2 * experts(theirs).down_proj)


def test_a_model_made_in_inference_mode():
    expected = tiny(FAMILY)
    with torch.inference_mode():
        model = copy.deepcopy(expected)
    tw.patch(model)
    assert (logits(model) - logits(expected)).abs().max() < 1e-3
    assert_same_weights(model, expected)


def test_threads_may_run_the_model_while_another_reads_its_weights():
    ours, theirs = pair(FAMILY)
    expected, weights = logits(ours, 3), experts(theirs).down_proj

    def work(i):
        if i % 3:
            return torch.equal(logits(ours, 3), expected)
        return torch.equal(ours.state_dict()[KEY], weights)

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(work, range(60)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("family", [FAMILY, "gemma4_text"])
def test_int8_moves_the_experts_by_a_few_per_cent(family, dtype):
    x = torch.randn(50, 48, generator=torch.Generator().manual_seed(0))
    ids, weights = torch.arange(100).view(50, 2) % 6, torch.full((50, 2), 0.5)
    ours, theirs = (
        next(module for name, module in model.named_modules() if name.endswith(".experts"))
        for model in pair(family, dtype, quantize="int8")
    )
    got, expected = ours(x.to(dtype), ids, weights), theirs.float()(x, ids, weights)
    assert got.dtype == dtype
    assert 0.008 < (got - expected).norm() / expected.norm() < 0.03


def test_the_last_patch_decides_on_int8():
    model = patched(tiny(FAMILY))
    exact = logits(model)
    assert not torch.equal(logits(patched(model, "int8")), exact)
    assert torch.equal(logits(patched(model)), exact)


@pytest.mark.parametrize("options", [{"quantize": "int4"}, {"quantize": "int8", "ops": "rmsnorm"}])
def test_a_quantisation_that_would_not_happen_is_refused(options):
    with pytest.raises(ValueError, match="patch: quantize must be"):
        tw.patch(tiny(FAMILY), **options)


def test_float16_experts_leave_int8_when_a_later_patch_skips_them():
    ours, theirs = pair(FAMILY, torch.float16, ops="moe", quantize="int8")
    with pytest.warns(UserWarning, match="float16 experts have no kernel"):
        tw.patch(ours, ops="moe")
    assert torch.equal(logits(ours), logits(theirs))


def _wrap_in_a_closure(module):
    inner = module.forward
    module.forward = lambda *args: inner(*args)


def _wrap_as_accelerate_does(module):
    module._old_forward = module.forward
    module.forward = lambda *args: module._old_forward(*args)


@pytest.mark.parametrize("wrap", [_wrap_in_a_closure, _wrap_as_accelerate_does])
def test_a_wrapper_put_round_a_patched_forward_outlives_unpatch(wrap):
    ours, theirs = pair(FAMILY)
    wrap(experts(ours))
    wrapper = experts(ours).forward
    tw.unpatch(ours)
    assert experts(ours).forward is wrapper
    assert torch.equal(logits(ours), logits(theirs))
