"""One model: what a call may send to it, and what one call may teach the others.

A call asks for `limits`, sends, and reports back through `rejected` or `accepted`. What a rejection
shows stays in the call's `Attempt` until a retry succeeds, so a wrong guess costs only that call.
"""

import math
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

import aiohttp

from pleat.chat.v1 import chat_pb2 as chat
from pleat.models.calibration import Calibration, Conversation, Scale
from pleat.models.cost import Account
from pleat.models.endpoint import Endpoint
from pleat.models.interface import Event, Rejection, RejectionKind, Reply, Request, WindowSource
from pleat.models.limits import Attempt, ModelLimits, Sent, least, next_attempt
from pleat.models.rejections import rejected
from pleat.models.streaming import Streamer
from pleat.models.tokens import Tokenizer
from pleat.models.windows.learned import Key, LearnedLimits
from pleat.models.windows.listing import Discovery
from pleat.models.windows.truncation import Reading, Truncations
from pleat.threads import Threads

ASSUMED_WINDOW = 128_000


class Model:
    """A model's window, token counts, stream and rejections, for all calls of this process."""

    def __init__(
        self,
        name: str,
        endpoint: Endpoint,
        tokenizer: Tokenizer,
        session: aiohttp.ClientSession,
        learned: LearnedLimits,
        account: Account,
        threads: Threads,
    ) -> None:
        self.name = name
        self.tokenizer = tokenizer
        self.endpoint = endpoint
        self._settings = endpoint.settings
        self._learned = learned
        self._calibration = Calibration()
        self._truncations = Truncations()
        self._discovery = Discovery(endpoint, session)
        self._streamer = Streamer(name, endpoint, session, self._discovery, account, threads)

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
        scale, at = self._scale(conversation, attempt), self._key(tenant)
        if attempt.number > 1 and not reported:
            await self._keep(tenant if attempt.doubtful else None, attempt)
        if sent.limited:
            await self._learned.refute(at, "max_output", sent.output, shared=not reported)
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
            await self._learned.refute(at, "window", size, shared=not reported)
        elif (await self._stated_window())[1] is WindowSource.DEFAULT:
            await self._learn_from_usage(tenant, reading, read)
        return reading in (Reading.CUT, Reading.CUT_TO_WINDOW)

    def forget(self, tenant: str) -> None:
        """Drop what this process holds in memory about a tenant."""
        self._calibration.forget(tenant)
        self._truncations.forget(tenant)

    async def complete(self, request: Request) -> Reply:
        """Do what `stream` does, and return only the reply."""
        async with aclosing(self.stream(request)) as events:
            async for event in events:
                if isinstance(event, Reply):
                    return event
        raise AssertionError("a stream ends in a reply")

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        """Yield deltas, then one reply. After a delta, any fault is STREAM_INTERRUPTED."""
        empty = True
        async with aclosing(self._streamer.stream(request)) as events:
            async for event in events:
                if empty and isinstance(event, Reply):
                    await self._check_empty(event, request.scope)
                empty = False
                yield event

    async def _stated_window(self) -> tuple[int, WindowSource]:
        """Return the window as it stands before anything is learned."""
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
        if window and (window < stated or source is WindowSource.DEFAULT):
            await self._learned.keep(key, "window", window, longest)
        if cap:
            await self._learned.keep(key, "max_output", cap, longest)

    async def _learn_from_usage(self, tenant: str, reading: Reading, read: int) -> None:
        """Lower an assumed window to what the server read, or undo that if its usage is wrong."""
        key = self._key(tenant)
        if reading is Reading.UNDER_REPORTED:
            await self._learned.refute(key, "window", math.inf, shared=False)
        elif reading is Reading.CUT_TO_WINDOW:
            await self._learned.keep(key, "window", read, self._settings.learned_ttl)

    def _scale(self, conversation: Conversation, attempt: Attempt) -> Scale:
        scale = self._calibration.scale(conversation)
        return scale.at_least(attempt.ratio) if attempt.ratio else scale

    async def _check_empty(self, reply: Reply, scope: chat.Scope) -> None:
        """Raise `Rejected` if a reply is empty because its prompt filled the window."""
        read = reply.cost.usage.input_tokens if reply.cost else 0
        window = (await self.limits(scope, "", Attempt())).window
        if read >= window and reply.finish_reason in ("stop", "length"):
            message = f"(an empty reply to {read} tokens, where the window is {window})"
            raise rejected(Rejection(RejectionKind.CONTEXT_FULL, 200, message, prompt_tokens=read))

    def _key(self, tenant: str | None) -> Key:
        return Key(self.endpoint.address, self.endpoint.model, tenant)


def _conversation(scope: chat.Scope, key: str) -> Conversation:
    return Conversation(scope.tenant, hash((scope.user, key)))
