"""Refusals, clients that leave, and the command."""

import gc
import http.client
import json
import re
import signal
import subprocess
import sys
import tracemalloc

import openai
import pytest

from support.text_models import eventually, folder_of
from tilewright.serving import gate
from tilewright.serving.server import bind

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # the client's word for COMPLETE
COMPLETE, CHAT = "/v1/completions", "/v1/chat/completions"
ENDLESS = {"prompt": "a", "ignore_eos": True}
HI = {"messages": [{"role": "user", "content": "hi"}]}


def start(connection, body, **headers):
    connection.request("POST", COMPLETE, json.dumps(body), headers)
    return connection


def counts(served):
    health = served.send("/health")[1]
    return health["running"], health["waiting"]


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        (COMPLETE, b'{"prompt": ', "Invalid JSON"),
        (COMPLETE, b'{"prompt": "\xff"}', "Invalid JSON"),
        (COMPLETE, b"[]", "the body: Input should be an object"),
        (COMPLETE, {}, "prompt: Field required"),
        (COMPLETE, {"prompt": None}, "must be a list of token ids"),
        (COMPLETE, {"prompt": []}, "empty"),
        (COMPLETE, {"prompt": [[1], [336]]}, "got 336"),
        (COMPLETE, {"prompt": "#" * 100_000, "stream": True}, "length limit"),
        (COMPLETE, {"prompt": [5] * 200}, "length limit"),
        (COMPLETE, {"prompt": "a", "max_tokens": 200}, "length limit, 200"),
        (COMPLETE, {"prompt": "a", "max_tokens": -1}, "max_tokens"),
        (COMPLETE, {"prompt": "a", "temperature": "hot"}, "temperature"),
        (COMPLETE, {"prompt": "a", "top_p": 2}, "top_p must be"),
        (COMPLETE, {"prompt": "a", "stop": 5}, "stop must be"),
        (COMPLETE, {"prompt": "a", "logprobs": 21}, "logprobs must be"),
        (COMPLETE, {"prompt": ["a"] * 129, "n": 2}, "at most 256 answers"),
        (COMPLETE, {"prompt": "a", "suffix": "b"}, "suffix is not supported"),
        (CHAT, HI | {"response_format": {"type": "json_object"}}, "response_format is not"),
        (CHAT, HI | {"tool_choice": "required"}, "cannot be forced"),
        (CHAT, HI | {"tools": [{"type": "web_search"}]}, "a function with a name"),
        (CHAT, {"messages": HI["messages"] * 201}, "201 messages are more than"),
        (CHAT, HI | {"top_logprobs": 2}, "needs logprobs"),
        (CHAT, {"messages": [{"role": "villain", "content": ""}]}, "no villains"),
        ("/detokenize", {"tokens": [-1]}, "tokens must hold"),
    ],
)
def test_a_bad_request_is_400_with_a_message(served, path, body, message):
    status, reply = served.send(path, body)
    assert status == 400
    assert message in reply["error"]["message"]


def test_unknown_fields_are_ignored_and_unknown_routes_named(served):
    body = HI | {"max_tokens": 1, "chat_id": 7, "model": "other", "stop": None, "top_k": 0}
    assert served.send(CHAT, body)[0] == 200
    for path, status in (("/v1/embeddings", 404), ("/v1/models/other", 404), (CHAT, 405)):
        got, reply = served.send(path)
        assert (got, list(reply)) == (status, ["error"])


def test_all_but_health_needs_the_key(serve):
    served = serve(folder_of(), api_key="sesame")
    assert served.complete(max_tokens=1).usage.completion_tokens == 1
    with pytest.raises(openai.AuthenticationError):
        served.client.with_options(api_key="sesam").models.list()
    for path, body in (("/tokenizer_info", None), ("/tokenize", {"prompt": ""}), (CHAT, HI)):
        for headers in ({}, {"Authorization": "sesame"}, {"Authorization": "Bearer sésame"}):
            assert served.send(path, body, **headers)[0] == 401
    assert served.send("/health")[0] == 200


