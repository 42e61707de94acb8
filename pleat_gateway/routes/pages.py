"""The calls that the chat and review pages make. They are the pages' own, not a public API."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from datetime import UTC, datetime
from typing import Annotated, TypeVar

import msgspec
from aiohttp import web

from pleat.client import Client, Decision, Delta, NewFact, PleatError, Reply, Status, as_dict
from pleat.distill.v1.distill_pb2 import Fact, Proposal
from pleat.formats.json_fields import JsonObject
from pleat_gateway.errors import error_body
from pleat_gateway.exchange import Transcript, caller, check_length, json_response, read_body
from pleat_gateway.facts import approved_facts
from pleat_gateway.relay import STREAM_HEADERS, server_event

routes = web.RouteTableDef()

_Limit = Annotated[int, msgspec.Meta(ge=1, le=100_000)]


class _Body(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    user: str = ""


class _Chat(_Body):
    conversation_id: str
    messages: Transcript = []
    model: str = ""
    instructions: str = ""
    at: datetime | None = None
    time_zone: str = ""


class _Listing(_Body):
    all_users: bool = False
    query: str = ""
    limit: _Limit = 100


class _Decision(_Body):
    id: str
    decision: Decision
    reviewer: str = ""
    edited_value: str | None = None
    keep_both: bool = False
    replaces: str | None = None


class _NewFact(_Body):
    name: str
    value: str
    expires_at: datetime | None = None
    reviewer: str = ""


class _FactChange(_Body):
    id: str
    replaces: str
    value: str | None = None
    expires_at: datetime | None = None
    never_expires: bool = False
    reviewer: str = ""


class _Target(_Body):
    fact_id: str = ""
    proposal_id: str = ""


_Shape = TypeVar("_Shape", bound=_Body)


async def _read(request: web.Request, shape: type[_Shape]) -> tuple[Client, _Shape]:
    """Return a client that acts for the body's user, and the body."""
    body = await read_body(request, shape)
    if isinstance(body, _Chat):
        check_length(request, body.messages)
    return caller(request, body.user), body


# The chat page


@routes.post("/pleat/models")
async def list_models(request: web.Request) -> web.Response:
    client, _ = await _read(request, _Body)
    return json_response([as_dict(model) for model in await client.list_models()])


@routes.post("/pleat/chat")
async def chat(request: web.Request) -> web.StreamResponse:
    """Stream a reply. Unlike OpenAI's API, this shows each attempt before the first word."""
    client, body = await _read(request, _Chat)
    response = web.StreamResponse(headers=STREAM_HEADERS)
    with suppress(ConnectionError):  # The page has left.
        await response.prepare(request)
        async with aclosing(_events(client, body)) as events:
            async for event in events:
                await response.write(server_event(event))
    return response


async def _events(client: Client, body: _Chat) -> AsyncGenerator[JsonObject]:
    facts = await _facts(client, body)
    yield {"facts": None if facts is None else len(facts)}
    events = client.chat(
        body.messages, conversation_id=body.conversation_id, model=body.model, facts=facts or ()
    )
    try:
        async with aclosing(events):
            async for event in events:
                if isinstance(event, Reply):
                    yield {
                        "message": event.message,
                        "finish_reason": event.finish_reason,
                        "usage": event.usage,
                        "report": as_dict(event.report),
                    }
                else:
                    yield {"delta" if isinstance(event, Delta) else "report": as_dict(event)}
    except PleatError as error:
        yield error_body(error)


async def _facts(client: Client, body: _Chat) -> list[str] | None:
    """Return the user's facts, or None if they cannot be read: the chat works without them."""
    with suppress(PleatError):
        last = body.messages[-1:]
        return await approved_facts(client, lambda: "".join(str(m.get("content")) for m in last))
    return None


@routes.post("/pleat/fit")
async def fit(request: web.Request) -> web.Response:
    client, body = await _read(request, _Chat)
    facts = await _facts(client, body) or ()
    fitted = await client.fit(
        body.messages, conversation_id=body.conversation_id, model=body.model, facts=facts
    )
    return json_response(as_dict(fitted.report))


@routes.post("/pleat/summary")
async def get_summary(request: web.Request) -> web.Response:
    client, body = await _read(request, _Chat)
    summary = await client.get_summary(body.messages, conversation_id=body.conversation_id)
    return json_response(summary and as_dict(summary))


