"""The child process that runs LiteLLM. Nothing imports this: see `litellm.py` for the parent."""

import asyncio
import json
import logging
import os
import socket
import sys
import warnings
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import httpx
import msgspec

from pleat.errors import PleatError, Reason, invalid
from pleat.formats.json_fields import JsonObject
from pleat.models.params import HINTS
from pleat.models.providers.chunks import Choice, Chunk, Declined, Piece
from pleat.models.providers.http import CONNECT_SECONDS, declined
from pleat.models.providers.litellm import Call, Line
from pleat.models.tokens import tokenizer_folder

_SETTINGS = {
    "LITELLM_MODE": "PRODUCTION",  # Loads no .env file.
    "LITELLM_RUST": "False",  # Its Rust client would bypass the hooks below.
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "TIKTOKEN_CACHE_DIR": str(tokenizer_folder()),
    "MAX_IMAGE_URL_DOWNLOAD_SIZE_MB": "0",  # Fetches no URL that a message holds.
    "REPEATED_STREAMING_CHUNK_LIMIT": str(2**31),
    "AIOHTTP_CONNECTOR_LIMIT": str(2**31),
    "AIOHTTP_CONNECTOR_LIMIT_PER_HOST": str(2**31),
}
os.environ.update(_SETTINGS)  # LiteLLM reads these as it is imported.

import litellm  # noqa: E402
from litellm.litellm_core_utils.core_helpers import _FINISH_REASON_MAP  # noqa: E402
from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler  # noqa: E402

_CONNECTION_OPTIONS = {"base_url", "deployment_id", "extra_body", "extra_headers", "extra_query"}
# LiteLLM would report these as an ordinary stop, or as the output limit.
_FINISH_REASONS = {
    **dict.fromkeys(("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE"), "error"),
    **dict.fromkeys(("UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS", "ERROR", "error"), "error"),
    **dict.fromkeys(("malformed_model_output", "malformed_tool_use"), "error"),
    "model_context_window_exceeded": "model_context_window_exceeded",
}
_KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key", "x-amz-security-token")


@dataclass
class _Exchange:
    """What the HTTP client's hooks share with the call that they serve."""

    keyless: bool
    declined: Declined | None = None


_exchange: ContextVar[_Exchange] = ContextVar("exchange")


async def main() -> None:
    """Answer each socket that the parent sends, until the parent has ended."""
    _set_up_litellm()
    control = socket.socket(fileno=sys.stdin.fileno())
    control.send(b".")
    calls = set()
    while True:
        byte, sockets, _, _ = await asyncio.to_thread(socket.recv_fds, control, 1, 1)
        if not byte:
            os._exit(0)  # No call has anyone left to answer.
        for descriptor in sockets:
            calls.add(call := asyncio.create_task(_serve(socket.socket(fileno=descriptor))))
            call.add_done_callback(calls.discard)


def _set_up_litellm() -> None:
    logging.disable()  # Its log lines and warnings quote prompts and keys.
    warnings.simplefilter("ignore")
    litellm.suppress_debug_info = True
    litellm.disable_token_counter = True
    litellm.disable_hf_tokenizer_download = True
    litellm.disable_anthropic_gemini_context_caching_transform = True
    _FINISH_REASON_MAP.update(_FINISH_REASONS)
    create_client = AsyncHTTPHandler.create_client

    def hooked_client(*arguments: Any, **options: Any) -> httpx.AsyncClient:
        client: httpx.AsyncClient = create_client(*arguments, **options)
        client.event_hooks = {"request": [_remove_keys], "response": [_keep_rejection]}
        return client

    # No one client can be passed in: each provider wants its own kind.
    AsyncHTTPHandler.create_client = hooked_client
    litellm.aclient_session = AsyncHTTPHandler().client  # For those called with OpenAI's SDK.


async def _remove_keys(request: httpx.Request) -> None:
    if _exchange.get().keyless:
        for name in _KEY_HEADERS:
            request.headers.pop(name, None)


async def _keep_rejection(response: httpx.Response) -> None:
    """Keep the status and the body, which LiteLLM's exceptions lose. Redirects end here too."""
    if response.status_code >= 300:
        error = await declined(response.status_code, response.headers, response.aiter_bytes())
        _exchange.get().declined = error
        raise error


