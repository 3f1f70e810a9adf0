"""The routes. They stand behind the gate, which has read the body."""

import time
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException

from tilewright.llm import LLM
from tilewright.llm.options import checked_ids
from tilewright.llm.prompter import Prompter
from tilewright.serving.answers import Answers
from tilewright.serving.chat import Chat
from tilewright.serving.completions import Completion
from tilewright.serving.errors import error_response, json_response
from tilewright.serving.protocol import DetokenizeBody, TokenizeBody
from tilewright.serving.reader import Reader

# /tokenize must serve texts that a client will cut into windows, but each token takes hundreds of
# bytes while it is made. This is the longest context of any supported model.
MAX_TOKENIZED = 262144


def create_app(llm: LLM, name: str, answers: Answers) -> FastAPI:
    app = FastAPI(openapi_url=None)
    prompter, reader = llm.prompter, Reader()
    card = {"id": name, "object": "model", "created": int(time.time()), "owned_by": "tilewright"}
    card["max_model_len"] = llm.max_length

    async def refuse(request: Request, error: Exception) -> Response:
        return error_response(error)

    for kind in (HTTPException, ValueError, RuntimeError, MemoryError, Exception):
        app.add_exception_handler(kind, refuse)

    @app.get("/health")
    async def health() -> Response:
        statistics = llm.statistics()
        counts = {key: statistics[key] for key in ("running", "waiting", "cache_bytes")}
        return json_response({"status": "ok", **counts})

    @app.get("/v1/models")
    async def models() -> Response:
        return json_response({"object": "list", "data": [card]})

    @app.get("/v1/models/{model:path}")
    async def model(model: str) -> Response:
        if model != name:
            raise HTTPException(404, f"the only model here is {name}")
        return json_response(card)

    @app.post("/v1/completions")
    async def completions(request: Request) -> Response:
        exchange = await reader.read(Completion, prompter, request.state.body)
        return await answers.respond(exchange, request.state.cleanup)

    @app.post("/v1/chat/completions")
    async def chat(request: Request) -> Response:
        exchange = await reader.read(Chat, prompter, request.state.body)
        return await answers.respond(exchange, request.state.cleanup)

    @app.post("/tokenize")
    async def tokenize(request: Request) -> Response:
        return await reader.read(_tokenize, prompter, request.state.body)

    @app.post("/detokenize")
    async def detokenize(request: Request) -> Response:
        return await reader.read(_detokenize, prompter, request.state.body)

    @app.get("/tokenizer_info")
    async def tokenizer_info() -> Response:
        info: dict[str, Any] = dict.fromkeys(("bos_token", "eos_token", "pad_token"))
        info |= prompter.tokenizer_for("/tokenizer_info").named_tokens
        return json_response(info | {"chat_template": prompter.template.source})

    return app


def _tokenize(prompter: Prompter, content: bytearray) -> Response:
    body = TokenizeBody.parse(content)
    tokenizer = prompter.tokenizer_for("/tokenize")
    ids = tokenizer.encode(body.prompt, special=body.add_special_tokens, limit=MAX_TOKENIZED)
    return json_response({"tokens": ids, "count": len(ids), "max_model_len": prompter.max_length})


def _detokenize(prompter: Prompter, content: bytearray) -> Response:
    ids = checked_ids("tokens", DetokenizeBody.parse(content).tokens, prompter.vocabulary)
    return json_response({"prompt": prompter.tokenizer_for("/detokenize").decode(ids)})
