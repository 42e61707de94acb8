"""OpenAI's chat completions wire, which most servers speak."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

import aiohttp

from pleat.models.endpoint import Endpoint
from pleat.models.interface import Request
from pleat.models.providers import openai_body
from pleat.models.providers.chunks import Chunk, Declined
from pleat.models.providers.events import EventReader
from pleat.models.providers.http import post


class OpenAIWire:
    """Servers disagree on two fields. A refusal shows which this one wants, and that is kept."""

    def __init__(self, endpoint: Endpoint, session: aiohttp.ClientSession) -> None:
        self._endpoint = endpoint
        self._session = session
        self._url = endpoint.at("chat/completions")
        self._takes_stream_options = True
        self._limit_field = "max_completion_tokens" if endpoint.is_openai else "max_tokens"
        self._fixed = {"model": endpoint.model, "stream": True}
        if endpoint.is_openrouter:  # It would cut the middle out of a prompt, and not say so.
            self._fixed["plugins"] = [{"id": "context-compression", "enabled": False}]

    async def stream(self, request: Request) -> AsyncGenerator[list[Chunk], None]:
        body = openai_body(request) | self._fixed
        if self._takes_stream_options:
            body["stream_options"] = {"include_usage": True}
        if request.max_output_tokens:
            body[self._limit_field] = request.max_output_tokens
        while True:
            reply = post(self._session, self._endpoint, self._url, body, EventReader())
            async with aclosing(reply):
                try:
                    first = await anext(reply)
                except Declined as error:
                    if "stream_options" in body and _refuses_stream_options(error):
                        del body["stream_options"]
                    elif "max_tokens" in body and _refuses_max_tokens(error):
                        body["max_completion_tokens"] = body.pop("max_tokens")
                    else:
                        raise
                    continue
                # Kept only now that it worked: an error may merely have echoed the field.
                self._takes_stream_options = "stream_options" in body
                if "max_completion_tokens" in body:
                    self._limit_field = "max_completion_tokens"
                yield first
                async for chunks in reply:
                    yield chunks
                return


def _refuses_stream_options(error: Declined) -> bool:
    return "stream_options" in error.body or "include_usage" in error.body


def _refuses_max_tokens(error: Declined) -> bool:
    body = error.body.lower()
    return "max_completion_tokens" in body and any(
        word in body for word in ("unsupported", "not supported", "instead", "deprecated")
    )
