"""The mechanism: what it finds, what it reports, and what it leaves as it was."""

import copy
import pickle
import subprocess
import sys

import pytest
import torch
from torch import nn

import tilewright as tw
from support.meta_modules import STULayer, offsets_of
from support.vectors import relative_error

BATCH = torch.tensor([5, 3]), offsets_of([5, 3]), 8, None


def layer(kind=STULayer, **config):
    return kind(12, 2, 7, 5, output_dropout_ratio=0.0, **config)


def run(module):
    return module(torch.linspace(0, 50, 96).sin().view(8, 12), *BATCH)


def is_ours(module):
    with torch.profiler.profile() as profile:
        run(module)
    return any(event.name == "tilewright::hstu_attention" for event in profile.events())


def test_patches_this_model_alone_and_reports():
    model, other = nn.ModuleList([layer(), nn.ReLU(), layer(causal=False)]), layer()
    report = tw.patch(model)
    assert (report.replaced, report.skipped) == (["0"], {"2": "it is not causal"})
    assert str(report) == "replaced 0\nskipped 2: it is not causal"
    assert [is_ours(module) for module in (model[0], model[2], other)] == [True, False, False]


def test_a_model_that_is_the_layer_patched_twice_and_given_back():
    model = layer()
    before, attributes = run(model), set(vars(model))
    assert tw.patch(model).replaced == tw.patch(model, ops=["hstu"]).replaced == [""]
    assert is_ours(model)
    for _ in range(2):
        tw.unpatch(model)
        assert torch.equal(run(model), before)
        assert set(vars(model)) == attributes


def test_optimisers_hooks_and_checkpoints_carry_on():
    model = layer()
    twin, calls = copy.deepcopy(model), []
    model.register_forward_hook(lambda *_: calls.append(1))
    optimisers = [torch.optim.SGD(module.parameters(), lr=0.01) for module in (model, twin)]
    tw.patch(model, ops="hstu")
    for module, optimiser in zip((model, twin), optimisers, strict=True):
        run(module).square().sum().backward()
        optimiser.step()
    assert calls == [1]
    assert type(model) is STULayer
    assert list(model.state_dict()) == list(twin.state_dict())
    assert max(map(relative_error, model.parameters(), twin.parameters())) < 1e-4


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_is_patched_and_uses_its_own_parameters(clone):
    model = layer()
    tw.patch(model)
    before, copied = run(model), clone(model)
    nn.init.zeros_(model._output_weight)
    assert torch.equal(run(copied), before)
    assert is_ours(copied)
    tw.unpatch(copied)
    assert (is_ours(copied), is_ours(model)) == (False, True)


def test_a_patched_model_compiles_whole():
    model = layer()
    tw.patch(model)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    assert relative_error(run(compiled), run(model)) < 1e-6


def wrapped():
    module = layer()
    module.forward = lambda *args: STULayer.forward(module, *args)
    return module


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: type("STULayer", (nn.Module,), {})(), "it lacks _uvqk_weight"),
        (lambda: layer(type("Mine", (STULayer,), {})), "Mine is a subclass"),
        (lambda: tw.nn.STULayer(tw.nn.STULayerConfig(4, 1, 2, 2)), "already runs on Tilewright"),
        (wrapped, "something else has replaced its forward"),
    ],
)
def test_a_doubtful_module_is_left_alone(make, reason):
    model = make()
    forward = model.forward
    with pytest.warns(UserWarning, match="nothing was replaced"):
        report = tw.patch(model)
    assert report.replaced == []
    assert reason in report.skipped[""]
    tw.unpatch(model)
    assert model.forward == forward


def test_no_match_is_an_error():
    with pytest.raises(ValueError, match=r"nothing matched.*STULayer.*got a Linear"):
        tw.patch(nn.Linear(2, 2))


@pytest.mark.parametrize("options", [{"quantize": "int8"}, {"ops": ["hstu", "x"]}, {"ops": []}])
def test_bad_options_change_nothing(options):
    model = layer()
    with pytest.raises(ValueError, match=f"patch: {next(iter(options))} must be"):
        tw.patch(model, **options)
    assert not is_ours(model)


@pytest.mark.parametrize("function", [tw.patch, tw.unpatch])
def test_only_modules_are_taken(function):
    with pytest.raises(TypeError, match="model must be a torch module, got dict"):
        function({})


def test_the_name_stays_the_function_once_the_rules_are_loaded():
    from tilewright.patch.hstu import RULES

    assert RULES[0].matches(layer())
    assert tw.patch(layer()).replaced == [""]


def test_patch_and_compat_import_without_torch():
    code = (
        "import sys, tilewright as tw; tw.patch, tw.compat.meta; sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
