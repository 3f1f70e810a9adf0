"""What every request passes first: the key and the limits. It also ends those whose client left.

A refusal comes before the rest of the body is read, so it is quick and costs no memory.
"""

import asyncio
from contextlib import ExitStack
from secrets import compare_digest

from fastapi import Request
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tilewright.llm.memory import format_size
from tilewright.serving.errors import error_response

# A client that stalls while sending must not keep its place for ever.
BODY_SECONDS = 60


class Gate:
    """Handlers find the body in `request.state.body`, and an ExitStack in `.cleanup`."""

    def __init__(
        self,
        app: ASGIApp,
        *,
        api_key: str | None,
        max_requests: int,
        max_body_bytes: int,
        max_total_bytes: float,
    ) -> None:
        self._app, self._max_requests, self._max_body_bytes = app, max_requests, max_body_bytes
        self._key = None if api_key is None else api_key.strip().encode(errors="surrogateescape")
        self._requests = 0
        self._spare_bytes = max_total_bytes  # for the bodies of all requests in progress

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        with ExitStack() as cleanup:
            try:
                if scope["path"] != "/health":
                    self._check_key(request)
                if request.method != "POST":
                    return await self._app(scope, receive, send)
                self._take_place(cleanup)
                request.state.body = await self._body(request, cleanup)
                request.state.cleanup = cleanup
            except HTTPException as refusal:
                return await error_response(refusal)(scope, receive, send)
            except ClientDisconnect:
                return None
            return await self._run_while_connected(scope, receive, send)

    def _check_key(self, request: Request) -> None:
        if self._key is None:
            return
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not compare_digest(
            key.strip().encode("latin1"), self._key
        ):
            message = "a wrong or missing API key; send the header 'Authorization: Bearer KEY'"
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})

    def _take_place(self, cleanup: ExitStack) -> None:
        if self._requests >= self._max_requests:
            raise _busy(f"is at its limit of {self._max_requests} requests")
        self._requests += 1
        cleanup.callback(self._leave_place)

    def _leave_place(self) -> None:
        self._requests -= 1

    async def _body(self, request: Request, cleanup: ExitStack) -> bytearray:
        self._check_size(int(request.headers.get("content-length", 0)))
        body = bytearray()
        cleanup.callback(self._release, body)
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in request.stream():
                    self._check_size(len(body) + len(chunk))
                    self._hold(chunk, body)
        except TimeoutError:
            raise HTTPException(408, f"the body did not arrive in {BODY_SECONDS} s") from None
        return body

    def _hold(self, chunk: bytes, body: bytearray) -> None:
        if len(chunk) > self._spare_bytes:
            raise _busy("has no memory for another large request")
        self._spare_bytes -= len(chunk)
        body += chunk

    def _release(self, body: bytearray) -> None:
        self._spare_bytes += len(body)
        body.clear()  # after an error, the request lives until a garbage collection

    def _check_size(self, size: int) -> None:
        if size > self._max_body_bytes:
            limit = format_size(self._max_body_bytes)
            raise HTTPException(413, f"the request's body is larger than the limit, {limit}")

    async def _run_while_connected(self, scope: Scope, receive: Receive, send: Send) -> None:
        """After the body, all that `receive` can report is that the exchange is over."""

        async def silence() -> Message:
            return await asyncio.Future()

        work = asyncio.ensure_future(self._app(scope, silence, send))
        over = asyncio.ensure_future(receive())
        try:
            await asyncio.wait((work, over), return_when=asyncio.FIRST_COMPLETED)
            if work.done():
                work.result()
        finally:
            work.cancel()
            over.cancel()


def _busy(why: str) -> HTTPException:
    return HTTPException(429, f"the server {why}; try again soon", {"Retry-After": "1"})
