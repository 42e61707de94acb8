"""What every handler needs: the request's body, a client that acts as the caller, and JSON out."""

import re
import secrets
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar
from urllib.parse import unquote

import msgspec
from aiohttp import web

from pleat.client import Client
from pleat.config.limits import BytesInFlight, Limits
from pleat.errors import invalid
from pleat.formats.json_fields import JsonObject

CLIENT = web.AppKey("client", Client)
IN_FLIGHT = web.AppKey("in_flight", BytesInFlight)
LIMITS = web.AppKey("limits", Limits)
HELD_BYTES = web.RequestKey("held_bytes", int)
_REQUEST_ID = web.RequestKey("request_id", str)
_PLAIN_ID = re.compile(r"[\w.:/+=-]{1,128}", re.ASCII)

Count = Annotated[int, msgspec.Meta(ge=1, lt=2**31)]
Transcript = list[JsonObject]
_Body = TypeVar("_Body")


def caller(request: web.Request, user: str | None = None) -> Client:
    """Return a client with the caller's token. The gateway has no token of its own."""
    return request.app[CLIENT].using(
        tenant=tenant_of(request),
        user=user,
        token=token_of(request),
        request_id=request_id_of(request),
    )


def token_of(request: web.Request) -> str:
    """Return the bearer token, or else the key that Anthropic's clients send."""
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return (token if scheme.lower() == "bearer" else request.headers.get("X-Api-Key", "")).strip()


def tenant_of(request: web.Request) -> str:
    try:
        return unquote(request.headers.get("X-Pleat-Tenant", "").encode(), errors="strict")
    except UnicodeError:
        raise invalid("X-Pleat-Tenant", "must be UTF-8, percent-encoded or not") from None


def request_id_of(request: web.Request) -> str:
    """Return the caller's id for the request if it is fit for a log, or else a new one."""
    if _REQUEST_ID not in request:
        given = request.headers.get("X-Request-Id")
        request[_REQUEST_ID] = given if given and _PLAIN_ID.fullmatch(given) else new_id("req_")
    return request[_REQUEST_ID]


def speaks_anthropic(request: web.Request) -> bool:
    return request.path.startswith("/v1/messages") or "Anthropic-Version" in request.headers


def new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(14)


async def receive(request: web.Request) -> bytes:
    """Return the request's body. Its bytes are in flight until the request has been answered.

    They count as they arrive, so a caller that announces a large body and stalls holds nothing.
    """
    in_flight, most = request.app[IN_FLIGHT], request.app[LIMITS].max_request_bytes
    pieces: list[bytes] = []
    size = 0
    while piece := await request.content.readany():
        pieces.append(piece)
        size += len(piece)
        expected = max(size, request.content_length or 0)
        if expected > most:
            raise web.HTTPRequestEntityTooLarge(most, expected)
        # Ask for room for the whole body, to reject it early, but hold only what has come.
        in_flight.release(request.pop(HELD_BYTES, 0))
        in_flight.take(expected)
        in_flight.release(expected - size)
        request[HELD_BYTES] = size
    return b"".join(pieces)


async def read_body(request: web.Request, shape: type[_Body]) -> _Body:
    return msgspec.json.decode(await receive(request), type=shape)


def check_length(request: web.Request, messages: Transcript) -> None:
    check_count(request, "messages", len(messages))


def check_count(request: web.Request, field: str, count: int) -> None:
    """Reject too many messages. The services would too, but only after all were converted."""
    if count > (most := request.app[LIMITS].max_messages):
        raise invalid(field, f"has over {most} entries (limits.max_messages)")


def json_response(
    body: Any, status: int = 200, headers: Mapping[str, str] | None = None
) -> web.Response:
    return web.Response(
        body=msgspec.json.encode(body),
        status=status,
        headers=headers,
        content_type="application/json",
    )
