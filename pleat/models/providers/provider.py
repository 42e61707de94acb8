"""Calling one model: choose a wire for the request, and cure the parameters that it rejects."""

import re
from collections.abc import AsyncGenerator, Mapping, Set
from contextlib import aclosing
from dataclasses import replace
from typing import Any

import aiohttp

from pleat.models.endpoint import Endpoint
from pleat.models.interface import Request
from pleat.models.params import HINTS
from pleat.models.providers import Wire
from pleat.models.providers.adapt import adapt_tools
from pleat.models.providers.chunks import Chunk, Declined
from pleat.models.providers.litellm import LiteLLMWire
from pleat.models.providers.ollama import OllamaWire
from pleat.models.providers.openai import OpenAIWire
from pleat.models.windows.listing import Discovery
from pleat.threads import Threads

REASONING_TOKENS = 8192  # Added to the output limit of Pleat's own calls to a reasoning model.

_MOST_ON_THE_LOOP = 400_000  # Bytes, which take a few milliseconds to encode.

# A server may reject a parameter, or one of these two.
_CHAT_API = "the chat completions API"
_REASONING_ROOM = "the room for reasoning"
# These do not depend on a caller's values, so one call may teach them to all.
_SHARED = {"stream_options", "max_tokens", _CHAT_API}
_SAMPLING = ("temperature", "top_p")
_NOT_TAKEN = re.compile(
    r"unsupported|n[o']t support|unknown|unrecognized|not (permitted|allowed)|deprecated|instead"
)


class Provider:
    """One model's server. What it rejects is remembered only after a retry has succeeded."""

    def __init__(
        self,
        endpoint: Endpoint,
        session: aiohttp.ClientSession,
        discovery: Discovery,
        threads: Threads,
    ) -> None:
        self._endpoint = endpoint
        self._session = session
        self._discovery = discovery
        self._threads = threads
        self._openai = OpenAIWire(endpoint, session)
        self._rejects = {"max_tokens"} if endpoint.wants_max_completion_tokens else set()
        self._rejects_own: set[str] = set()  # Of what Pleat sets on summaries and facts.

    async def stream(self, request: Request) -> AsyncGenerator[list[Chunk], None]:
        """Yield the chunks that have arrived, in order. Raises `Declined` or `Broken`."""
        own = request.purpose != "chat"
        # Each call has its own copy, so that calls made at once all recover.
        rejected = self._rejects | self._rejects_own if own else set(self._rejects)
        while True:
            sent = self._prepare(request, rejected)
            wire = await self._wire(sent, rejected)
            async with aclosing(wire.stream(await self._encode(wire, sent))) as arrivals:
                try:
                    while not (first := await anext(arrivals)):
                        pass
                except StopAsyncIteration:
                    return
                except Declined as error:
                    if not (blamed := self._blamed(error, request, sent.params) - rejected):
                        raise
                    rejected |= blamed
                    continue
                # Ollama's `/v1` may have cut the prompt, so its answer is not used.
                from_ollama = first[0].system_fingerprint == "fp_ollama"
                if from_ollama and (await self._discovery.refresh()).ollama:
                    continue
                self._rejects |= rejected & _SHARED
                if own:
                    self._rejects_own |= rejected - {_REASONING_ROOM}
                yield first
                async for chunks in arrivals:
                    yield chunks
                return

    def _prepare(self, request: Request, rejected: Set[str]) -> Request:
        """Return the request with all of OpenAI's parameters in `params`, but the rejected."""
        params = {**request.params, "stream_options": {"include_usage": True}}
        limit, entry = request.max_output_tokens, self._endpoint.entry
        if request.purpose != "chat":
            # A model that the catalogue lacks shows that it reasons by rejecting a temperature.
            reasons = entry.reasons if entry.fields else "temperature" in rejected
            if reasons or not entry.takes_sampling:
                params.pop("temperature", None)
            if reasons:
                params.setdefault("reasoning_effort", "low")
            if reasons and limit and _REASONING_ROOM not in rejected:
                limit = max(limit, min(limit + REASONING_TOKENS, entry.max_output or 1 << 30))
        if limit:
            params["max_completion_tokens" if "max_tokens" in rejected else "max_tokens"] = limit
        params = {name: value for name, value in params.items() if name not in rejected}
        return replace(request, params=params, tools=adapt_tools(self._endpoint, request.tools))

    async def _wire(self, request: Request, rejected: Set[str]) -> Wire:
        endpoint = self._endpoint
        if await self._discovery.is_ollama():
            if window := endpoint.settings.window:
                # Another size reloads the model, so a larger one that is loaded is left as it is.
                window = max(window, (await self._discovery.refresh()).window or 0)
            return OllamaWire(endpoint, self._session, window)
        # Only these can need the Responses API. LiteLLM knows for which models they do.
        demanding = bool(request.tools) or request.params.get("reasoning_effort") == "max"
        if demanding and _CHAT_API in rejected:
            return LiteLLMWire(endpoint, responses=True)
        if endpoint.wire == "litellm" or (demanding and endpoint.may_need_responses):
            return LiteLLMWire(endpoint)
        return self._openai

    async def _encode(self, wire: Wire, request: Request) -> bytes:
        if request.size <= _MOST_ON_THE_LOOP:
            return wire.encode(request)
        return await self._threads.run(request.scope, lambda: wire.encode(request))

    def _blamed(self, error: Declined, request: Request, sent: Mapping[str, Any]) -> set[str]:
        """Return what the error names of the things that the request can do without."""
        if error.status in (401, 403, 429):
            return set()
        text = error.body.lower()
        text = text.replace("include_usage", "stream_options")
        text = text.replace("reasoning.effort", "reasoning_effort")
        not_taken = _NOT_TAKEN.search(text)
        moved = "/v1/responses" in text and "/v1/responses" not in str(request.params).lower()
        if not_taken and moved and self._endpoint.provider in ("openai", "azure"):
            return {_CHAT_API}
        spare = set() if request.purpose == "chat" else {*_SAMPLING, "reasoning_effort"}
        shared = {"stream_options"}
        if not_taken:
            spare |= HINTS | {name for name in _SAMPLING if sent.get(name) == 1}
            shared |= {"max_tokens"} if "max_completion_tokens" in text else set()
        # The call's own values go first, since an error that quotes one can name anything.
        for names in spare, shared:
            if named := {n for n in names if n in sent and re.search(rf"\b{n}\b", text)}:
                return named
        # The call's own limits know nothing of the room, so it goes before they see an error.
        limit = sent.get("max_tokens") or sent.get("max_completion_tokens")
        has_room = limit != request.max_output_tokens
        return {_REASONING_ROOM} if has_room and error.status < 500 else set()
