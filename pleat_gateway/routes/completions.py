"""OpenAI's `/v1/chat/completions` and `/v1/models`, translated to and from the client."""

from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Annotated

import msgspec
from aiohttp import web

from pleat.client import Delta, FitReport, PleatError, Reason, Reply
from pleat.formats.json_fields import JsonObject
from pleat_gateway.answer import Answer, fit_header, server_event
from pleat_gateway.errors import error_body
from pleat_gateway.exchange import Count, Transcript, caller, check_length, json_response, read_body

routes = web.RouteTableDef()

Events = AsyncIterator[FitReport | Delta | Reply]
# The second header stops nginx from holding chunks back.
_STREAM_HEADERS = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}


class _Excerpt(msgspec.Struct, forbid_unknown_fields=True):
    text: str
    source: str = ""


class _Extension(msgspec.Struct, forbid_unknown_fields=True):
    """The body's `pleat` object: the fields of `Prompt` that OpenAI has no word for."""

    conversation_id: str = ""
    facts: list[str] = []
    excerpts: list[_Excerpt] = []
    window: Count | None = None
    compact: bool | None = None


class _StreamOptions(msgspec.Struct):
    include_usage: bool | None = None


class _Completion(msgspec.Struct):
    """The fields that the gateway reads. The rest go on as parameters, for the service to check."""

    model: str
    messages: Transcript
    tools: list[JsonObject] | None = None
    max_completion_tokens: Count | None = None
    max_tokens: Count | None = None
    n: Annotated[int, msgspec.Meta(ge=1, le=1)] | None = None
    stream: bool = False
    stream_options: _StreamOptions = msgspec.field(default_factory=_StreamOptions)
    user: str = ""
    safety_identifier: str = ""
    pleat: _Extension = msgspec.field(default_factory=_Extension)


@routes.post("/v1/chat/completions")
async def complete(request: web.Request) -> web.StreamResponse:
    # To OpenAI, null is the same as absent.
    fields = {k: v for k, v in (await read_body(request, JsonObject)).items() if v is not None}
    body = msgspec.convert(fields, _Completion)
    check_length(request, body.messages)
    events = caller(request, body.user or body.safety_identifier).chat(
        body.messages,
        model=body.model,
        tools=body.tools,
        max_output_tokens=body.max_completion_tokens or body.max_tokens,
        params={k: v for k, v in fields.items() if k not in _Completion.__struct_fields__},
        **msgspec.to_builtins(body.pleat),
    )
    answer = Answer(body.model)
    async with aclosing(events):
        if body.stream:
            return await _stream(request, events, answer, bool(body.stream_options.include_usage))
        (reply,) = [event async for event in events if isinstance(event, Reply)]
    return json_response(answer.whole(reply), headers=fit_header(reply.report))


async def _stream(
    request: web.Request, events: Events, answer: Answer, include_usage: bool
) -> web.StreamResponse:
    response = web.StreamResponse(headers=_STREAM_HEADERS)
    # The status waits for the model's first word, so that a refusal is not sent as a 200.
    while isinstance(event := await anext(events), FitReport):
        response.headers.update(fit_header(event))
    with suppress(ConnectionError):  # The caller left.
        await response.prepare(request)
        try:
            while isinstance(event, Delta):
                await response.write(answer.chunk(event))
                event = await anext(events)
            assert isinstance(event, Reply)
            await response.write_eof(answer.last_chunks(event, include_usage))
            await anext(events, None)  # Let the call end, or it would count as cancelled.
        except PleatError as error:
            await response.write_eof(server_event(error_body(error)))
    return response


@routes.get("/v1/models")
async def list_models(request: web.Request) -> web.Response:
    return json_response({"object": "list", "data": await _models(request)})


@routes.get("/v1/models/{name:.+}")
async def get_model(request: web.Request) -> web.Response:
    for model in await _models(request):
        if model["id"] == request.match_info["name"]:
            return json_response(model)
    raise PleatError(Reason.UNKNOWN_MODEL, "no such model is configured; /v1/models lists them")


async def _models(request: web.Request) -> list[JsonObject]:
    common = {"object": "model", "created": 0, "owned_by": "pleat"}
    models = await caller(request).list_models()
    return [{"id": model.name, **common, "context_length": model.window} for model in models]
