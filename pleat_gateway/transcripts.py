"""Converts a request's transcript to protos, reusing the work of the chat's last turn.

The result is a serialised `Conversation`. Joining two of those joins their messages, so the bytes
for a known start of the JSON are simply put in front of the bytes for the rest.
"""

from collections.abc import Callable, Iterable, Iterator

import msgspec
from aiohttp import web

from pleat.chat.v1 import chat_pb2 as chat
from pleat.errors import invalid
from pleat.formats.json_fields import JsonObject
from pleat.formats.openai import MALFORMED, add_messages, describe_fault, fill_message
from pleat.formats.prefixes import Owner, Prefixes
from pleat_gateway.exchange import check_count, tenant_of, token_of

CONVERTED = web.AppKey("converted", Prefixes[tuple[bytes, int]])  # And how many items they hold.
MAX_PARTS = 16_384
_SMALLEST_PART = len('{"type":""},')

# From an API's items to OpenAI-format messages.
Translate = Callable[[Iterable[JsonObject]], Iterable[JsonObject]]

_split = msgspec.json.Decoder(list[msgspec.Raw]).decode
_decode = msgspec.json.Decoder(JsonObject).decode


class _Lists(msgspec.Struct):
    """An item's lists, with their entries left unread."""

    content: list[msgspec.Raw] | str | None = None
    output: list[msgspec.Raw] | str | None = None
    tool_calls: list[msgspec.Raw] | None = None


def owner_of(request: web.Request, user: str) -> Owner:
    """Name whose cache entry this is. The token is part of it, as no service has seen it yet."""
    return tenant_of(request), user, str(hash(token_of(request))), request.path


def read_transcript(
    request: web.Request,
    user: str,
    field: str,
    array: msgspec.Raw,
    translate: Translate = iter,
    may_join: Callable[[msgspec.Raw], bool] = lambda _: False,
) -> bytes:
    """Convert the JSON array that the request has in `field`.

    `may_join` says whether `translate` could join an item to the one before it.
    """
    data, cache, owner = memoryview(array), request.app[CONVERTED], owner_of(request, user)
    if data[0] != ord("["):
        raise invalid(field, "must be a list")
    known, (converted, count) = cache.get(owner, data) or (0, (b"", 0))
    items = _split(b"[" + data[known:] if known else data)
    if known and items and may_join(items[0]):
        converted, count, items = b"", 0, _split(data)
    check_count(request, field, count + len(items))
    # The last item stays out of the cache: callers edit it, or move a cache marker off it.
    if len(items) > 1 and not may_join(items[-1]):
        converted += _convert(field, items[:-1], count, translate)
        count, items = count + len(items) - 1, items[-1:]
        end = len(data) - 1  # Back over the closing bracket and the spaces before it.
        while data[end - 1] in b" \t\r\n":
            end -= 1
        cache.put(owner, data[: end - len(items[0])], (converted, count), len(converted) + 500)
    return converted + _convert(field, items, count, translate)


def serialise(messages: Iterable[JsonObject]) -> bytes:
    conversation = chat.Conversation()
    add_messages(conversation, messages)
    return conversation.SerializeToString()


def _convert(field: str, items: list[msgspec.Raw], first: int, translate: Translate) -> bytes:
    """Decode one item at a time, so that in a thread it never holds up the event loop for long."""
    index = first

    def decoded() -> Iterator[JsonObject]:
        nonlocal index
        for index, item in enumerate(items, first):  # noqa: B007 (the error below names it)
            if len(item) > MAX_PARTS * _SMALLEST_PART:
                _check_parts(item)
            yield _decode(item)

    conversation = chat.Conversation()
    try:
        for message in translate(decoded()):
            fill_message(conversation.messages.add(), message)
    except MALFORMED as error:
        raise invalid(f"{field}[{index}]", f"is not valid: {describe_fault(error)}") from None
    return conversation.SerializeToString()


def _check_parts(item: msgspec.Raw) -> None:
    for entries in msgspec.structs.astuple(msgspec.json.decode(item, type=_Lists)):
        if isinstance(entries, list) and len(entries) > MAX_PARTS:
            raise ValueError(f"it has over {MAX_PARTS} parts")
