"""One model: what its window is, and asking it, with recovery written once for every wire."""

import asyncio
import random
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import replace

import aiohttp

from pleat.errors import PleatError, Reason
from pleat.models.answer import Answer
from pleat.models.calibration import Calibration
from pleat.models.cost import Account
from pleat.models.endpoint import Endpoint
from pleat.models.interface import (
    Delta,
    Event,
    Rejected,
    Rejection,
    RejectionKind,
    Reply,
    Request,
    Window,
    WindowSource,
)
from pleat.models.keys import hide_keys
from pleat.models.patience import Patience
from pleat.models.providers import Wire
from pleat.models.providers.chunks import Broken, Declined
from pleat.models.providers.litellm import LiteLLMWire
from pleat.models.providers.ollama import OllamaWire
from pleat.models.providers.openai import OpenAIWire
from pleat.models.rejections import read_rejection, rejected, texts_of
from pleat.models.tokens import Tokenizer
from pleat.models.windows.learned import Key, LearnedLimits, plausible
from pleat.models.windows.listing import Discovery

DEFAULT_WINDOW = 16_000
_FIRST_BACKOFF = 0.25
_LONGEST_BACKOFF = 5.0
_USAGE_SECONDS = 5.0  # How long the usage may take to follow the finish reason.


class _Silent(Broken):
    """A timeout. Asking again would only multiply the wait."""


class _WrongWire(Exception):
    """The reply came from Ollama's `/v1`, which may have cut the prompt."""


class Model:
    def __init__(
        self,
        name: str,
        endpoint: Endpoint,
        tokenizer: Tokenizer,
        session: aiohttp.ClientSession,
        learned: LearnedLimits,
        account: Account,
    ) -> None:
        self.name = name
        self.tokenizer = tokenizer
        self.calibration = Calibration()
        self._endpoint = endpoint
        self._settings = endpoint.settings
        self._learned = learned
        self._account = account
        self._discovery = Discovery(endpoint, session)
        self._ollama = OllamaWire(endpoint, session)
        self._wire: Wire = (
            LiteLLMWire(endpoint) if endpoint.wire == "litellm" else OpenAIWire(endpoint, session)
        )
        self._takes_temperature = True

    async def window(self, tenant: str | None = None, requested: int | None = None) -> Window:
        learned = await self._learned.get(self._key(tenant))
        configured, entry = self._settings.window, self._endpoint.entry
        if "window" in learned:
            tokens, source = learned["window"], WindowSource.LEARNED
        elif configured:
            tokens, source = configured, WindowSource.SETTINGS
        elif listed := (await self._discovery.listing()).window:
            tokens, source = listed, WindowSource.SERVER
        elif entry.window:
            tokens, source = entry.window, WindowSource.CATALOGUE
        elif requested:
            tokens, source = requested, WindowSource.REQUEST
        else:
            tokens, source = DEFAULT_WINDOW, WindowSource.DEFAULT
        if configured and configured < tokens:
            tokens, source = configured, WindowSource.SETTINGS
        if requested and requested < tokens:
            tokens, source = requested, WindowSource.REQUEST
        return Window(tokens, source, learned.get("max_output", entry.max_output))

    async def learn(self, rejection: Rejection, tenant: str | None = None) -> None:
        """Keep the limits that a rejection names. With a `tenant`, they hold for that one only."""
        window = rejection.window if plausible(rejection.window) else None
        if window is None and rejection.kind is RejectionKind.CONTEXT_FULL:
            listed = (await self._discovery.refresh()).window
            if listed and listed < (await self.window(tenant)).tokens:
                window = listed  # The settings, or an older lesson, promised too much.
        key, seconds = self._key(tenant), self._settings.learned_ttl
        if window and rejection.curable:
            await self._learned.keep(key, "window", window, seconds)
        if rejection.max_output and plausible(rejection.max_output):
            await self._learned.keep(key, "max_output", rejection.max_output, seconds)

    async def complete(self, request: Request) -> Reply:
        async with aclosing(self.stream(request)) as events:
            async for event in events:
                if isinstance(event, Reply):
                    return event
        raise AssertionError("a stream ends in a reply")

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
        async with aclosing(wire.stream(request)) as arrivals, Patience(seconds) as patience:
            while True:
                try:
                    chunks = await patience.wait(anext(arrivals))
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
                    patience.renew(seconds)
                if answer.finish_reason:
                    patience.shorten(_USAGE_SECONDS)
        if delta := answer.end():
            yield delta

    async def _error(self, fault: Declined | Broken, request: Request, started: bool) -> PleatError:
        error: PleatError
        if isinstance(fault, Declined):
            rejection = await asyncio.to_thread(
                read_rejection, fault.status, fault.body, texts_of(request.messages)
            )
            message = hide_keys(rejection.message, self._endpoint.key, self._endpoint.url.password)
            waits = (s for s in (fault.retry_after, rejection.retry_after) if s and 0 < s < 1e7)
            error = rejected(replace(rejection, message=message, retry_after=next(waits, None)))
            problem = f"failed: {message}"
        else:
            problem = f"{fault}."
            error = PleatError(
                Reason.MODEL_UNAVAILABLE,
                f"The server of {self.name} {problem} Check that it is up and that api_base is "
                "right, then try again.",
            )
        if started:
            message = f"The reply is incomplete, so ask again. The server of {self.name} {problem}"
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

    def _key(self, tenant: str | None) -> Key:
        return Key.of(self._endpoint.address, self._endpoint.model, tenant)
