"""`tilewright generate` and `tilewright chat`."""

import json
import signal
import subprocess
import sys

import pytest

import tilewright as tw
from support.text_models import eventually, folder_of, parrot, variant

REQUESTS = [
    {"prompt": "héllo\u2028there", "max_new_tokens": 40, "stop_token_ids": []},
    {"input_ids": [5, 6, 7], "max_new_tokens": 0},
    {"prompt": "dog", "sampling_params": {"temperature": 0.8, "top_k": 9, "seed": 3}},
]
LINES = [json.dumps(request, ensure_ascii=False) for request in REQUESTS]


@pytest.fixture
def generate(command, tmp_path):
    def run(content, *args, model=None):
        path = tmp_path / "requests.jsonl"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        model = model or folder_of()
        return command("generate", model, "--requests", path, "--precision", "FP32", *args)

    return run


def results(text):
    return [json.loads(line) for line in text.splitlines()]


def tokens(done):
    assert done.status == 0, done.err
    return [line["token_ids"] for line in results(done.out)]


def test_results_and_summary(generate):
    done = generate("\n".join(LINES), "--batch-size", 2)
    llm = tw.LLM(folder_of(), precision="fp32")
    expected = [
        *llm.generate([REQUESTS[0]["prompt"]], max_new_tokens=40, stop_token_ids=[]),
        *llm.generate([[5, 6, 7]], max_new_tokens=0),
        *llm.generate(["dog"], **REQUESTS[2]["sampling_params"]),
    ]
    for number, (line, result) in enumerate(zip(results(done.out), expected, strict=True)):
        metrics = line.pop("metrics")
        assert line == {
            "request_id": number,
            "token_ids": result.token_ids,
            "text": result.text,
            "prompt_tokens": result.prompt_tokens,
            "generated_tokens": len(result.token_ids),
            "finish_reason": result.finish_reason,
        }
        assert len(metrics["decode_latencies_s"]) == max(0, len(result.token_ids) - 1)
        total = metrics["prefill_latency_s"] + sum(metrics["decode_latencies_s"])
        assert metrics["total_latency_s"] == pytest.approx(total)
        assert 0 < metrics["peak_allocated_bytes"] <= metrics["peak_reserved_bytes"]
    summary, count = json.loads(done.err), sum(len(result.token_ids) for result in expected)
    seconds = summary.pop("elapsed_s")
    assert summary == {
        "requests": 3,
        "generated_tokens": count,
        "requests_per_s": 3 / seconds,
        "generated_tokens_per_s": count / seconds,
        "batch_size": 2,
    }


def test_a_file_as_windows_or_pandas_saves_it_gives_the_same(generate):
    loose = LINES[0].replace("40", '40.0, "input_ids": null, "prompt_id": "mine"')
    done = generate(f"\ufeff\r\n{loose}\r\n \t\r\n\ufeff{LINES[1]} \r\n{LINES[2]}\r\n\r\n")
    assert tokens(done) == tokens(generate("\n".join(LINES)))
    assert done.err.startswith("Ignoring the keys 'prompt_id'\n")


def test_flags_fill_what_a_line_leaves_out_and_text_needs_a_tokenizer(generate):
    content = '{"input_ids": [5]}\n{"input_ids": [5], "max_new_tokens": 1}'
    done = generate(content, "--max-new-tokens", 3, model=variant(tokenizer=False))
    assert [len(ids) for ids in tokens(done)] == [3, 1]
    assert results(done.out)[0]["text"] is None


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"prompt": "a"', "not valid JSON"),
        (b'{"prompt": "caf\xe9"}', "not UTF-8"),
        (b'["a"]', "a request must be a JSON object"),
        (b"{}", "exactly one of prompt and input_ids"),
        (b'{"prompt": "a", "input_ids": [1]}', "exactly one of"),
        (b'{"prompt": [1]}', "prompt must be a string"),
        (b'{"input_ids": []}', "non-empty list"),
        (b'{"input_ids": [336]}', "0 to 335, got 336"),
        (b'{"prompt": "a", "max_new_tokens": 64}', "length limit, 64"),
        (b'{"prompt": "a", "max_new_tokens": "4"}', "max_new_tokens must be an integer"),
        (b'{"prompt": "a", "max_tokens": 4}', "write 'max_new_tokens'"),
        (b'{"prompt": "a", "Temperature": 1}', "write 'temperature' inside sampling_params"),
        (b'{"prompt": "a", "sampling_params": {"topk": 1}}', "has no 'topk'"),
        (b'{"prompt": "a", "sampling_params": {"top_p": 0}}', "top_p must be"),
    ],
)
def test_a_bad_line_is_named_and_nothing_runs(generate, line, message):
    done = generate(b'{"prompt": "fine"}\r\n\r\n' + line, "--max-length", 64)
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert "requests.jsonl, line 3: " in done.err
    assert message in done.err