async def _serve(connection: socket.socket) -> None:
    reader, writer = await asyncio.open_connection(sock=connection, limit=1 << 31)
    with suppress(OSError, asyncio.IncompleteReadError):
        environment, call, body = [await reader.readuntil() for _ in range(3)]
        _use_environment(json.loads(environment) | _SETTINGS)
        answering = asyncio.create_task(_answer(msgspec.json.decode(call, type=Call), body, writer))
        try:
            await reader.read()  # Ends when either side closes the socket.
        finally:
            answering.cancel()
    writer.close()


def _use_environment(wanted: dict[str, str]) -> None:
    for name in os.environ.keys() - wanted.keys():
        del os.environ[name]
    os.environ.update(wanted.items() - os.environ.items())


async def _answer(call: Call, body: bytes, writer: asyncio.StreamWriter) -> None:
    _exchange.set(exchange := _Exchange(call.keyless))
    try:
        async with aclosing(_chunks(_arguments(call, msgspec.json.decode(body)))) as chunks:
            async for chunk in chunks:
                writer.write(msgspec.json.encode(Line(chunk)) + b"\n")
                await writer.drain()
    except Exception as error:
        writer.write(msgspec.json.encode(_fault(exchange.declined or error)) + b"\n")
    finally:
        writer.close()


async def _chunks(arguments: JsonObject) -> AsyncGenerator[Chunk, None]:
    stream = await litellm.acompletion(**arguments)
    try:
        async for chunk in stream:
            for choice in chunk.choices:
                yield Chunk([Choice(delta=msgspec.convert(choice.delta.model_dump(), Piece))])
        # Its chunks make up a finish reason and a usage. These two are the provider's own.
        finish = stream.received_finish_reason or stream.intermittent_finish_reason
        usage = stream.final_usage()
        yield Chunk([Choice(finish_reason=finish)], usage and usage.model_dump())
    finally:
        await stream.aclose()


def _arguments(call: Call, body: JsonObject) -> JsonObject:
    if call.provider not in litellm.provider_list:
        raise PleatError(
            Reason.UNKNOWN_MODEL,
            f"{call.model!r} names no provider that LiteLLM knows. Write it as PROVIDER/MODEL, "
            "or as openai/MODEL for any server that speaks OpenAI's wire.",
        )
    metadata = body.pop("metadata", None)  # LiteLLM would take it for its own option.
    for name in body.keys() - HINTS:
        if name in litellm.types.utils.all_litellm_params or name in _CONNECTION_OPTIONS:
            raise invalid("params_json", f"cannot set LiteLLM's option {name!r}")
    options = dict(call.options)
    if call.provider in ("openai", "azure"):
        # A deployment's name says nothing of its model, so the server judges the hints.
        options["allowed_openai_params"] = [name for name in body if name in HINTS]
        options["extra_body"] = {"metadata": metadata} if metadata else None
    else:
        taken = litellm.get_supported_openai_params(call.model, call.provider) or ()
        for name in HINTS - {*taken, "top_k"}:  # It lists only OpenAI's parameters.
            body.pop(name, None)
    return (body | options) | {
        "model": f"{call.provider}/{call.model}",
        "stream": True,
        "max_retries": 0,
        "timeout": httpx.Timeout(call.timeout, connect=CONNECT_SECONDS),
    }


def _fault(error: Exception) -> Line:
    """Describe a rejection, a broken connection, or LiteLLM's own objection to a request."""
    if isinstance(error, Declined):
        return Line(declined=(error.status, error.body, error.retry_after))
    if isinstance(error, PleatError):
        return Line(failed=(error.reason.name, error.message))
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, httpx.TransportError | OSError):
            kind = type(cause).__name__
            return Line(broken=f"cannot be reached, or broke the connection ({kind})")
        cause = cause.__cause__ or cause.__context__
    status = getattr(error, "status_code", None)
    message = str(getattr(error, "message", error)).partition("\nTraceback")[0]
    return Line(declined=(status if isinstance(status, int) else 500, message, None))


if __name__ == "__main__":
    asyncio.run(main())
