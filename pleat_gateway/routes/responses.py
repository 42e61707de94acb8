"""OpenAI's `/v1/responses`, translated to and from its chat messages."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
from aiohttp import web

from pleat.client import PleatError, Reply, as_dict
from pleat.errors import invalid
from pleat.formats.json_fields import JsonObject, dump
from pleat.formats.openai import without
from pleat.formats.prefixes import Prefixes
from pleat_gateway.blocks import AssistantMessage, Block, BlockWriter, Hidden, content_of, text_part
from pleat_gateway.errors import error_body
from pleat_gateway.exchange import Count, new_id
from pleat_gateway.relay import OpenAIBody, Turn, given, read_fields, reading, relay, server_event
from pleat_gateway.transcripts import owner_of, read_transcript, serialise

routes = web.RouteTableDef()

# Recent output items by their ids. By default, Vercel's AI SDK sends back only those ids.
ITEMS = web.AppKey("items", Prefixes[bytes])

_NEED_STORAGE = ("previous_response_id", "conversation", "prompt", "background")
# Pleat manages the context itself, runs no tools, and always includes what it has.
_UNUSED = (
    "truncation",
    "context_management",
    "max_tool_calls",
    "include",
    "stream_options",
    "client_metadata",
)
_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
_ID_PREFIXES = {"reasoning": "rs_", "text": "msg_", "refusal": "msg_", "call": "fc_"}
_TEXT_INPUT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
_EVENTS = {"text": "output_text", "refusal": "refusal", "reasoning": "reasoning_summary_text"}


class _Reasoning(msgspec.Struct):
    effort: str | None = None


class _Text(msgspec.Struct):
    format: JsonObject | None = None
    verbosity: str | None = None


class _Item(msgspec.Struct):
    type: str = "message"
    role: str | None = None


class _Request(OpenAIBody):
    instructions: str | None = None
    max_output_tokens: Count | None = None
    reasoning: _Reasoning = msgspec.field(default_factory=_Reasoning)
    text: _Text = msgspec.field(default_factory=_Text)
    tool_choice: str | JsonObject = "auto"
    parallel_tool_calls: bool = True
    metadata: JsonObject = msgspec.field(default_factory=dict)
    store: bool = True


@routes.post("/v1/responses")
async def create_response(request: web.Request) -> web.StreamResponse:
    return await relay(request, _read)


def _read(request: web.Request, data: bytes) -> Turn:
    body, items, rest = read_fields(data, _Request, "input")
    for name in _NEED_STORAGE:
        if rest.pop(name, None):
            problem = "is not supported: the gateway keeps no transcripts, so send all of `input`"
            raise invalid(name, problem)
    user = body.user or body.safety_identifier
    recent, owner = request.app[ITEMS], owner_of(request, user)

    def resolve(item: JsonObject) -> JsonObject:
        if item.get("type") != "item_reference" and item.keys() != {"id"}:
            return item
        if not (found := recent.get(owner, item["id"].encode())):
            raise ValueError("it refers to an item that is not kept here. Set `store` to false.")
        keep(item := msgspec.json.decode(found[1], type=JsonObject))  # For another ten minutes.
        return item

    def keep(item: JsonObject) -> None:
        if body.store:
            encoded = msgspec.json.encode(item)
            recent.put(owner, item["id"].encode(), encoded, len(encoded) + 500)

    if memoryview(items)[0] == ord('"'):
        messages = serialise([{"role": "user", "content": msgspec.json.decode(items)}])
    else:
        messages = read_transcript(
            request, user, "input", items, lambda each: _translate(map(resolve, each)), _may_join
        )
    if body.instructions:
        messages = serialise([{"role": "system", "content": body.instructions}]) + messages
    with reading("tools"):
        tools = dict(_named_tools(body.tools))
        functions = [_function(name, tool) for name, tool in tools.items()]
    with reading("tool_choice"):
        tool_params = _tool_params(body) if tools else {}
    return Turn(
        body=body,
        user=user,
        messages=messages,
        tools=functions,
        max_output_tokens=body.max_output_tokens,
        params=without(rest, *_UNUSED) | _params(body) | tool_params,
        writer=_Writer(body, tools, keep),
    )


def _params(body: _Request) -> JsonObject:
    shape = body.text.format or {"type": "text"}
    if shape.get("type") == "json_schema":
        shape = {"type": "json_schema", "json_schema": without(shape, "type")}
    return given(
        user=body.user,
        safety_identifier=body.safety_identifier,
        reasoning_effort=body.reasoning.effort,
        verbosity=body.text.verbosity,
        response_format=None if shape.get("type") == "text" else shape,
    )


def _tool_params(body: _Request) -> JsonObject:
    return given(
        tool_choice=None if body.tool_choice == "auto" else _choice(body.tool_choice),
        parallel_tool_calls=None if body.parallel_tool_calls else False,
    )


def _choice(choice: str | JsonObject) -> str | JsonObject:
    match choice:
        case str():
            return choice
        case {"type": "function" | "custom"}:
            return {"type": "function", "function": {"name": _full_name(choice)}}
        case {"type": "allowed_tools"}:
            allowed = {"mode": choice["mode"], "tools": [_choice(each) for each in choice["tools"]]}
            return {"type": "allowed_tools", "allowed_tools": allowed}
    raise ValueError(f"the type {choice['type']!r:.40} is not supported")


def _named_tools(tools: list[JsonObject], namespace: str = "") -> Iterator[tuple[str, JsonObject]]:
    """Yield each tool with the name by which the model knows it."""
    for tool in tools:
        match tool:
            case {"type": "function" | "custom"}:
                tool = tool | given(namespace=namespace)
                yield _full_name(tool), tool
            case {"type": "namespace"}:
                yield from _named_tools(tool["tools"], tool["name"])
            case {"type": "web_search", "external_web_access": False}:
                pass  # Codex offers OpenAI's own index by default, and works without it.
            case _:
                raise ValueError(
                    f"{tool['type']!r:.40} is one of OpenAI's own tools, which Pleat cannot offer"
                )


def _full_name(tool: JsonObject) -> str:
    return "__".join(filter(None, [tool.get("namespace"), tool["name"]]))


def _function(name: str, tool: JsonObject) -> JsonObject:
    description, parameters = tool.get("description"), tool.get("parameters")
    if tool["type"] == "custom":  # It takes free text, which becomes a function's one argument.
        parameters = _TEXT_INPUT
        if grammar := (tool.get("format") or {}).get("definition"):
            description = f"{description or ''}\n\nThe input follows this grammar:\n{grammar}"
    options = given(description=description, parameters=parameters, strict=tool.get("strict"))
    return {"type": "function", "function": {"name": name, **options}}


def _translate(items: Iterable[JsonObject]) -> Iterator[JsonObject]:
    for by_model, run in itertools.groupby(items, _is_by_model):
        if by_model:
            yield _assistant(run)
        else:
            yield from map(_message, run)


def _may_join(unread: msgspec.Raw) -> bool:
    item = msgspec.json.decode(unread, type=_Item)
    return not (item.role in ("user", "system", "developer") or item.type.endswith("_output"))


def _is_by_model(item: JsonObject) -> bool:
    kinds = ("reasoning", "function_call", "custom_tool_call")
    return item.get("role") == "assistant" or item.get("type") in kinds


def _assistant(items: Iterable[JsonObject]) -> JsonObject:
    message = AssistantMessage()
    for item in items:
        match item.get("type"):
            case "function_call":
                message.add_call(item["call_id"], _full_name(item), item["arguments"])
            case "custom_tool_call":
                message.add_call(item["call_id"], _full_name(item), dump({"input": item["input"]}))
            case "reasoning":
                parts = item.get("content") or item.get("summary") or ()
                message.reasoning += [part["text"] for part in parts]
                if hidden := Hidden.from_signature(item.get("encrypted_content") or ""):
                    message.add_hidden(hidden)
            case _:
                message.parts += _parts(item["content"])
    return message.finished()


def _message(item: JsonObject) -> JsonObject:
    match kind := item.get("type") or "message":
        case "message":
            return {"role": item["role"], "content": content_of(_parts(item["content"]))}
        case "function_call_output" | "custom_tool_call_output":
            content = content_of(_parts(item["output"]))
            return {"role": "tool", "tool_call_id": item["call_id"], "content": content}
    raise ValueError(f"an item of type {kind!r:.40} is not supported")


def _parts(content: str | list[JsonObject]) -> list[JsonObject]:
    return [text_part(content)] if isinstance(content, str) else [_part(each) for each in content]


def _part(part: JsonObject) -> JsonObject:
    match part:
        case {"type": "input_text" | "output_text" | "text"}:
            return text_part(part["text"])
        case {"type": "refusal"}:
            return text_part(part["refusal"])
        case {"type": "input_image", "image_url": str(url)}:
            return {"type": "image_url", "image_url": given(url=url, detail=part.get("detail"))}
        case {"type": "input_file", "file_data": str()} | {"type": "input_file", "file_id": str()}:
            file = {name: part.get(name) for name in ("file_data", "file_id", "filename")}
            return {"type": "file", "file": given(**file)}
        case {"type": "input_audio"}:
            return part
        case {"type": "input_image" | "input_file"}:
            raise ValueError(f"its {part['type']} must hold the data, or for an image its URL")
    raise ValueError(f"a part of type {part['type']!r:.40} is not supported")


class _Writer(BlockWriter):
    def __init__(
        self, body: _Request, tools: dict[str, JsonObject], keep: Callable[[JsonObject], None]
    ) -> None:
        super().__init__()
        self._tools, self._keep = tools, keep
        self._id = new_id("")
        self._numbers = itertools.count()
        self._head = {
            "id": f"resp_{self._id}",
            "object": "response",
            "created_at": int(time.time()),
            "model": body.model,
            "instructions": body.instructions,
            "max_output_tokens": body.max_output_tokens,
            "metadata": body.metadata,
            "parallel_tool_calls": body.parallel_tool_calls,
            "tool_choice": body.tool_choice,
            "tools": body.tools,
            "store": False,
            "error": None,
            "incomplete_details": None,
            "output": [],
            "usage": None,
        }

    def body(self, reply: Reply) -> JsonObject:
        output = [self._item(block) for block in self.blocks]
        for item in output:
            self._keep(item)
        reason = _INCOMPLETE.get(reply.finish_reason)
        return self._head | {
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "output": output,
            "usage": reply.usage and _usage(reply.usage),
            "pleat": as_dict(reply.report),
        }

    def started(self) -> bytes:
        response = self._head | {"status": "in_progress"}
        return b"".join(self._event(name, response=response) for name in ("created", "in_progress"))

    def opened(self, block: Block) -> bytes:
        item = without(self._item(block), "encrypted_content") | {"status": "in_progress"}
        blanks: JsonObject = {"content": [], "arguments": "", "input": ""}
        item |= {name: blank for name, blank in blanks.items() if name in item}
        return self._event("output_item.added", output_index=block.index, item=item)

    def grew(self, block: Block, piece: str) -> bytes:
        events = self._part_event(block, "added", "") if len(block.pieces) == 1 else b""
        return events + self._text_event(block, "delta", delta=piece)

    def closed(self, block: Block) -> bytes:
        item, events = self._item(block), b""
        if block.kind == "call":
            field = "input" if "input" in item else "arguments"
            name, place = (
                f"{item['type']}_{field}",
                {"item_id": item["id"], "output_index": block.index},
            )
            events = self._event(f"{name}.delta", **place, delta=item[field])
            events += self._event(
                f"{name}.done", **place, name=item["name"], **{field: item[field]}
            )
        elif text := block.text:
            field = "refusal" if block.kind == "refusal" else "text"
            events = self._text_event(block, "done", **{field: text})
            events += self._part_event(block, "done", text)
        return events + self._event("output_item.done", output_index=block.index, item=item)

    def ended(self, reply: Reply) -> bytes:
        response = self.body(reply)
        return self._event(response["status"], response=response)

    def fail(self, error: PleatError) -> bytes:
        """Send both of the API's failure events, as some clients read only one."""
        details = error_body(error)["error"]
        number = next(self._numbers)
        event = {**details, "type": "error", "error": details, "sequence_number": number}
        failed = self._head | {"status": "failed", "error": details}
        return server_event(event, "error") + self._event("failed", response=failed)

    def _item(self, block: Block) -> JsonObject:
        item = {"id": self._item_id(block), "status": "completed"}
        if block.kind == "call":
            return item | self._call(block.call)
        parts = [_output_part(block, block.text)]
        if block.kind != "reasoning":
            return {"type": "message", "role": "assistant", "content": parts, **item}
        return {
            "type": "reasoning",
            "summary": parts if block.pieces else [],
            "encrypted_content": block.hidden.signature(),
            **item,
        }

    def _item_id(self, block: Block) -> str:
        return f"{_ID_PREFIXES[block.kind]}{block.index:04x}{self._id}"

    def _call(self, call: JsonObject) -> JsonObject:
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        tool = self._tools.get(name, {"type": "function", "name": name})
        named = given(call_id=call["id"], name=tool["name"], namespace=tool.get("namespace"))
        if tool["type"] == "function":
            return {"type": "function_call", **named, "arguments": arguments}
        with suppress(msgspec.DecodeError, KeyError):  # Or the model wrote the text unwrapped.
            arguments = msgspec.json.decode(arguments, type=dict[str, str])["input"]
        return {"type": "custom_tool_call", **named, "input": arguments}

    def _part_event(self, block: Block, step: str, text: str) -> bytes:
        name = "reasoning_summary_part" if block.kind == "reasoning" else "content_part"
        return self._event(f"{name}.{step}", **self._place(block), part=_output_part(block, text))

    def _text_event(self, block: Block, step: str, **fields: Any) -> bytes:
        if block.kind == "text":
            fields["logprobs"] = []
        return self._event(f"{_EVENTS[block.kind]}.{step}", **self._place(block), **fields)

    def _place(self, block: Block) -> JsonObject:
        part = "summary_index" if block.kind == "reasoning" else "content_index"
        return {"item_id": self._item_id(block), "output_index": block.index, part: 0}

    def _event(self, kind: str, /, **fields: Any) -> bytes:
        kind = f"response.{kind}"
        return server_event({"type": kind, "sequence_number": next(self._numbers), **fields}, kind)


def _output_part(block: Block, text: str) -> JsonObject:
    if block.kind == "reasoning":
        return {"type": "summary_text", "text": text}
    if block.kind == "refusal":
        return {"type": "refusal", "refusal": text}
    annotations = [
        {"type": "url_citation", **each["url_citation"]}
        for each in block.annotations
        if "url_citation" in each
    ]
    return {"type": "output_text", "text": text, "annotations": annotations}


def _usage(usage: JsonObject) -> JsonObject:
    return {
        "input_tokens": usage["prompt_tokens"],
        "input_tokens_details": {"cache_write_tokens": 0, **usage["prompt_tokens_details"]},
        "output_tokens": usage["completion_tokens"],
        "output_tokens_details": usage["completion_tokens_details"],
        "total_tokens": usage["total_tokens"],
    }