def test_an_existing_result_needs_force(generate, tmp_path):
    output = tmp_path / "results.jsonl"
    output.write_text("mine")
    assert generate(LINES[0], "-o", output).status == 2
    assert generate('{"input_ids": [999]}', "-o", output, "--force").status == 2
    assert output.read_text() == "mine"
    assert generate(LINES[0], "-o", output, "--force").out == ""
    assert results(output.read_text())[0]["generated_tokens"] == 40


def test_a_prompt_is_continued_on_standard_output(command):
    done = command("generate", parrot(["Gut", "en Tag ☀", "!!"]), "--prompt", "x", "--stop", "!")
    assert (done.status, done.out) == (0, "Guten Tag ☀\n")
    assert command("generate", folder_of()).status == 2


def test_ctrl_c_leaves_no_partial_result(tmp_path):
    requests = tmp_path / "requests.jsonl"
    requests.write_text('{"prompt": "a", "max_new_tokens": 65000, "stop_token_ids": []}\n' * 50)
    args = ["generate", folder_of(), "--requests", requests, "-o", tmp_path / "results.jsonl"]
    process = subprocess.Popen([sys.executable, "-m", "tilewright", *args], stderr=subprocess.PIPE)
    try:
        eventually(lambda: list(tmp_path.glob(".results*")))
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=30)[1].strip(), process.returncode) == (b"", 130)
    finally:
        process.kill()
    assert list(tmp_path.iterdir()) == [requests]


def test_a_chat_keeps_its_history_until_reset(command):
    llm = tw.LLM(folder_of(), precision="fp32")
    messages = [{"role": "system", "content": "dog"}, {"role": "user", "content": "hello"}]
    first = llm.chat(messages).text
    messages += [{"role": "assistant", "content": first}, {"role": "user", "content": "a\nb"}]
    flags = ["--system", "dog", "--max-new-tokens", 32, "--precision", "fp32"]
    typed = "\ufeffhello\r\n\na\\\nb\n/reset\nhello\n/exit\nunread\n"
    done = command("chat", folder_of(), *flags, typed=typed)
    assert (done.status, done.out) == (0, f"{first}\n{llm.chat(messages).text}\n{first}\n")


def test_a_chats_reasoning_goes_to_standard_error(command):
    done = command("chat", parrot(["<think>", "Hm.", "</think>", "Yes."]), typed="x")
    assert (done.out, done.err.strip()) == ("Yes.\n", "Hm.")


@pytest.mark.parametrize(("name", "extra"), [("chat", "llm"), ("serve", "serve")])
def test_a_missing_extra_is_named(command, monkeypatch, name, extra):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    done = command(name, "any/model")
    assert done.status == 2
    assert f"needs tokenizers: pip install 'tilewright[{extra}]'" in done.err


@pytest.mark.parametrize("name", ["generate", "chat", "serve", "eval"])
@pytest.mark.parametrize(
    ("device", "message"),
    [
        ("gpu", "--device must be cpu, cuda or cuda:N, got 'gpu'"),
        ("cuda:99", "--device is cuda:99, but"),
    ],
)
def test_a_bad_or_absent_device_is_refused(command, tmp_path, name, device, message):
    data = tmp_path / "data.jsonl"
    data.write_text('{"input_ids": [5, 6]}')
    flags = {"generate": ["--prompt", "a"], "serve": ["--port", 0], "eval": ["--data", data]}
    done = command(name, folder_of(), *flags.get(name, []), "--device", device)
    assert done.status != 0
    assert message in done.err
