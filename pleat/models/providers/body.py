"""A request in OpenAI's format, which every wire starts from."""

from pleat.chat.v1 import chat_pb2 as chat
from pleat.formats.json_fields import JsonObject
from pleat.formats.message_cache import MessageCache
from pleat.formats.openai import EMPTY, NULL_CONTENT, message_to_openai, tool_to_openai
from pleat.models.interface import Request


def openai_body(request: Request) -> JsonObject:
    return _with_tools(request, [_message(message) for message in request.messages])


def encoded_openai_body(request: Request) -> JsonObject:
    """Return the same with its messages already as JSON, most of it from the chat's last turn."""
    return _with_tools(request, _cache.encode(request.scope, request.messages))


def _with_tools(request: Request, messages: object) -> JsonObject:
    body = {**request.params, "messages": messages}
    if request.tools:
        body["tools"] = [tool_to_openai(t, f"tools[{i}]") for i, t in enumerate(request.tools)]
    return body


def _message(message: chat.Message) -> JsonObject:
    fields = message_to_openai(message)
    if message.extra_json not in ("", NULL_CONTENT):
        # Strict servers reject `"tool_calls": []` and `"name": null`.
        fields = {k: v for k, v in fields.items() if k == "reasoning_content" or v not in EMPTY}
        if message.HasField("content") and not message.parts:
            fields["content"] = message.content
    fields.setdefault("content", None)
    return fields


_cache = MessageCache(_message, 64 << 20)  # One for all models, so that the bound holds.
