"""Streaming one reply: timeouts, retries of passing faults, and a server's errors as Pleat's."""

import asyncio
import random
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import replace
from functools import partial

import aiohttp

from pleat.errors import PleatError, Reason
from pleat.models.answer import Answer
from pleat.models.cost import Account
from pleat.models.deadline import Deadline
from pleat.models.endpoint import Endpoint
from pleat.models.interface import Delta, Event, Reply, Request
from pleat.models.keys import hide_keys
from pleat.models.providers.chunks import Broken, Declined
from pleat.models.providers.provider import Provider
from pleat.models.rejections import read_rejection, rejected, texts_of
from pleat.models.windows.listing import Discovery
from pleat.threads import Threads

_FIRST_BACKOFF = 0.25
_LONGEST_BACKOFF = 5.0
_USAGE_SECONDS = 5.0  # How long the usage may take to follow the finish reason.
_OVERFLOW = "model_context_window_exceeded"  # A finish reason.


class _Silent(Broken):
    """A timeout. Asking again would only multiply the wait."""


class Streamer:
    """Streams one model's replies, and records what each cost."""

    def __init__(
        self,
        name: str,
        endpoint: Endpoint,
        session: aiohttp.ClientSession,
        discovery: Discovery,
        account: Account,
        threads: Threads,
    ) -> None:
        self._name = name
        self._endpoint = endpoint
        self._settings = endpoint.settings
        self._account = account
        self._threads = threads
        self._provider = Provider(endpoint, session, discovery, threads)

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        """Yield deltas, then one reply. After the first delta, any fault is STREAM_INTERRUPTED."""
        self._endpoint.check()
        backoffs = self._backoffs()
        answer, outcome, started = Answer(), "cancelled", False
        try:
            while True:
                answer = Answer()
                try:
                    async with aclosing(self._attempt(request, answer)) as deltas:
                        async for delta in deltas:
                            started = True
                            yield delta
                    break
                except (Declined, Broken) as fault:
                    error = await self._error(fault, request, started)
                    pause = None if isinstance(fault, _Silent) else next(backoffs, None)
                if error.reason is not Reason.MODEL_UNAVAILABLE or pause is None:
                    raise error
                if (error.retry_after or 0) > _LONGEST_BACKOFF:
                    raise error
                await asyncio.sleep(max(pause, error.retry_after or 0))
            outcome = "ok"
        except PleatError as failure:
            outcome = failure.reason.lower()
            raise
        finally:
            cost = self._account.record(request, answer.usage, outcome)
        yield Reply(*answer.finished(), cost)

    async def _attempt(self, request: Request, answer: Answer) -> AsyncGenerator[Delta, None]:
        setting, seconds = "first_token_timeout", self._settings.first_token_timeout
        now = asyncio.get_running_loop().time
        deadline = Deadline(now() + seconds)
        async with aclosing(self._provider.stream(request)) as arrivals, aclosing(deadline):
            while True:
                try:
                    with deadline:
                        chunks = await anext(arrivals)
                except StopAsyncIteration:
                    break
                except (TimeoutError, Broken) as fault:
                    if answer.finish_reason:
                        break  # Only the usage is missing.
                    if isinstance(fault, Broken):
                        raise
                    raise _Silent(f"was silent for {seconds:g} s ({setting})") from None
                progress = answer.progress
                if delta := answer.add(chunks):
                    yield delta
                if answer.progress > progress:
                    setting, seconds = "stall_timeout", self._settings.stall_timeout
                    deadline.at = now() + seconds
                if answer.finish_reason:
                    deadline.at = min(deadline.at, now() + _USAGE_SECONDS)
        if answer.finish_reason == _OVERFLOW and not answer.progress:
            raise Declined(400, f'{{"error": {{"code": "{_OVERFLOW}"}}}}')
        if delta := answer.end():
            yield delta

    async def _error(self, fault: Declined | Broken, request: Request, started: bool) -> PleatError:
        error: PleatError
        if isinstance(fault, Declined):
            reading = partial(read_rejection, fault.status, fault.body, texts_of(request))
            rejection = await self._threads.run(request.scope, reading)
            message = hide_keys(rejection.message, self._endpoint.key, self._endpoint.url.password)
            waits = (s for s in (fault.retry_after, rejection.retry_after) if s and 0 < s < 1e7)
            error = rejected(replace(rejection, message=message, retry_after=next(waits, None)))
            problem = f"failed: {message}"
        else:
            problem = f"{fault}."
            error = PleatError(
                Reason.MODEL_UNAVAILABLE,
                f"The server of {self._name} {problem} Check that it is up and that api_base is "
                "right, then try again.",
            )
        if started:
            message = f"The reply is incomplete, so ask again. The server of {self._name} {problem}"
            return PleatError(Reason.STREAM_INTERRUPTED, message)
        return error

    def _backoffs(self) -> Iterator[float]:
        for retry in range(self._settings.retries):
            yield min(_FIRST_BACKOFF * 3**retry, _LONGEST_BACKOFF) * random.uniform(0.75, 1)
