"""Every other provider, through LiteLLM.

LiteLLM takes seconds to import, imports more on first use, and blocks while it signs requests.
So it gets a thread and an event loop of its own, and the server's loop only reads a queue.
"""

import asyncio
import functools
import logging
import os
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec

from pleat.errors import PleatError, Reason, invalid
from pleat.formats.json_fields import JsonObject
from pleat.models.endpoint import Endpoint
from pleat.models.interface import Request
from pleat.models.providers import openai_body
from pleat.models.providers.chunks import Broken, Choice, Chunk, Declined, Piece
from pleat.models.providers.http import CONNECT_SECONDS, declined

if TYPE_CHECKING:
    import httpx

_ENVIRONMENT = {
    "LITELLM_MODE": "PRODUCTION",  # Loads no .env file.
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "MAX_IMAGE_URL_DOWNLOAD_SIZE_MB": "0",  # Fetches no URL that a message holds.
    "REPEATED_STREAMING_CHUNK_LIMIT": str(2**31),
    "AIOHTTP_CONNECTOR_LIMIT": str(2**31),
    "AIOHTTP_CONNECTOR_LIMIT_PER_HOST": str(2**31),
}
_CONNECTION_OPTIONS = {"base_url", "deployment_id", "extra_body", "extra_headers", "extra_query"}
_KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key", "x-amz-security-token")
_NO_KEY = "no-key"  # Given none, LiteLLM would look for the provider's own.
_QUEUED_CHUNKS = 64


@dataclass
class _Call:
    endpoint: Endpoint
    declined: Declined | None = None


_call: ContextVar[_Call] = ContextVar("call")


class LiteLLMWire:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    async def stream(self, request: Request) -> AsyncGenerator[list[Chunk], None]:
        here = asyncio.get_running_loop()
        queue: asyncio.Queue[Chunk | Exception | None] = asyncio.Queue(_QUEUED_CHUNKS)

        async def send(item: Chunk | Exception | None) -> None:
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(queue.put(item), here))

        async def pump() -> None:
            try:
                await _complete(self._endpoint, request, send)
            except Exception as error:
                await send(error)
            else:
                await send(None)

        pumping = asyncio.run_coroutine_threadsafe(pump(), _loop())
        try:
            while True:
                chunks = []
                item = await queue.get()
                while isinstance(item, Chunk):
                    chunks.append(item)
                    if queue.empty():
                        break
                    item = queue.get_nowait()
                yield chunks
                if item is None:
                    return
                if isinstance(item, Exception):
                    raise item
        finally:
            pumping.cancel()


async def load_litellm() -> None:
    """Import it now, so that no request waits for that."""

    async def load() -> None:
        _library()

    await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(load(), _loop()))


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="litellm", daemon=True).start()
    return loop


@functools.cache
def _library() -> Any:
    os.environ.update(_ENVIRONMENT)
    import litellm
    from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler

    litellm.suppress_debug_info = True
    litellm.disable_token_counter = True
    litellm.disable_hf_tokenizer_download = True
    litellm.disable_anthropic_gemini_context_caching_transform = True
    logging.getLogger("LiteLLM").disabled = True  # Its lines quote prompts and keys.
    create_client = AsyncHTTPHandler.create_client

    def watched_client(*arguments: Any, **options: Any) -> "httpx.AsyncClient":
        client: httpx.AsyncClient = create_client(*arguments, **options)
        client.event_hooks = {"request": [_keep_keys_home], "response": [_catch_refusal]}
        return client

    # No one client can be passed in: each provider wants its own kind.
    AsyncHTTPHandler.create_client = watched_client
    litellm.aclient_session = AsyncHTTPHandler().client  # For those called with OpenAI's SDK.
    return litellm


async def _keep_keys_home(request: "httpx.Request") -> None:
    settings = _call.get().endpoint.settings
    if settings.api_base and not settings.api_key_env:
        for name in _KEY_HEADERS:
            request.headers.pop(name, None)


async def _catch_refusal(response: "httpx.Response") -> None:
    """LiteLLM's exceptions lose the body and can change the status. Redirects end here too."""
    if response.status_code >= 300:
        error = await declined(response.status_code, response.headers, response.aiter_bytes())
        _call.get().declined = error
        raise error


async def _complete(
    endpoint: Endpoint, request: Request, send: Callable[[Chunk], Awaitable[None]]
) -> None:
    litellm = _library()
    arguments = _arguments(litellm, endpoint, request)
    _call.set(call := _Call(endpoint))
    try:
        stream = await litellm.acompletion(**arguments)
        try:
            async for chunk in stream:
                for choice in chunk.choices:
                    piece = msgspec.convert(choice.delta.model_dump(), Piece)
                    await send(Chunk([Choice(delta=piece)]))
            # Its chunks make up a finish reason and a usage. These two are the provider's own.
            finish = stream.received_finish_reason or stream.intermittent_finish_reason
            usage = stream.final_usage()
            await send(Chunk([Choice(finish_reason=finish)], usage and usage.model_dump()))
        finally:
            await stream.aclose()
    except Exception as error:
        raise call.declined or _fault(error) from None


def _arguments(litellm: Any, endpoint: Endpoint, request: Request) -> JsonObject:
    import httpx

    settings = endpoint.settings
    for name in request.params:
        if name in litellm.types.utils.all_litellm_params or name in _CONNECTION_OPTIONS:
            raise invalid("params_json", f"cannot set LiteLLM's option {name!r}")
    if endpoint.provider not in litellm.provider_list:
        raise PleatError(
            Reason.UNKNOWN_MODEL,
            f"{settings.model!r} names no provider that LiteLLM knows. Write it as PROVIDER/MODEL, "
            "or as openai/MODEL for any server that speaks OpenAI's wire.",
        )
    return openai_body(request) | {
        "model": f"{endpoint.provider}/{endpoint.model}",
        "api_base": settings.api_base,
        "api_key": endpoint.key or (_NO_KEY if settings.api_base else None),
        "max_tokens": request.max_output_tokens,
        "stream": True,
        "stream_options": {"include_usage": True},
        "max_retries": 0,
        "timeout": httpx.Timeout(
            settings.first_token_timeout + settings.stall_timeout, connect=CONNECT_SECONDS
        ),
    }


def _fault(error: Exception) -> Exception:
    """An error inside a stream, a broken connection, or LiteLLM's own objection to a request."""
    import httpx

    cause: BaseException | None = error
    while cause:
        if isinstance(cause, httpx.TransportError | OSError):
            return Broken(f"cannot be reached, or broke the connection ({type(cause).__name__})")
        cause = cause.__cause__ or cause.__context__
    status = getattr(error, "status_code", None)
    message = str(getattr(error, "message", error)).partition("\nTraceback")[0]
    return Declined(status if isinstance(status, int) else 500, message)
