"""The listening socket, and uvicorn on it."""

import math
import socket

import uvicorn

from tilewright.llm import LLM
from tilewright.serving.answers import Answers
from tilewright.serving.app import create_app
from tilewright.serving.gate import Gate

# Answers end at once on shutdown. This is for clients that have stopped sending or reading.
_SHUTDOWN_SECONDS = 2


class Server(uvicorn.Server):
    def __init__(
        self,
        llm: LLM,
        name: str,
        *,
        api_key: str | None,
        max_waiting: int,
        max_body_bytes: int,
        max_total_bytes: float = math.inf,
    ) -> None:
        self._answers = Answers(llm, name)
        gate = Gate(
            create_app(llm, name, self._answers),
            api_key=api_key,
            max_requests=llm.batch_size + max_waiting,
            max_body_bytes=max_body_bytes,
            max_total_bytes=max_total_bytes,
        )
        config = uvicorn.Config(
            gate,
            lifespan="off",
            ws="none",
            log_level="warning",
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        super().__init__(config)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._answers.stop()
        await super().shutdown(sockets)


def bind(host: str, port: int) -> socket.socket:
    """Claims the port, so that a taken one is known before the model loads. It does not listen."""
    listener = None
    try:
        # IPv4 first, where a name has both. asyncio sends small writes at once only if the socket
        # names its protocol, as these do.
        family, kind, protocol, _, address = min(
            socket.getaddrinfo(host, port, type=socket.SOCK_STREAM), key=lambda entry: entry[0]
        )
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        if listener is not None:
            listener.close()
        raise ValueError(
            f"cannot listen on {host}, port {port}: {error.strerror}; see --host and --port"
        ) from None
    return listener
