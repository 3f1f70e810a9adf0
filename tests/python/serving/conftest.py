"""Servers on free loopback ports, in threads of this process."""

import http.client
import json
import threading
from contextlib import ExitStack, closing, contextmanager

import openai
import pytest

import tilewright as tw
from support.text_models import folder_of
from tilewright.serving.server import Server, bind


class Served:
    def __init__(self, llm, port, api_key):
        self.llm, self.port = llm, port
        url = f"http://127.0.0.1:{port}/v1"
        direct = openai.DefaultHttpxClient(trust_env=False)  # past any proxy
        self.client = openai.OpenAI(
            base_url=url, api_key=api_key or "none", max_retries=0, timeout=60, http_client=direct
        )

    def complete(self, prompt="the quick", **fields):
        return self.client.completions.create(model="tiny", prompt=prompt, **fields)

    def chat(self, messages=({"role": "user", "content": "x"},), **fields):
        return self.client.chat.completions.create(model="tiny", messages=messages, **fields)

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def send(self, path, body=None, **headers):
        """The status and the JSON of the answer to a GET, or to a POST of any `body`."""
        with closing(self.connect()) as connection:
            content = json.dumps(body) if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", path, content, headers)
            response = connection.getresponse()
            return response.status, json.load(response)


@contextmanager
def serving(
    folder,
    *,
    api_key=None,
    max_waiting=64,
    max_body_bytes=1 << 20,
    max_total_bytes=1 << 30,
    **settings,
):
    with tw.LLM(folder, precision="fp32", **settings) as llm, bind("127.0.0.1", 0) as listener:
        server = Server(
            llm,
            "tiny",
            api_key=api_key,
            max_waiting=max_waiting,
            max_body_bytes=max_body_bytes,
            max_total_bytes=max_total_bytes,
        )
        listener.listen()
        served = Served(llm, listener.getsockname()[1], api_key)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with served.client:
                yield served
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="session")
def served():
    with serving(folder_of(), max_length=200) as served:
        yield served


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda folder, **settings: stack.enter_context(serving(folder, **settings))
