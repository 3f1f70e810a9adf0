"""Parses and tokenises bodies away from the event loop, so that streams flow meanwhile.

That takes many times a body's size, so one thread does it for all, a body at a time.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

_T = TypeVar("_T")


class Reader:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "tilewright-reader")

    async def read(self, parse: Callable[..., _T], *args: Any) -> _T:
        def attempt() -> _T:
            try:
                return parse(*args)
            except ValueError as error:
                message = str(error)
            # A new one: the frames of the first hold the parsed body, until a garbage collection.
            raise ValueError(message)

        return await asyncio.wrap_future(self._thread.submit(attempt))
