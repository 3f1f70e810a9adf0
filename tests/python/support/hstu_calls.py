"""Calls of `hstu_attention` as flat dicts of NumPy arrays and options.

The keys are its keywords, with the fields of TimeBias and PagedCache spelled out, and `dout`.
"""

import numpy as np

import tilewright as tw
from support.arrays import convert, normal
from support.hstu_formula import GRADIENTS


def offsets(lengths):
    return np.cumsum([0, *lengths])


def draw(lengths, *, queries=None, heads=2, dims=(16, 24), rab_heads=0, buckets=0, **options):
    """A call with seeded random values. `queries` are the query counts, if not the lengths."""
    random = np.random.default_rng(0)
    batch, n = len(lengths), options.get("max_seq_len", max([1, *lengths]))
    key_rows, query_rows = sum(lengths), sum(lengths if queries is None else queries)
    call = {
        "q": normal(random, query_rows, heads, dims[0]),
        "k": normal(random, key_rows, heads, dims[0]),
        "v": normal(random, key_rows, heads, dims[1]),
        "dout": normal(random, query_rows, heads, dims[1]),
        "seq_offsets": offsets(lengths),
        "max_seq_len": n,
        "alpha": dims[0] ** -0.5,
    }
    if queries is not None:
        call["seq_offsets_q"] = offsets(queries)
    if rab_heads:
        call["rab"] = normal(random, batch, rab_heads, n, n)
    if buckets:
        call["timestamps"] = 1_700_000_000 + random.geometric(0.05, (batch, n)).cumsum(1)
        call["ts_w"], call["pos_w"] = normal(random, buckets + 1), normal(random, 2 * n - 1)
    return call | {
        name: np.array(value, np.int64) if isinstance(value, list) else value
        for name, value in options.items()
    }


def paged(call, page_size):
    """The same call with its histories in shuffled pages, and NaN wherever none must be read."""
    query_offsets, key_offsets = call["seq_offsets_q"], call["seq_offsets"]
    targets = call["num_targets"]
    histories = np.diff(key_offsets) - targets
    page_offsets = offsets(-(-histories // page_size))
    pages = np.random.default_rng(0).permutation(page_offsets[-1] + 2)
    cache = np.full((len(pages), 2, page_size, *call["k"].shape[1:]), np.nan, np.float32)
    rest = {name: np.full_like(call["q"], np.nan) for name in "kv"}
    for b, history in enumerate(histories):
        page, slot = np.divmod(np.arange(history), page_size)
        for half, name in enumerate("kv"):
            rows = call[name][key_offsets[b] : key_offsets[b + 1]]
            cache[pages[page_offsets[b] + page], half, slot] = rows[:history]
            rest[name][query_offsets[b + 1] - targets[b] : query_offsets[b + 1]] = rows[history:]
    rest |= {
        "kv_cache": cache,
        "page_offsets": page_offsets,
        "page_ids": pages[: page_offsets[-1]],
        "last_page_lens": (histories - 1) % page_size + 1,
    }
    return without(call, "dout") | rest


def without(call, *names):
    return {name: value for name, value in call.items() if name not in names}


def converted(call, kind, dtype="float32"):
    return {name: convert(value, kind, dtype) for name, value in call.items()}


def keywords(call):
    """The arguments of `hstu_attention`."""
    given = without(call, "dout")
    for name, fields in (("time_bias", tw.TimeBias), ("paged_cache", tw.PagedCache)):
        if fields._fields[0] in given:
            given[name] = fields(*(given.pop(field) for field in fields._fields))
    return given


def run(call, kind="numpy", dtype="float32"):
    """out, and if there is a dout, every gradient: by autograd for torch."""
    return (run_numpy if kind == "numpy" else run_torch)(converted(call, kind, dtype))


def run_numpy(call):
    results = {"out": tw.hstu_attention(**keywords(call))}
    if "dout" in call:
        results |= tw.hstu_attention_backward(call["dout"], **keywords(call))._asdict()
    return {name: result for name, result in results.items() if result is not None}


def run_torch(call, attention=tw.hstu_attention):
    if "dout" not in call:
        return {"out": attention(**keywords(call))}
    leaves = {name: call[name].detach().requires_grad_() for name in GRADIENTS if name in call}
    out = attention(**keywords(call | leaves))
    out.backward(call["dout"])
    return {"out": out.detach()} | {GRADIENTS[name]: leaf.grad for name, leaf in leaves.items()}