def test_a_body_too_large_or_too_slow_is_refused_before_it_ends(serve, monkeypatch):
    served = serve(folder_of(), max_body_bytes=1000)
    monkeypatch.setattr(gate, "BODY_SECONDS", 0.1)
    assert served.send(COMPLETE, b"", **{"Content-Length": "1001"})[0] == 413
    assert served.send(COMPLETE, b"{", **{"Content-Length": "1000"})[0] == 408
    status, reply = served.send(COMPLETE, iter([b" " * 600] * 2))  # in chunks, with no length
    assert status == 413
    assert "1000 bytes" in reply["error"]["message"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_queue_refuses_and_clients_that_leave_free_their_places(serve, stream):
    served = serve(folder_of(), batch_size=1, max_waiting=1)
    running = start(served.connect(), ENDLESS | {"stream": stream})
    eventually(lambda: counts(served) == (1, 0))
    waiting = start(served.connect(), ENDLESS | {"stream": stream})
    eventually(lambda: counts(served) == (1, 1))
    with pytest.raises(openai.RateLimitError, match="limit of 2 requests"):
        served.complete(max_tokens=1)
    waiting.close()
    eventually(lambda: counts(served) == (1, 0))
    running.close()
    eventually(lambda: counts(served) == (0, 0))
    assert served.llm.statistics()["computed_tokens"] < served.llm.max_length // 2
    assert served.complete(max_tokens=1).usage.completion_tokens == 1


def test_large_bodies_take_turns_while_small_ones_pass(serve):
    served, large = serve(folder_of(), max_total_bytes=1000), {"padding": " " * 600}
    short = {"prompt": "a", "max_tokens": 1}
    running = start(served.connect(), ENDLESS | large)
    eventually(lambda: counts(served) == (1, 0))
    assert [served.send(COMPLETE, body)[0] for body in (short | large, short)] == [429, 200]
    running.close()
    eventually(lambda: counts(served) == (0, 0))
    assert [served.send(COMPLETE, body | large)[0] for body in ({}, short, short)] == [
        400,
        200,
        200,
    ]


def test_a_refused_body_is_freed_without_a_garbage_collection(served):
    body = json.dumps({"prompt": [300] * 100_000})
    gc.disable()
    tracemalloc.start()
    try:
        assert {served.send(COMPLETE, body)[0] for _ in range(8)} == {400}
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert held < 4 * len(body)


def test_a_taken_port_is_refused():
    with bind("localhost", 0) as taken:
        taken.listen()
        with pytest.raises(ValueError, match="cannot listen on localhost"):
            bind("localhost", taken.getsockname()[1])


def test_the_command_listens_on_loopback_and_ctrl_c_ends_its_answers():
    flags = ["--port", "0", "--alias", "pet", "--api-key", "k", "--memory-limit", "1GiB"]
    command = [sys.executable, "-m", "tilewright", "serve", folder_of(), *flags]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    try:
        line = process.stderr.readline()
        port = int(re.match(r"Serving pet at http://127\.0\.0\.1:(\d+)/v1 ", line)[1])
        refused, stream = (
            http.client.HTTPConnection("127.0.0.1", port, timeout=30) for _ in range(2)
        )
        assert start(refused, ENDLESS).getresponse().status == 401
        large = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
        assert start(large, {"": " " * 2**20}, Authorization="Bearer k").getresponse().status == 413
        events = start(stream, ENDLESS | {"stream": True}, Authorization="Bearer k").getresponse()
        assert b'"model":"pet"' in events.readline()
        process.send_signal(signal.SIGINT)
        *_, last, done = events.read().strip().split(b"\n\n")
        assert (b"shutting down" in last, done) == (True, b"data: [DONE]")
        assert (process.communicate(timeout=30)[1].strip(), process.returncode) == ("", 130)
    finally:
        process.kill()
