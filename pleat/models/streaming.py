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
from pleat.models.endpoint import Endpoint
from pleat.models.interface import (
    Delta,
    Event,
    Rejected,
    Reply,
    Request,
)
from pleat.models.keys import hide_keys
from pleat.models.providers import Wire
from pleat.models.providers.chunks import Broken, Declined
from pleat.models.providers.litellm import LiteLLMWire
from pleat.models.providers.ollama import OllamaWire
from pleat.models.providers.openai import OpenAIWire
from pleat.models.rejections import read_rejection, rejected, texts_of
from pleat.models.windows.listing import Discovery
from pleat.threads import Threads

_FIRST_BACKOFF = 0.25
_LONGEST_BACKOFF = 5.0
_USAGE_SECONDS = 5.0  # How long the usage may take to follow the finish reason.
_OVERFLOW = "model_context_window_exceeded"  # A finish reason.


class _Silent(Broken):
    """A timeout. Asking again would only multiply the wait."""


class _WrongWire(Exception):
    """The reply came from Ollama's `/v1`, which may have cut the prompt."""


class Streamer:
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
        self._discovery = discovery
        self._account = account
        self._threads = threads
        self._ollama = OllamaWire(endpoint, session)
        self._wire: Wire = (
            LiteLLMWire(endpoint) if endpoint.wire == "litellm" else OpenAIWire(endpoint, session)
        )
        self._takes_temperature = True

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        """Deltas, then one reply. After the first delta, any fault is STREAM_INTERRUPTED."""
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
                except _WrongWire:
                    continue
                except (Declined, Broken) as fault:
                    error = await self._error(fault, request, started)
                    pause = None if isinstance(fault, _Silent) else next(backoffs, None)
                if self._drops_temperature(request, error):
                    continue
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
        if not self._takes_temperature and request.purpose != "chat":
            params = {k: v for k, v in request.params.items() if k != "temperature"}
            request = replace(request, params=params)
        wire = self._ollama if await self._discovery.is_ollama() else self._wire
        setting, seconds = "first_token_timeout", self._settings.first_token_timeout
        unchecked = True
        now = asyncio.get_running_loop().time
        deadline = now() + seconds
        async with aclosing(wire.stream(request)) as arrivals:
            while True:
                try:
                    async with asyncio.timeout_at(deadline):
                        chunks = await anext(arrivals)
                except StopAsyncIteration:
                    break
                except (TimeoutError, Broken) as fault:
                    if answer.finish_reason:
                        break  # Only the usage is missing.
                    if isinstance(fault, Broken):
                        raise
                    raise _Silent(f"was silent for {seconds:g} s ({setting})") from None
                if unchecked and chunks:
                    unchecked = False
                    from_ollama = chunks[0].system_fingerprint == "fp_ollama"
                    if from_ollama and (await self._discovery.refresh()).ollama:
                        raise _WrongWire
                progress = answer.progress
                if delta := answer.add(chunks):
                    yield delta
                if answer.progress > progress:
                    setting, seconds = "stall_timeout", self._settings.stall_timeout
                    deadline = now() + seconds
                if answer.finish_reason:
                    deadline = min(deadline, now() + _USAGE_SECONDS)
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

    def _drops_temperature(self, request: Request, error: PleatError) -> bool:
        """Reasoning models refuse it. Pleat's own can go, but a caller's is theirs to change."""
        if (
            self._takes_temperature
            and request.purpose != "chat"
            and "temperature" in request.params
            and isinstance(error, Rejected)
            and error.reason is Reason.MODEL_REJECTED
            and "temperature" in error.rejection.message.lower()
        ):
            self._takes_temperature = False
            return True
        return False

    def _backoffs(self) -> Iterator[float]:
        for retry in range(self._settings.retries):
            yield min(_FIRST_BACKOFF * 3**retry, _LONGEST_BACKOFF) * random.uniform(0.75, 1)
