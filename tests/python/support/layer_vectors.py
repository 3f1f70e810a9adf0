"""The HSTU layers and calls that the peers' vectors describe."""

from dataclasses import fields

import torch

from tilewright.nn import HSTULayer, STULayer, STULayerConfig

TOLERANCE = {torch.float32: 1e-4, torch.float16: 2e-2, torch.bfloat16: 0.15}
_RESEARCH_OPTIONS = (
    *("embedding_dim", "num_heads", "attention_dim", "hidden_dim"),
    *("max_seq_len", "num_buckets", "concat_ua"),
)


def layer_call(case, dtype):
    """The layer, its arguments from x on, and all of the file's tensors."""
    given = {name: torch.from_numpy(array) for name, array in case.load().items()}
    build = _stu if case.params["op"] == "stu_layer" else _research
    layer, arguments = build(case.params, given)
    return layer.to(dtype), (given["x"].to(dtype).requires_grad_(), *arguments), given


def _stu(params, given):
    known = {field.name for field in fields(STULayerConfig)}
    config = {name: value for name, value in params.items() if name in known}
    layer = STULayer(**config | {"attn_alpha": params["alpha"], "output_dropout_ratio": 0})
    layer.load_state_dict({name: given[name[1:]] for name in layer.state_dict()})
    offsets = given["seq_offsets"]
    return layer, (offsets.diff(), offsets, params["max_seq_len"], given.get("num_targets"))


def _research(params, given):
    layer = HSTULayer(**{name: params[name] for name in _RESEARCH_OPTIONS if name in params})
    layer.load_state_dict({name: given.get(name, own) for name, own in layer.state_dict().items()})
    return layer, (given["seq_offsets"], given.get("timestamps"))
