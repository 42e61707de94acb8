"""OpenAI-format dicts to protos and back, without loss.

A field with no place of its own travels in `extra_json`. So does an empty spelling of a named
field (`"content": null`, `"tool_calls": []`), which a proto cannot tell from an absent one.
Each function takes the `field` that its errors should name.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from pleat.chat.v1 import chat_pb2 as chat
from pleat.errors import invalid
from pleat.formats.json_fields import JsonObject, dump, load_object

ROLES = {
    "system": chat.ROLE_SYSTEM,
    "developer": chat.ROLE_DEVELOPER,
    "user": chat.ROLE_USER,
    "assistant": chat.ROLE_ASSISTANT,
    "tool": chat.ROLE_TOOL,
}
ROLE_NAMES = {role: name for name, role in ROLES.items()}
MESSAGE_FIELDS = ("role", "content", "tool_calls", "tool_call_id", "name")
CALL_FIELDS = ("index", "id", "type", "function")
NULL_CONTENT = '{"content":null}'  # The only extra of most messages that call a tool.
EMPTY: tuple[object, ...] = (None, "", [])
MALFORMED = (AttributeError, LookupError, TypeError, ValueError, RecursionError)


def add_messages(conversation: chat.Conversation, messages: Iterable[Mapping[str, Any]]) -> None:
    """Convert in place, which spares a long chat one copy of every message."""
    add = conversation.messages.add
    for index, message in enumerate(messages):
        try:
            fill_message(add(), message)
        except MALFORMED as error:
            raise invalid(f"messages[{index}]", _problem("message", error)) from None


def message_from_openai(message: Mapping[str, Any]) -> chat.Message:
    conversation = chat.Conversation()
    add_messages(conversation, [message])
    return conversation.messages[0]


def message_to_openai(message: chat.Message, field: str = "message") -> JsonObject:
    """Reads each field once, since a read makes a new object and this runs for every message."""
    if not (role := ROLE_NAMES.get(message.role)):
        raise invalid(f"{field}.role", "must be set")
    named: JsonObject = {"role": role}
    content, extra_json = message.content, message.extra_json
    if parts := message.parts:
        if content:
            raise invalid(field, "has both content and parts")
        named["content"] = [
            _part_to_openai(part, f"{field}.parts[{index}]") for index, part in enumerate(parts)
        ]
    elif content or message.HasField("content"):
        named["content"] = content
    if calls := message.tool_calls:
        named["tool_calls"] = [
            _call_to_openai(calls[index], f"{field}.tool_calls[{index}]")
            for index in range(len(calls))
        ]
    if call_id := message.tool_call_id:
        named["tool_call_id"] = call_id
    if name := message.name:
        named["name"] = name
    if extra_json == NULL_CONTENT:
        named.setdefault("content", None)
    elif extra_json:
        _with_extras(named, extra_json, field, MESSAGE_FIELDS)
    return named


def tool_from_openai(tool: Mapping[str, Any], field: str = "tool") -> chat.Tool:
    try:
        extra, function = _split_function(tool)
        parameters = _take(function, "parameters")
        return chat.Tool(
            name=function.pop("name"),
            description=_take(function, "description"),
            parameters_json="" if parameters is None else dump(parameters),
            extra_json=_extra_json(extra, function=function),
        )
    except MALFORMED as error:
        raise invalid(field, _problem("function tool", error)) from None


def tool_to_openai(tool: chat.Tool, field: str = "tool") -> JsonObject:
    if not tool.name:
        raise invalid(f"{field}.name", "must be set")
    function: JsonObject = {"name": tool.name}
    if tool.description:
        function["description"] = tool.description
    if tool.parameters_json:
        function["parameters"] = load_object(tool.parameters_json, f"{field}.parameters_json")
    named = {"type": "function", "function": function}
    return _with_extras(named, tool.extra_json, field, ("description", "parameters"))


def without(fields: JsonObject, *names: str) -> JsonObject:
    return {name: value for name, value in fields.items() if name not in names}


def describe_fault(error: Exception) -> str:
    """Say what one of the `MALFORMED` errors found wrong with the data."""
    return f"it lacks {error}" if isinstance(error, KeyError) else str(error)


def fill_message(proto: chat.Message, message: Mapping[str, Any]) -> None:
    """Convert a message into an empty proto. Raises one of `MALFORMED` for a bad one."""
    extra = {**message}
    role = extra.pop("role")
    if role not in ROLES:
        raise ValueError(f"its role must be one of {', '.join(ROLES)}")
    proto.role = ROLES[role]
    if isinstance(extra.get("content"), str):
        proto.content = extra.pop("content")
    if not extra:
        return
    if (parts := _take(extra, "content")) is not None:
        if not isinstance(parts, list):
            raise TypeError("its content must be text or a list of parts")
        proto.parts.extend(map(_part_from_openai, parts))
    for call in _take(extra, "tool_calls") or ():
        call_extra, function = _split_function(call)
        proto.tool_calls.add(
            id=call_extra.pop("id"),
            name=function.pop("name"),
            arguments=function.pop("arguments"),
            extra_json=_extra_json(call_extra, function=function),
        )
    if (call_id := _take(extra, "tool_call_id")) is not None:
        proto.tool_call_id = call_id
    if (name := _take(extra, "name")) is not None:
        proto.name = name
    if extra:
        proto.extra_json = dump(extra)


def _part_from_openai(part: Mapping[str, Any]) -> chat.ContentPart:
    extra = {**part}
    kind = extra.pop("type")
    if kind == "text":
        return chat.ContentPart(text=extra.pop("text") or "", extra_json=_extra_json(extra))
    if kind == "image_url" and isinstance(part["image_url"], Mapping):
        image = {**extra.pop("image_url")}
        url = image.pop("url")
        return chat.ContentPart(image_url=url, extra_json=_extra_json(extra, image_url=image))
    return chat.ContentPart(other_json=dump(part))


def _part_to_openai(part: chat.ContentPart, field: str) -> JsonObject:
    named: JsonObject
    match part.WhichOneof("kind"):
        case "text":
            named = {"type": "text", "text": part.text}
        case "image_url":
            named = {"type": "image_url", "image_url": {"url": part.image_url}}
        case "other_json":
            named = load_object(part.other_json, f"{field}.other_json")
        case _:
            raise invalid(field, "needs text, image_url or other_json")
    return _with_extras(named, part.extra_json, field)


def _call_to_openai(call: chat.ToolCall, field: str) -> JsonObject:
    function = {"name": call.name, "arguments": call.arguments}
    named = {"id": call.id, "type": "function", "function": function}
    return _with_extras(named, call.extra_json, field)


def _split_function(source: Mapping[str, Any]) -> tuple[JsonObject, JsonObject]:
    outer = {**source}
    if (kind := outer.pop("type", "function")) != "function":
        raise ValueError(f"the type {kind!r:.40} is not supported, only 'function'")
    return outer, {**outer.pop("function")}


def _take(source: JsonObject, key: str) -> Any:
    """Remove and return a named field. An empty spelling stays behind, as an extra."""
    return None if source.get(key) in EMPTY else source.pop(key)


def _extra_json(extra: JsonObject, **nested: JsonObject) -> str:
    extra.update((key, value) for key, value in nested.items() if value)
    return dump(extra) if extra else ""


def _with_extras(
    named: JsonObject, extra_json: str, field: str, reserved: tuple[str, ...] = ()
) -> JsonObject:
    if extra_json:
        field = f"{field}.extra_json"
        _merge(named, load_object(extra_json, field), field, reserved)
    return named


def _merge(named: JsonObject, extra: JsonObject, field: str, reserved: tuple[str, ...]) -> None:
    for key, value in extra.items():
        if key in ("function", "image_url") and type(named.get(key)) is type(value) is dict:
            _merge(named[key], value, field, reserved)
        elif (key in named or key in reserved) and value not in EMPTY:
            raise invalid(field, f"cannot override the named field {key[:40]!r}")
        else:
            named.setdefault(key, value)


def _problem(noun: str, error: Exception) -> str:
    return f"is not an OpenAI-format {noun}: {describe_fault(error)}"
