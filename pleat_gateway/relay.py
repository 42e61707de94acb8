"""Serves one turn of a chat. An API supplies how its request is read and its reply is written."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import aclosing, contextmanager, suppress
from dataclasses import dataclass
from typing import Annotated, Protocol, TypeVar

import msgspec
from aiohttp import web

from pleat.chat.v1 import chat_pb2 as chat
from pleat.client import Delta, FitReport, PleatError, Reply
from pleat.errors import invalid
from pleat.formats.json_fields import JsonObject
from pleat.formats.openai import MALFORMED, describe_fault
from pleat.formats.text import text_of
from pleat.threads import Threads
from pleat_gateway.exchange import Count, caller, json_response, receive, tenant_of
from pleat_gateway.facts import MAX_FACTS, approved_facts

THREADS = web.AppKey("threads", Threads)
_MOST_ON_THE_LOOP = 512 << 10  # Bytes of a body, which take about 10 ms to convert.
# The second header stops nginx from holding chunks back.
STREAM_HEADERS = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}

Tools = Annotated[list[JsonObject], msgspec.Meta(max_length=2000)]
_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class _Excerpt(msgspec.Struct, forbid_unknown_fields=True):
    text: str
    source: str = ""


class _Extension(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """The body's `pleat` object: the fields of `Prompt` that no API has a word for."""

    conversation_id: str = ""
    facts: list[str] = []
    excerpts: list[_Excerpt] = []
    window: Count | None = None
    compact: bool | None = None
    recall: bool | None = None
    approved_facts: bool = False


class Body(msgspec.Struct, kw_only=True):
    """The fields that every API's request has."""

    model: str
    tools: Tools = []
    stream: bool = False
    pleat: _Extension = msgspec.field(default_factory=_Extension)


class OpenAIBody(Body, kw_only=True):
    """Adds OpenAI's two names for the user."""

    user: str = ""
    safety_identifier: str = ""


_Body = TypeVar("_Body", bound=Body)


class Writer(Protocol):
    """Writes one reply in an API's format."""

    def whole(self, reply: Reply) -> JsonObject:
        """Return the body of a reply that is not streamed."""

    def chunk(self, delta: Delta) -> bytes:
        """Return the stream's events for a delta."""

    def end(self, reply: Reply) -> bytes:
        """Return the stream's last events."""

    def fail(self, error: PleatError) -> bytes:
        """Return the events that end a stream which broke."""


@dataclass(slots=True, kw_only=True)
class Turn:
    """A request in the client's terms. `messages` is a serialised `Conversation`."""

    body: Body
    user: str
    messages: bytes
    tools: Sequence[JsonObject]
    max_output_tokens: int | None
    params: JsonObject
    writer: Writer


def read_fields(
    data: bytes, shape: type[_Body], field: str
) -> tuple[_Body, msgspec.Raw, JsonObject]:
    """Split a body into `shape`, the transcript in `field` (still unread), and all the rest."""
    unread = _decode_fields(data)
    if (transcript := unread.pop(field, None)) is None:
        raise invalid("the body", f"lacks `{field}`")
    decoded = ((name, msgspec.json.decode(raw)) for name, raw in unread.items())
    fields = {name: value for name, value in decoded if value is not None}  # Null means absent.
    rest = {name: value for name, value in fields.items() if name not in shape.__struct_fields__}
    return msgspec.convert(fields, shape), transcript, rest


async def relay(
    request: web.Request, read: Callable[[web.Request, bytes], Turn]
) -> web.StreamResponse:
    """Ask the context service for the turn that `read` finds in the request, and send its reply."""
    turn = await _read(request, read)
    client, options = caller(request, turn.user), msgspec.to_builtins(turn.body.pleat)
    if options.pop("approved_facts", False):
        facts = turn.body.pleat.facts
        approved = await approved_facts(client, lambda: _asked(turn), MAX_FACTS - len(facts))
        options["facts"] = [*facts, *approved]
    events = client.chat(
        turn.messages,
        model=turn.body.model,
        tools=turn.tools,
        max_output_tokens=turn.max_output_tokens,
        params=turn.params,
        **options,
    )
    turn.messages = b""  # They may be many megabytes, and the request has its own copy.
    async with aclosing(events):
        if turn.body.stream:
            return await _stream(request, events, turn.writer)
        (reply,) = [event async for event in events if isinstance(event, Reply)]
    return json_response(turn.writer.whole(reply), headers=_fit_header(reply.report))


@contextmanager
def reading(field: str) -> Iterator[None]:
    """Turn a fault met while translating `field` into an error that names it."""
    try:
        yield
    except MALFORMED as error:
        raise invalid(field, f"is not valid: {describe_fault(error)}") from None


def given(**fields: object) -> JsonObject:
    """Return the fields that have a value."""
    return {name: value for name, value in fields.items() if value not in (None, "", [])}


def server_event(data: JsonObject, name: str = "") -> bytes:
    event = b"data: %b\n\n" % msgspec.json.encode(data)
    return b"event: %b\n%b" % (name.encode(), event) if name else event


async def _read(request: web.Request, read: Callable[[web.Request, bytes], Turn]) -> Turn:
    data = await receive(request)
    if len(data) <= _MOST_ON_THE_LOOP:
        return read(request, data)
    scope = chat.Scope(tenant=tenant_of(request))
    return await request.app[THREADS].run(scope, lambda: read(request, data))


async def _stream(
    request: web.Request, events: AsyncIterator[FitReport | Delta | Reply], writer: Writer
) -> web.StreamResponse:
    response = web.StreamResponse(headers=STREAM_HEADERS)
    # The status waits for the model's first word, so that a rejection is not sent as a 200.
    while isinstance(event := await anext(events), FitReport):
        response.headers.update(_fit_header(event))
    with suppress(ConnectionError):  # The caller left.
        await response.prepare(request)
        try:
            while isinstance(event, Delta):
                await response.write(writer.chunk(event))
                event = await anext(events)
            assert isinstance(event, Reply)
            await response.write_eof(writer.end(event))
            await anext(events, None)  # Let the call end, or it would count as cancelled.
        except PleatError as error:
            await response.write_eof(writer.fail(error))
    return response


def _asked(turn: Turn) -> str:
    messages = reversed(chat.Conversation.FromString(turn.messages).messages)
    return next((text_of(each) for each in messages if each.role == chat.ROLE_USER), "")


def _fit_header(report: FitReport) -> dict[str, str]:
    """Give the report's counts, for clients and access logs that never look at an unknown field."""
    return {
        "X-Pleat-Fit": (
            f"window={report.window}, before={report.tokens_before}, after={report.tokens_after}, "
            f"summarised={report.summary.covers}, shortened={len(report.shortened)}, "
            f"dropped={len(report.dropped)}"
        )
    }