@routes.post("/pleat/compact")
async def compact(request: web.Request) -> web.Response:
    client, body = await _read(request, _Chat)
    folded = await client.compact(
        body.messages,
        conversation_id=body.conversation_id,
        model=body.model,
        instructions=body.instructions,
    )
    return json_response(as_dict(folded))


@routes.post("/pleat/forget-summaries")
async def forget_summaries(request: web.Request) -> web.Response:
    client, body = await _read(request, _Chat)
    return json_response(as_dict(await client.forget_context(conversation_id=body.conversation_id)))


@routes.post("/pleat/propose")
async def propose(request: web.Request) -> web.Response:
    client, body = await _read(request, _Chat)
    proposed = await client.propose(
        body.messages,
        conversation_id=body.conversation_id,
        model=body.model,
        at=body.at,
        time_zone=body.time_zone,
    )
    return json_response(as_dict(proposed))


@routes.post("/pleat/forget")
async def forget(request: web.Request) -> web.Response:
    client, body = await _read(request, _Target)
    target = {"fact_id": body.fact_id} if body.fact_id else {"proposal_id": body.proposal_id}
    return json_response(as_dict(await client.forget_facts(**target)))


# The review page


@routes.post("/pleat/waiting")
async def list_waiting(request: web.Request) -> web.Response:
    client, body = await _read(request, _Listing)
    proposals = await _proposals(client, body, "stale", "pending", newest_first=False)
    return _first(proposals, body.limit)


@routes.post("/pleat/refused")
async def list_refused(request: web.Request) -> web.Response:
    client, body = await _read(request, _Listing)
    proposals = await _proposals(client, body, "rejected", "dismissed", newest_first=True)
    proposals.sort(key=lambda proposal: proposal.decided_at.ToNanoseconds(), reverse=True)
    return _first(proposals, body.limit)


async def _proposals(
    client: Client, body: _Listing, *statuses: Status, newest_first: bool
) -> list[Proposal]:
    """Return up to `limit` proposals of each status, and one more if there are more."""
    proposals: list[Proposal] = []
    for status in statuses:
        token, wanted = "", body.limit + 1
        while wanted > 0:
            page = await client.list_proposals(
                status,
                all_users=body.all_users,
                newest_first=newest_first,
                page_size=wanted,
                page_token=token,
            )
            proposals += page.proposals
            wanted -= len(page.proposals)
            if not (token := page.next_page_token):
                break
    return proposals


def _first(items: list[Proposal] | list[Fact], limit: int) -> web.Response:
    shown = [as_dict(item) for item in items[:limit]]
    return json_response({"items": shown, "more": len(items) > limit})


@routes.post("/pleat/resolve")
async def resolve(request: web.Request) -> web.Response:
    client, body = await _read(request, _Decision)
    proposal = await client.resolve_proposal(
        body.id,
        body.decision,
        reviewer=body.reviewer,
        edited_value=body.edited_value,
        keep_both=body.keep_both,
        replaces=body.replaces,
    )
    return json_response(as_dict(proposal))


@routes.post("/pleat/facts")
async def list_facts(request: web.Request) -> web.Response:
    client, body = await _read(request, _Listing)
    facts = await client.list_facts(query=body.query, include_expired=True, limit=body.limit + 1)
    return _first(facts, body.limit)


@routes.post("/pleat/add-fact")
async def add_fact(request: web.Request) -> web.Response:
    client, body = await _read(request, _NewFact)
    # With a time it is a new statement, which can bring back a fact that has ended.
    fact = NewFact(
        name=body.name, value=body.value, expires_at=body.expires_at, said_at=datetime.now(UTC)
    )
    added = await client.add_facts([fact], reviewer=body.reviewer)
    return json_response(as_dict(added))


@routes.post("/pleat/update-fact")
async def update_fact(request: web.Request) -> web.Response:
    client, body = await _read(request, _FactChange)
    fact = await client.update_fact(
        body.id,
        value=body.value,
        expires_at=body.expires_at,
        never_expires=body.never_expires,
        replaces=body.replaces,
        reviewer=body.reviewer,
    )
    return json_response(as_dict(fact))


@routes.post("/pleat/export")
async def export(request: web.Request) -> web.Response:
    client, body = await _read(request, _Body)
    ledger, context = await client.export_facts(), await client.export_context()
    stored = await asyncio.to_thread(lambda: as_dict(ledger) | as_dict(context))
    del stored["next_page_token"]
    return json_response({"user": body.user, **stored})
