"""The calls that the two pages make besides completions. Each is one call of the client."""

from datetime import datetime

import msgspec
from aiohttp import web

from pleat.client import Decision, Status, as_dict
from pleat_gateway.exchange import Transcript, caller, check_length, json_response, read_body

routes = web.RouteTableDef()


class _ForUser(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    user: str = ""


class _Chat(_ForUser):
    conversation_id: str
    messages: Transcript
    model: str = ""
    instructions: str = ""
    at: datetime | None = None


class _Queue(_ForUser):
    status: Status
    all_users: bool = False
    page_token: str = ""


class _Verdict(_ForUser):
    id: str
    decision: Decision
    reviewer: str = ""
    edited_value: str | None = None
    keep_both: bool = False


class _Fact(_ForUser):
    id: str


@routes.post("/pleat/fit")
async def fit(request: web.Request) -> web.Response:
    body = await _read_chat(request)
    fitted = await caller(request, body.user).fit(
        body.messages, conversation_id=body.conversation_id, model=body.model
    )
    return json_response(as_dict(fitted.report))


@routes.post("/pleat/summary")
async def get_summary(request: web.Request) -> web.Response:
    body = await _read_chat(request)
    summary = await caller(request, body.user).get_summary(
        body.messages, conversation_id=body.conversation_id
    )
    return json_response(summary and as_dict(summary))


@routes.post("/pleat/compact")
async def compact(request: web.Request) -> web.Response:
    body = await _read_chat(request)
    folded = await caller(request, body.user).compact(
        body.messages,
        conversation_id=body.conversation_id,
        model=body.model,
        instructions=body.instructions,
    )
    return json_response(as_dict(folded))


@routes.post("/pleat/clear")
async def clear(request: web.Request) -> web.Response:
    body = await _read_chat(request)
    marker = await caller(request, body.user).clear(
        body.messages, conversation_id=body.conversation_id
    )
    return json_response(as_dict(marker))


@routes.post("/pleat/propose")
async def propose(request: web.Request) -> web.Response:
    body = await _read_chat(request)
    proposed = await caller(request, body.user).propose(
        body.messages,
        conversation_id=body.conversation_id,
        model=body.model,
        instructions=body.instructions,
        at=body.at,
    )
    return json_response(as_dict(proposed))


@routes.post("/pleat/proposals")
async def list_proposals(request: web.Request) -> web.Response:
    body = await read_body(request, _Queue)
    page = await caller(request, body.user).list_proposals(
        body.status, all_users=body.all_users, page_token=body.page_token
    )
    return json_response(as_dict(page))


@routes.post("/pleat/resolve")
async def resolve(request: web.Request) -> web.Response:
    body = await read_body(request, _Verdict)
    proposal = await caller(request, body.user).resolve_proposal(
        body.id,
        body.decision,
        reviewer=body.reviewer,
        edited_value=body.edited_value,
        keep_both=body.keep_both,
    )
    return json_response(as_dict(proposal))


@routes.post("/pleat/facts")
async def list_facts(request: web.Request) -> web.Response:
    body = await read_body(request, _ForUser)
    return json_response([as_dict(fact) for fact in await caller(request, body.user).list_facts()])


@routes.post("/pleat/forget")
async def forget(request: web.Request) -> web.Response:
    body = await read_body(request, _Fact)
    return json_response(as_dict(await caller(request, body.user).forget_facts(fact_id=body.id)))


async def _read_chat(request: web.Request) -> _Chat:
    body = await read_body(request, _Chat)
    check_length(request, body.messages)
    return body
