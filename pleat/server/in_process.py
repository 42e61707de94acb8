"""Serves the methods to a client in the same process. Requests and responses are not copied."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

from google.protobuf.message import Message

from pleat.client.transport import Metadata, Transport
from pleat.errors import PleatError, Reason
from pleat.server.calls import Calls, Method


class InProcess(Transport):
    """A call runs in its caller's task, so cancelling that task cancels the call."""

    def __init__(self, calls: Calls) -> None:
        self._methods = {method.reader.type: method for method in calls.methods}

    async def call(self, request: Message, metadata: Metadata, seconds: float | None) -> Any:
        async with _deadline(seconds):
            return await self._method(request).call(request, metadata, seconds)

    def stream(
        self, request: Message, metadata: Metadata, seconds: float | None
    ) -> AsyncGenerator[Any, None]:
        responses = self._method(request).stream(request, metadata, seconds)
        return responses if seconds is None else _within(seconds, responses)

    async def close(self) -> None:
        self._methods = {}

    def _method(self, request: Message) -> Method:
        if type(request) not in self._methods:
            raise PleatError(Reason.UNREACHABLE, "that service is not running in this process")
        return self._methods[type(request)]


@contextlib.asynccontextmanager
async def _deadline(seconds: float | None) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise PleatError(Reason.TIMED_OUT, "the call's deadline passed") from None


async def _within(
    seconds: float, responses: AsyncGenerator[Any, None]
) -> AsyncGenerator[Any, None]:
    """Time only the waits for a response. A timeout around a `yield` would cancel the reader."""
    now = asyncio.get_running_loop().time
    end = now() + seconds
    async with contextlib.aclosing(responses):
        while True:
            async with _deadline(end - now()):
                response = await anext(responses, None)
            if response is None:
                return
            yield response
