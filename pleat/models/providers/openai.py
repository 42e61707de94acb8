"""OpenAI's chat completions wire, which most servers speak."""

from collections.abc import AsyncGenerator
from dataclasses import replace

import aiohttp
import msgspec

from pleat.models.endpoint import Endpoint
from pleat.models.interface import Request
from pleat.models.providers.adapt import without
from pleat.models.providers.body import encoded_openai_body
from pleat.models.providers.chunks import Chunk
from pleat.models.providers.events import EventReader
from pleat.models.providers.http import post

_RESPONSES_ONLY = frozenset({"reasoning_items"})


class OpenAIWire:
    def __init__(self, endpoint: Endpoint, session: aiohttp.ClientSession) -> None:
        self._endpoint = endpoint
        self._session = session
        self._url = endpoint.at("chat/completions")
        self._fixed = {"model": endpoint.model, "stream": True}
        if endpoint.is_openrouter:  # It would cut the middle out of a prompt, and not say so.
            self._fixed["plugins"] = [{"id": "context-compression", "enabled": False}]

    def encode(self, request: Request) -> bytes:
        if self._endpoint.provider == "openai" and self._endpoint.family:
            messages = [
                without(m, _RESPONSES_ONLY) if "reasoning_items" in m.extra_json else m
                for m in request.messages
            ]
            request = replace(request, messages=messages)
        return msgspec.json.encode(encoded_openai_body(request) | self._fixed)

    def stream(self, body: bytes) -> AsyncGenerator[list[Chunk], None]:
        return post(self._session, self._endpoint, self._url, body, EventReader())
