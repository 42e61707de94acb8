"""One model: what its window is, and asking it, with recovery written once for every wire."""

import asyncio
import math
import random
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import replace

import aiohttp

from pleat.chat.v1 import chat_pb2 as chat
from pleat.errors import PleatError, Reason
from pleat.models.answer import Answer
from pleat.models.calibration import Calibration, Conversation, Scale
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
from pleat.models.limits import Attempt, ModelLimits, Sent, least, next_attempt
from pleat.models.patience import Patience
from pleat.models.providers import Wire
from pleat.models.providers.chunks import Broken, Declined
from pleat.models.providers.litellm import LiteLLMWire
from pleat.models.providers.ollama import OllamaWire
from pleat.models.providers.openai import OpenAIWire
from pleat.models.rejections import read_rejection, rejected, texts_of
from pleat.models.tokens import Tally, Tokenizer
from pleat.models.windows.learned import Key, LearnedLimits, plausible
from pleat.models.windows.listing import Discovery
from pleat.models.windows.truncation import SMALLEST_WINDOW, Reading, Truncations

ASSUMED_WINDOW = 128_000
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
        self._calibration = Calibration()
        self.endpoint = endpoint
        self._settings = endpoint.settings
        self._learned = learned
        self._truncations = Truncations()
        self.calibration = _ByTenant(self)
        self._account = account
        self._discovery = Discovery(endpoint, session)
        self._ollama = OllamaWire(endpoint, session)
        self._wire: Wire = (
            LiteLLMWire(endpoint) if endpoint.wire == "litellm" else OpenAIWire(endpoint, session)
        )
        self._takes_temperature = True

    async def limits(
        self, scope: chat.Scope, key: str, attempt: Attempt, requested_window: int | None = None
    ) -> ModelLimits:
        """Return what an attempt may send. `key` names the conversation within its scope."""
        window, source = await self._stated_window()
        if requested_window and (source is WindowSource.DEFAULT or requested_window < window):
            window, source = requested_window, WindowSource.REQUEST
        firm = None if source is WindowSource.DEFAULT else window
        learned = await self._learned.get(self._key(scope.tenant))
        if (named := least(attempt.window, learned.get("window"))) and named < window:
            window, source = named, WindowSource.LEARNED
        cap = least(attempt.output, learned.get("max_output"), self.endpoint.entry.max_output)
        scale = self._scale(_conversation(scope, key), attempt)
        return ModelLimits(window, source, scale, firm, cap, bool(attempt.output), attempt.ceilings)

    async def rejected(
        self,
        scope: chat.Scope,
        key: str,
        attempt: Attempt,
        sent: Sent,
        rejection: Rejection,
        *,
        reported: bool = False,
    ) -> Attempt:
        """Return the next attempt, or raise `Rejected` if none is worthwhile.

        Other calls learn nothing yet. The exception is a rejection that a caller `reported`: Pleat
        may never hear of the retry, so its limits hold at once, for that tenant alone.
        """
        if rejection.kind is RejectionKind.CONTEXT_FULL and not rejection.window:
            listed = (await self._discovery.refresh()).window
            rejection = replace(rejection, window=listed)
        scale = self._scale(_conversation(scope, key), attempt)
        following = next_attempt(attempt, sent, rejection, scale)
        if following is None:
            raise rejected(rejection)
        if reported:
            await self._keep(scope.tenant, following)
        return following

    async def accepted(
        self,
        scope: chat.Scope,
        key: str,
        attempt: Attempt,
        sent: Sent,
        usage: chat.Usage | None,
        *,
        reported: bool = False,
    ) -> bool:
        """Share what a successful call has learned. Return whether the server cut its prompt."""
        conversation, tenant = _conversation(scope, key), scope.tenant
        scale = self._scale(conversation, attempt)
        if attempt.number > 1 and not reported:
            await self._keep(tenant if attempt.doubtful else None, attempt)
        read = usage.input_tokens if usage else 0
        if not read:
            if attempt.ratio:  # The rejection's count is all that this server tells.
                counted = scale.total(sent.tally)
                self._calibration.observe(conversation, sent.tally, counted, reported=reported)
            return False
        reading = self._truncations.judge(tenant, sent.tally, read, scale)
        if reading is Reading.WHOLE:
            self._calibration.observe(conversation, sent.tally, read, reported=reported)
            size = min(read, scale.total(sent.tally))  # Either count alone may be too high.
            await self._learned.refute(self._key(tenant), "window", size, shared=not reported)
        elif (await self._stated_window())[1] is WindowSource.DEFAULT:
            await self._learn_from_usage(tenant, reading, read)
        return reading is Reading.TRUNCATED

    def forget(self, tenant: str) -> None:
        """Drop what this process holds in memory about a tenant."""
        self._calibration.forget(tenant)
        self._truncations.forget(tenant)

    async def window(self, tenant: str | None = None, requested: int | None = None) -> Window:
        limits = await self.limits(chat.Scope(tenant=tenant), "", Attempt(), requested)
        return Window(limits.window, limits.source, limits.max_output)

    async def learn(self, rejection: Rejection, tenant: str | None = None) -> None:
        await self._keep(tenant, Attempt(window=rejection.window, output_cap=rejection.max_output))

    async def _stated_window(self) -> tuple[int, WindowSource]:
        if configured := self._settings.window:
            return configured, WindowSource.SETTINGS
        if listed := (await self._discovery.listing()).window:
            return listed, WindowSource.SERVER
        if catalogued := self.endpoint.entry.window:
            return catalogued, WindowSource.CATALOGUE
        return ASSUMED_WINDOW, WindowSource.DEFAULT

    async def _keep(self, tenant: str | None, attempt: Attempt) -> None:
        """Store the limits that the server named to this call: for one tenant, or for all."""
        key, longest = self._key(tenant), self._settings.learned_ttl
        stated, source = await self._stated_window()
        window, cap = attempt.window, attempt.output_cap
        if window and plausible(window) and (window < stated or source is WindowSource.DEFAULT):
            await self._learned.keep(key, "window", window, longest)
        if cap and plausible(cap):
            await self._learned.keep(key, "max_output", cap, longest)

    async def _learn_from_usage(self, tenant: str, reading: Reading, read: int) -> None:
        """Lower an assumed window to what the server read, or undo that if its usage is wrong."""
        key = self._key(tenant)
        if reading is Reading.UNDER_REPORTED:
            await self._learned.refute(key, "window", math.inf, shared=False)
        elif read >= SMALLEST_WINDOW:
            await self._learned.keep(key, "window", read, self._settings.learned_ttl)

    def _scale(self, conversation: Conversation, attempt: Attempt) -> Scale:
        scale = self._calibration.scale(conversation)
        return scale.at_least(attempt.ratio) if attempt.ratio else scale

    async def complete(self, request: Request) -> Reply:
        async with aclosing(self.stream(request)) as events:
            async for event in events:
                if isinstance(event, Reply):
                    return event
        raise AssertionError("a stream ends in a reply")

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        """Deltas, then one reply. After the first delta, any fault is STREAM_INTERRUPTED."""
        self.endpoint.check()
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
                read_rejection, fault.status, fault.body, texts_of(request)
            )
            message = hide_keys(rejection.message, self.endpoint.key, self.endpoint.url.password)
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
        return Key(self.endpoint.address, self.endpoint.model, tenant)


def _conversation(scope: chat.Scope, key: str) -> Conversation:
    return Conversation(scope.tenant, hash((scope.user, key)))


class _ByTenant:
    """What the services call until they use `limits`, `rejected` and `accepted`."""

    def __init__(self, model: Model) -> None:
        self._calibration, self._truncations = model._calibration, model._truncations
        self.forget = model.forget

    def scale(self, tenant: str | None) -> Scale:
        own = self._calibration.scale(Conversation(tenant or "", 1))
        return own if own._ratios else self._calibration.scale(Conversation("", 0))

    def observe(
        self, sent: Tally, read: int, tenant: str | None = None, *, refused: bool = False
    ) -> None:
        if read > (self.scale(tenant).total(sent) if refused else 0):
            self._calibration.observe(Conversation(tenant or "", tenant is not None), sent, read)

    def truncated(self, sent: Tally, read: int, tenant: str | None = None) -> bool:
        return read > 0 and Truncations().judge("", sent, read, self.scale(tenant)) != Reading.WHOLE
