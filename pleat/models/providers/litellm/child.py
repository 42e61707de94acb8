"""The child process: it answers the calls that the parent, in `__init__.py`, sends it."""

import asyncio
import json
import os
import socket
import sys
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

import httpx
import msgspec

from pleat.errors import PleatError, Reason, invalid
from pleat.formats.json_fields import JsonObject
from pleat.models.params import HINTS
from pleat.models.providers.chunks import Choice, Chunk, Declined, Piece
from pleat.models.providers.http import CONNECT_SECONDS
from pleat.models.providers.litellm import Call, Line, library
from pleat.models.providers.litellm.library import Exchange, current_exchange, litellm

_CONNECTION_OPTIONS = {"base_url", "deployment_id", "extra_body", "extra_headers", "extra_query"}


async def main() -> None:
    """Answer each socket that the parent sends, until the parent has ended."""
    library.set_up()
    control = socket.socket(fileno=sys.stdin.fileno())
    control.send(b".")
    calls = set()

    def accept() -> None:
        byte, descriptors, _, _ = socket.recv_fds(control, 1, 1)
        if not byte:
            os._exit(0)  # No call has anyone left to answer.
        for descriptor in descriptors:
            calls.add(call := asyncio.create_task(_serve(socket.socket(fileno=descriptor))))
            call.add_done_callback(calls.discard)

    asyncio.get_running_loop().add_reader(control, accept)
    await asyncio.Event().wait()


async def _serve(connection: socket.socket) -> None:
    reader, writer = await asyncio.open_connection(sock=connection, limit=1 << 31)
    with suppress(OSError, asyncio.IncompleteReadError):
        environment, call, body = [await reader.readuntil() for _ in range(3)]
        _use_environment(json.loads(environment) | library.VARIABLES)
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
    current_exchange.set(exchange := Exchange(call.keyless))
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
    arguments = (body | call.options) | {
        "model": f"{call.provider}/{call.model}",
        "stream": True,
        "max_retries": 0,
        "timeout": httpx.Timeout(call.timeout, connect=CONNECT_SECONDS),
    }
    if call.provider not in ("openai", "azure"):
        taken = litellm.get_supported_openai_params(call.model, call.provider) or ()
        unknown = HINTS - {*taken, "top_k"}  # It lists only OpenAI's parameters.
        return {name: value for name, value in arguments.items() if name not in unknown}
    extra = {"metadata": metadata} if metadata else {}
    model = call.model.removeprefix("responses/")
    behind = f"{call.provider}/{call.options.get('base_model', model).rpartition('/')[2]}"
    if model != call.model or library.needs_responses(arguments | {"model": behind}):
        arguments["model"] = f"{call.provider}/responses/{model}"
        # That API stores a chat by default. Unstored, reasoning can come back only encrypted.
        extra |= {"store": body.get("store", False), "include": ["reasoning.encrypted_content"]}
    else:
        for message in body["messages"]:
            message.pop("reasoning_items", None)
    # A deployment's name says nothing of its model, so the server judges the hints.
    return arguments | {"allowed_openai_params": list(HINTS & body.keys()), "extra_body": extra}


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
