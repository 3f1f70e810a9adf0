"""Requests that share one engine: prefixes, threads, dropped streams and memory."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import tilewright as tw
from support.core import run_python
from support.text_models import KINDS, eventually, folder_of
from tilewright.llm import memory

ENDLESS = {"max_new_tokens": None, "stop_token_ids": []}
LONG = list(range(10, 110))


def fresh(kind="paged", **settings):
    return tw.LLM(folder_of(kind), precision="fp32", **settings)


@pytest.mark.parametrize("kind", KINDS)
def test_a_prompt_repeated_then_one_that_diverges_early(kind):
    llm, diverging = fresh(kind), [*LONG[:5], 200, *LONG[6:]]
    first, again, other = (llm.generate([prompt])[0] for prompt in (LONG, LONG, diverging))
    assert again.token_ids == first.token_ids
    assert (first.cached_tokens, again.cached_tokens) == (0, len(LONG) - 1)
    assert other.token_ids == fresh(kind).generate([diverging])[0].token_ids
    assert other.cached_tokens <= 5


@pytest.mark.parametrize("kind", KINDS)
def test_a_chat_resumes_after_its_last_message_and_another_after_the_system(kind):
    def message(role, mark):
        return {"role": role, "content": mark * 60}  # a token for each character

    llm, start = fresh(kind), [message("system", "#"), message("user", "1")]
    first = llm.chat(start)
    later = [*start, {"role": "assistant", "content": first.text}, message("user", "2")]
    for messages, shared in ((later, 120), ([start[0], message("user", "3")], 60)):
        result = llm.chat(messages)
        assert shared < result.cached_tokens < first.prompt_tokens
        assert result.token_ids == fresh(kind).chat(messages).token_ids


def test_threads_get_what_they_would_alone():
    llm = fresh(batch_size=3)

    def work(number):
        prompt, options = LONG[number : 2 * number + 1], {"temperature": 1, "seed": number}
        if number % 2:
            return llm.generate([prompt], **options)[0].text
        return "".join(piece.text for piece in llm.stream(prompt, **options))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(24))) == list(map(work, range(24)))


def test_a_stream_that_nobody_reads_blocks_nothing():
    llm = fresh(batch_size=1)
    stream = llm.stream(LONG, stop_token_ids=[])
    tokens = next(stream).token_ids
    [result] = llm.generate([LONG], stop_token_ids=[])
    assert tokens + [piece.token_ids[0] for piece in stream] == result.token_ids


@pytest.mark.parametrize("ending", ["close", "drop", "stop string"])
def test_an_ended_stream_frees_its_slot(ending):
    llm = fresh(batch_size=1)
    stream = llm.stream(LONG, **ENDLESS, stop=["e", "t"] if ending == "stop string" else None)
    next(stream)
    if ending == "close":
        stream.close()
    elif ending == "drop":
        del stream
    else:
        assert list(stream)[-1].finish_reason == "stop"
    llm.generate([[5]])
    assert llm.statistics()["computed_tokens"] < llm.max_length // 2
    assert llm.statistics()["running"] == 0


def test_closing_fails_the_calls_in_flight_and_later_ones():
    llm = fresh()
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(llm.generate, [LONG], **ENDLESS)
        eventually(lambda: llm.statistics()["running"])
        llm.close()
        with pytest.raises(RuntimeError, match="was closed"):
            call.result()
    with pytest.raises(RuntimeError, match="is closed"):
        llm.generate([LONG])


def test_a_stream_keeps_its_model_and_a_dropped_model_ends_its_thread():
    before = {*threading.enumerate()}
    stream = fresh().stream(LONG, max_new_tokens=3, stop_token_ids=[])
    gc.collect()
    [thread] = {*threading.enumerate()} - before
    assert len(list(stream)) == 3
    assert not thread.is_alive()


def test_a_process_without_torch_can_fork_and_can_exit_in_the_middle_of_a_stream():
    source = f"""
        import os, sys
        sys.modules.update(torch=None, transformers=None)
        import tilewright as tw
        assert not {{"tokenizers", "jinja2", "safetensors", "fastapi"}} & {{*sys.modules}}
        llm = tw.LLM("{folder_of()}")
        if os.fork() == 0:
            try:
                llm.generate(["a"])
            except RuntimeError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
        stream = llm.stream_chat([{{"role": "user", "content": "a"}}], **{ENDLESS})
        next(stream)
    """
    assert "does not survive a fork" in run_python(source)


@pytest.mark.parametrize(("variable", "torchs", "used"), [(3, None, 3), (3, 1, 1), (1, 4, 4)])
def test_loading_and_the_engine_use_the_threads_that_were_set(variable, torchs, used):
    source = f"""
        import os, tilewright as tw
        from tilewright import _core

        if {torchs}:
            import torch
            torch.set_num_threads({torchs})
        loading = set()
        llm = tw.LLM("{folder_of()}", progress=lambda *_: loading.add(_core.describe()["threads"]))
        before = {{*os.listdir("/proc/self/task")}}
        llm.generate([[5]])
        print(*loading, 1 + len({{*os.listdir("/proc/self/task")}} - before))
    """
    assert run_python(source, OMP_NUM_THREADS=str(variable)) == f"{used} {used}"


def test_200_mixed_requests_leak_no_memory():
    source = f"""
        import gc, numpy as np, tilewright as tw
        from tilewright.llm.memory import resident_bytes

        llm = tw.LLM("{folder_of("ring")}", batch_size=4)
        def run(count):
            random = np.random.default_rng(0)
            for number in range(count):
                ids = random.integers(300, size=random.integers(2, 300))
                match number % 5:
                    case 0: llm.generate([ids, ids[::2]], temperature=1, logprobs=2, stop="e")
                    case 1: next(llm.stream(ids, max_new_tokens=500))
                    case 2: llm.chat([{{"role": "user", "content": str(ids[:50])}}])
                    case 3: llm.logits(ids)
                    case 4: llm.score(ids)
            llm.forget()
            llm.generate([[1]], max_new_tokens=0)
            gc.collect()
            return resident_bytes(), len(gc.get_objects())

        before, after = run(200), run(200)
        counts = llm.statistics()
        print(after[0] - before[0], after[1] - before[1], counts["cache_bytes"] + counts["running"])
    """
    resident, objects, held = map(int, run_python(source).split())
    assert resident < 4 << 20  # the calls of `logits` alone return 8 MiB
    assert objects < 20
    assert held == 0


@pytest.mark.parametrize(
    ("text", "size"),
    [("10GiB", 10 << 30), (" 1.5 g", 3 << 29), ("800MB", 8 * 10**8), ("2Mi", 2 << 20), (5, 5)],
)
def test_sizes(text, size):
    assert memory.parse_size(text, "limit") == size


@pytest.mark.parametrize("text", ["", "0", "-1G", "1,5G", "10 apples", True])
def test_bad_sizes(text):
    with pytest.raises(ValueError, match="limit must be a size"):
        memory.parse_size(text, "limit")


def test_a_limit_that_cannot_hold_the_weights_is_refused_before_loading():
    calls = []
    with pytest.raises(ValueError, match="cannot hold the weights"):
        fresh(memory_limit="10MiB", progress=lambda *done: calls.append(done))
    assert not calls
    fresh(progress=lambda *done: calls.append(done))
    assert calls[-1][0] == calls[-1][1] > 0


def test_a_tight_limit_shortens_the_length_and_makes_requests_wait(monkeypatch):
    prompts = [[token, *LONG * 15] for token in range(4)]
    expected = [result.token_ids for result in fresh().generate(prompts)]
    monkeypatch.setattr(memory, "resident_bytes", lambda: 0)
    monkeypatch.setattr(memory, "_MARGIN", 0)
    limit = next(size for size in range(1 << 20, 1 << 26, 1 << 19) if fits(size, 1600))
    llm = fresh(memory_limit=limit)
    assert 1600 <= llm.max_length < 3200
    assert [result.token_ids for result in llm.generate(prompts)] == expected
    assert llm.statistics()["peak_cache_bytes"] < limit
    llm.generate([[5] * (llm.max_length - 1)], max_new_tokens=1)
    with pytest.raises(ValueError, match="which is what fits in memory"):
        llm.generate([[5] * llm.max_length])
    with pytest.raises(ValueError, match=f"lower the length limit to {llm.max_length}"):
        fresh(memory_limit=limit, max_length=llm.max_length + 1)


def fits(limit, length):
    try:
        return fresh(memory_limit=limit, max_length=length).max_length == length
    except ValueError:
        return False
