"""OpenAI's `/v1/chat/completions`. Its messages are the client's own, so little is translated."""

import time
from typing import Annotated

import msgspec
from aiohttp import web
from msgspec.json import encode

from pleat.client import Delta, PleatError, Reply, as_dict
from pleat.context.v1.context_pb2 import ToolCallDelta
from pleat.formats.json_fields import JsonObject
from pleat.formats.openai import CALL_FIELDS, without
from pleat_gateway.errors import error_body
from pleat_gateway.exchange import Count, new_id
from pleat_gateway.relay import OpenAIBody, Turn, given, read_fields, relay, server_event
from pleat_gateway.transcripts import read_transcript

routes = web.RouteTableDef()


class _StreamOptions(msgspec.Struct):
    include_usage: bool | None = None


class _Request(OpenAIBody):
    """The fields that the gateway reads. The rest go on as parameters, for the service to check."""

    max_completion_tokens: Count | None = None
    max_tokens: Count | None = None
    n: Annotated[int, msgspec.Meta(ge=1, le=1)] | None = None
    stream_options: _StreamOptions = msgspec.field(default_factory=_StreamOptions)


@routes.post("/v1/chat/completions")
async def complete(request: web.Request) -> web.StreamResponse:
    return await relay(request, _read)


def _read(request: web.Request, data: bytes) -> Turn:
    body, messages, params = read_fields(data, _Request, "messages")
    user = body.user or body.safety_identifier
    return Turn(
        body=body,
        user=user,
        messages=read_transcript(request, user, "messages", messages),
        tools=body.tools,
        max_output_tokens=body.max_completion_tokens or body.max_tokens,
        params=params | given(user=body.user, safety_identifier=body.safety_identifier),
        writer=_Writer(body.model, bool(body.stream_options.include_usage)),
    )


class _Writer:
    def __init__(self, model: str, include_usage: bool) -> None:
        self._include_usage = include_usage
        self._head = {
            "id": new_id("chatcmpl-"),
            "object": "chat.completion.chunk",
            "created": int(time.time()),
            "model": model,
        }
        # Chunks differ only in their delta, so what comes before it is encoded once.
        self._opening = b'data: %b,"choices":[{"index":0,"delta":' % encode(self._head)[:-1]
        self._role = {"role": "assistant"}

    def whole(self, reply: Reply) -> JsonObject:
        choice = {"index": 0, "message": reply.message, "finish_reason": reply.finish_reason}
        return {
            **self._head,
            "object": "chat.completion",
            "choices": [choice],
            "usage": reply.usage,
            "pleat": as_dict(reply.report),
        }

    def chunk(self, delta: Delta) -> bytes:
        fields: JsonObject = self._role
        self._role = {}
        if text := delta.text:
            fields["content"] = text
        if reasoning := delta.reasoning:
            fields["reasoning_content"] = reasoning
        if refusal := delta.refusal:
            fields["refusal"] = refusal
        if calls := delta.tool_calls:
            fields["tool_calls"] = [_call_piece(call) for call in calls]
        return b'%b%b,"finish_reason":null}]}\n\n' % (self._opening, encode(fields))

    def end(self, reply: Reply) -> bytes:
        """Send what the deltas left out, such as signatures. SDKs merge it into their message."""
        sent = ("role", "content", "reasoning_content", "refusal", "tool_calls")
        delta = self._role | without(reply.message, *sent)
        calls = [
            {"index": index, "function": {"arguments": ""}, **extras}
            for index, call in enumerate(reply.message.get("tool_calls") or ())
            if (extras := without(call, *CALL_FIELDS))
        ]
        if calls:
            delta["tool_calls"] = calls
        choice = {"index": 0, "delta": delta, "finish_reason": reply.finish_reason}
        chunks = server_event({**self._head, "choices": [choice], "pleat": as_dict(reply.report)})
        if self._include_usage and reply.usage:
            chunks += server_event({**self._head, "choices": [], "usage": reply.usage})
        return chunks + b"data: [DONE]\n\n"

    def fail(self, error: PleatError) -> bytes:
        return server_event(error_body(error))


def _call_piece(call: ToolCallDelta) -> JsonObject:
    function = {"arguments": call.arguments} | ({"name": call.name} if call.name else {})
    opening = {"id": call.id, "type": "function"} if call.id else {}
    return {"index": call.index, **opening, "function": function}
