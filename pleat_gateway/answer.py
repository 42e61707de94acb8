"""One reply in OpenAI's wire format, whole or as server-sent chunks."""

import secrets
import time

from msgspec.json import encode

from pleat.client import Delta, FitReport, Reply, as_dict
from pleat.context.v1.context_pb2 import ToolCallDelta
from pleat.formats.json_fields import JsonObject


class Answer:
    def __init__(self, model: str) -> None:
        self._head = {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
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
        if calls := delta.tool_calls:
            fields["tool_calls"] = [_call_piece(call) for call in calls]
        return b'%b%b,"finish_reason":null}]}\n\n' % (self._opening, encode(fields))

    def last_chunks(self, reply: Reply, include_usage: bool) -> bytes:
        """Deltas leave out extras such as signatures. SDKs merge these into their message."""
        sent = ("role", "content", "reasoning_content", "tool_calls")
        delta = self._role | _without(reply.message, *sent)
        calls = [
            {"index": index, "function": {"arguments": ""}, **extras}
            for index, call in enumerate(reply.message.get("tool_calls") or ())
            if (extras := _without(call, "index", "id", "type", "function"))
        ]
        if calls:
            delta["tool_calls"] = calls
        choice = {"index": 0, "delta": delta, "finish_reason": reply.finish_reason}
        chunks = server_event({**self._head, "choices": [choice], "pleat": as_dict(reply.report)})
        if include_usage and reply.usage:
            chunks += server_event({**self._head, "choices": [], "usage": reply.usage})
        return chunks + b"data: [DONE]\n\n"


def server_event(data: JsonObject) -> bytes:
    return b"data: %b\n\n" % encode(data)


def fit_header(report: FitReport) -> dict[str, str]:
    """The report's counts, for clients and access logs that never look at an unknown field."""
    return {
        "X-Pleat-Fit": (
            f"window={report.window}, before={report.tokens_before}, after={report.tokens_after}, "
            f"summarised={report.summary.covers}, shortened={len(report.shortened)}, "
            f"dropped={len(report.dropped)}"
        )
    }


def _call_piece(call: ToolCallDelta) -> JsonObject:
    function = {"arguments": call.arguments} | ({"name": call.name} if call.name else {})
    opening = {"id": call.id, "type": "function"} if call.id else {}
    return {"index": call.index, **opening, "function": function}


def _without(fields: JsonObject, *names: str) -> JsonObject:
    return {name: value for name, value in fields.items() if name not in names}
