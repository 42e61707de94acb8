"""What every handler needs: the request's body, a client that acts as the caller, and JSON out."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar
from urllib.parse import unquote

import msgspec
from aiohttp import web

from pleat.client import Client
from pleat.config.limits import Limits
from pleat.errors import invalid
from pleat.formats.json_fields import JsonObject

CLIENT = web.AppKey("client", Client)
LIMITS = web.AppKey("limits", Limits)

Count = Annotated[int, msgspec.Meta(ge=1, lt=2**31)]
Transcript = list[JsonObject]
_Body = TypeVar("_Body")


def caller(request: web.Request, user: str | None = None) -> Client:
    """The gateway has no token of its own: the services judge the caller's."""
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    try:
        tenant = unquote(request.headers.get("X-Pleat-Tenant", "").encode(), errors="strict")
    except UnicodeError:
        raise invalid("X-Pleat-Tenant", "must be UTF-8, percent-encoded or not") from None
    token = token.strip() if scheme.lower() == "bearer" else ""
    return request.app[CLIENT].using(tenant=tenant, user=user, token=token)


async def read_body(request: web.Request, shape: type[_Body]) -> _Body:
    try:
        return msgspec.json.decode(await request.read(), type=shape)
    except UnicodeError:
        raise invalid("the body", "must be UTF-8") from None


def check_length(request: web.Request, messages: Transcript) -> None:
    """The services would refuse it too, but only after all of it was converted."""
    if len(messages) > (most := request.app[LIMITS].max_messages):
        raise invalid("messages", f"are over the limit of {most} (limits.max_messages)")


def json_response(
    body: Any, status: int = 200, headers: Mapping[str, str] | None = None
) -> web.Response:
    return web.Response(
        body=msgspec.json.encode(body),
        status=status,
        headers=headers,
        content_type="application/json",
    )
