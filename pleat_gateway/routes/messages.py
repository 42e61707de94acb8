"""Anthropic's `/v1/messages`, translated to and from OpenAI-format messages."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import msgspec
from aiohttp import web

from pleat.client import PleatError, Reply, as_dict
from pleat.formats.json_fields import JsonObject, dump
from pleat.formats.openai import without
from pleat_gateway.blocks import AssistantMessage, Block, BlockWriter, Hidden, content_of, text_part
from pleat_gateway.errors import ThreadsUnsupported, anthropic_error_body
from pleat_gateway.exchange import Count, new_id
from pleat_gateway.relay import Body, Turn, given, read_fields, reading, relay, server_event
from pleat_gateway.transcripts import read_transcript, serialise

routes = web.RouteTableDef()

# Pleat does these jobs itself: it manages the context, and marks the prompt for caching.
_UNUSED = ("context_management", "cache_control")
_TOOL_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
_SERVICE_TIERS = {"auto": None, "standard_only": "default"}
_STOP_REASONS = {"length": "max_tokens", "tool_calls": "tool_use", "content_filter": "refusal"}


class _Metadata(msgspec.Struct):
    user_id: str | None = None


class _Thinking(msgspec.Struct):
    type: str = "disabled"
    budget_tokens: int = 0


class _ToolChoice(msgspec.Struct):
    type: Literal["auto", "any", "none", "tool"]
    name: str = ""
    disable_parallel_tool_use: bool | None = None


class _Format(msgspec.Struct):
    type: Literal["json_schema"]
    schema: JsonObject


class _OutputConfig(msgspec.Struct):
    effort: str | None = None
    format: _Format | None = None


class _Request(Body):
    max_tokens: Count
    system: str | list[JsonObject] = ""
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)
    thinking: _Thinking = msgspec.field(default_factory=_Thinking)
    output_config: _OutputConfig = msgspec.field(default_factory=_OutputConfig)
    output_format: _Format | None = None  # The older place of `output_config.format`.
    tool_choice: _ToolChoice | None = None
    stop_sequences: list[str] | None = None
    service_tier: Literal["auto", "standard_only"] = "auto"


@routes.post("/v1/messages")
async def create_message(request: web.Request) -> web.StreamResponse:
    return await relay(request, _read)


def _read(request: web.Request, data: bytes) -> Turn:
    body, messages, rest = read_fields(data, _Request, "messages")
    if "thread" in rest:
        raise ThreadsUnsupported
    user = body.metadata.user_id or ""
    with reading("system"):
        system = serialise(
            _translate([{"role": "system", "content": body.system}] if body.system else [])
        )
    with reading("tools"):
        tools = [_tool(tool) for tool in body.tools]
    return Turn(
        body=body,
        user=user,
        messages=system + read_transcript(request, user, "messages", messages, _translate),
        tools=tools,
        max_output_tokens=body.max_tokens,
        params=without(rest, *_UNUSED) | _params(body, user),
        writer=_Writer(body.model),
    )


def _params(body: _Request, user: str) -> JsonObject:
    params = given(
        stop=body.stop_sequences,
        reasoning_effort=body.output_config.effort or _effort(body.thinking),
        service_tier=_SERVICE_TIERS[body.service_tier],
        # OpenAI takes a shorter id than Anthropic does.
        user=user if len(user) <= 64 else hashlib.sha256(user.encode()).hexdigest(),
    )
    if (choice := body.tool_choice) and body.tools:
        named = {"type": "function", "function": {"name": choice.name}}
        params["tool_choice"] = _TOOL_CHOICES.get(choice.type, named)
        if choice.disable_parallel_tool_use:
            params["parallel_tool_calls"] = False
    if shape := body.output_config.format or body.output_format:
        schema = {"name": "answer", "schema": shape.schema}
        params["response_format"] = {"type": "json_schema", "json_schema": schema}
    return params


def _effort(thinking: _Thinking) -> str | None:
    if thinking.type == "disabled":
        return None
    budget = thinking.budget_tokens  # Adaptive thinking has none.
    return "low" if 0 < budget < 4096 else "medium" if budget < 16_384 else "high"


def _tool(tool: JsonObject) -> JsonObject:
    if (kind := tool.get("type") or "custom") != "custom":
        raise ValueError(f"{kind!r:.40} is one of Anthropic's own tools, which Pleat cannot offer")
    options = given(description=tool.get("description"), strict=tool.get("strict"))
    function = {"name": tool["name"], "parameters": tool["input_schema"], **options}
    return {"type": "function", "function": function, **_marker(tool)}


def _translate(messages: Iterable[JsonObject]) -> Iterator[JsonObject]:
    for message in messages:
        role, content = message["role"], message["content"]
        if isinstance(content, str):
            yield {"role": role, "content": content}
        elif role == "assistant":
            yield _assistant(content)
        else:
            # Each result is a message of its own, so that it is never taken for the user's words.
            results = [_result(block) for block in content if block["type"] == "tool_result"]
            yield from results
            others = [block for block in content if block["type"] != "tool_result"]
            if others or not results:
                yield {"role": role, "content": content_of(_parts(others))}


def _assistant(blocks: list[JsonObject]) -> JsonObject:
    message = AssistantMessage()
    for block in blocks:
        if block["type"] == "tool_use":
            message.add_call(block["id"], block["name"], dump(block["input"]), **_marker(block))
        elif block["type"] in ("thinking", "redacted_thinking"):
            message.reasoning.append(block.get("thinking", ""))
            if signature := block.get("signature") or block.get("data"):
                claudes_own = Hidden({"thinking_blocks": [block]})
                message.add_hidden(Hidden.from_signature(signature) or claudes_own)
        else:
            message.parts += _parts([block])
    return message.finished()


def _result(block: JsonObject) -> JsonObject:
    parts = _parts(block.get("content") or "")
    if block.get("is_error"):  # The chat format has no such flag, so the model is told in words.
        said = parts.pop(0)["text"] if parts[0]["type"] == "text" else ""
        parts.insert(0, text_part(f"Error: {said}"))
    parts[-1] |= _marker(block)
    return {"role": "tool", "tool_call_id": block["tool_use_id"], "content": content_of(parts)}


def _parts(content: str | list[JsonObject]) -> list[JsonObject]:
    if isinstance(content, str):
        return [text_part(content)]
    return [part | _marker(block) for block in content for part in _block_parts(block)]


def _block_parts(block: JsonObject) -> list[JsonObject]:
    match block:
        case {"type": "text"}:
            return [text_part(block["text"])]
        case {"type": "image", "source": {"type": "url", "url": url}}:
            return [{"type": "image_url", "image_url": {"url": url}}]
        case {"type": "image", "source": {"type": "base64"} as source}:
            return [{"type": "image_url", "image_url": {"url": _data_url(source)}}]
        case {"type": "document", "source": {"type": "base64"} as source}:
            name = block.get("title") or "document.pdf"
            return [{"type": "file", "file": {"filename": name, "file_data": _data_url(source)}}]
        case {"type": "document", "source": {"type": "text" | "content"} as source}:
            heading = given(title=block.get("title"), context=block.get("context"))
            return _headed(heading, source.get("data") or source.get("content", ""))
        case {"type": "search_result"}:
            return _headed(given(title=block["title"], source=block["source"]), block["content"])
        case {"type": "tool_reference"}:
            return [text_part(f"The tool {block['tool_name']} is available.")]
        case {"type": "image" | "document", "source": {"type": kind}}:
            raise ValueError(f"a source of type {kind!r:.40} is not supported; send the data")
    raise ValueError(f"a block of type {block['type']!r:.40} is not supported")


def _headed(heading: JsonObject, content: str | list[JsonObject]) -> list[JsonObject]:
    lines = "".join(f"{name}: {value}\n" for name, value in heading.items())
    return ([text_part(lines)] if lines else []) + _parts(content)


def _data_url(source: JsonObject) -> str:
    return f"data:{source['media_type']};base64,{source['data']}"


def _marker(block: JsonObject) -> JsonObject:
    return given(cache_control=block.get("cache_control"))


class _Writer(BlockWriter):
    def __init__(self, model: str) -> None:
        super().__init__()
        self._head = {"id": new_id("msg_"), "type": "message", "role": "assistant", "model": model}

    def body(self, reply: Reply) -> JsonObject:
        content = [_content(block) for block in self.blocks]
        return {**self._head, "content": content, **_stop(reply), **_totals(reply)}

    def started(self) -> bytes:
        empty: JsonObject = {"content": [], "stop_reason": None, "stop_sequence": None}
        usage = {"input_tokens": 0, "output_tokens": 0}  # The provider gives them at the end.
        return _event("message_start", message={**self._head, **empty, "usage": usage})

    def opened(self, block: Block) -> bytes:
        content = _content(block)
        blanks: JsonObject = {"signature": "", "input": {}}
        content |= {name: blank for name, blank in blanks.items() if name in content}
        return _event("content_block_start", index=block.index, content_block=content)

    def grew(self, block: Block, piece: str) -> bytes:
        if block.kind == "reasoning":
            return _delta(block, "thinking_delta", thinking=piece)
        return _delta(block, "text_delta", text=piece)

    def closed(self, block: Block) -> bytes:
        content, last = _content(block), b""
        if "input" in content:
            last = _delta(block, "input_json_delta", partial_json=dump(content["input"]))
        elif "signature" in content:
            last = _delta(block, "signature_delta", signature=content["signature"])
        return last + _event("content_block_stop", index=block.index)

    def ended(self, reply: Reply) -> bytes:
        return _event("message_delta", delta=_stop(reply), **_totals(reply)) + _event(
            "message_stop"
        )

    def fail(self, error: PleatError) -> bytes:
        return server_event(anthropic_error_body(error), "error")


def _content(block: Block) -> JsonObject:
    if block.kind == "call":
        function = block.call["function"]
        call = {"id": block.call["id"], "name": function["name"]}
        return {"type": "tool_use", **call, "input": _input(function["arguments"])}
    if block.kind != "reasoning":
        return text_part(block.text)
    match block.hidden:
        case Hidden(message={"thinking_blocks": [{"thinking": block.text} as own], **others}):
            if own.get("signature") and not (others or block.hidden.calls):
                # Claude's own signature says it all, and lets the chat go on without Pleat.
                return {"type": "thinking", "thinking": block.text, "signature": own["signature"]}
    return {"type": "thinking", "thinking": block.text, "signature": block.hidden.signature()}


def _input(arguments: str) -> JsonObject:
    """Parse a call's arguments. This API takes only an object, so anything else is wrapped."""
    try:
        return msgspec.json.decode(arguments or "{}", type=JsonObject)
    except (msgspec.DecodeError, RecursionError):
        return {"INVALID_JSON": arguments}


def _stop(reply: Reply) -> JsonObject:
    reason = _STOP_REASONS.get(reply.finish_reason, "end_turn")
    return {
        "stop_reason": "refusal" if reply.message.get("refusal") else reason,
        "stop_sequence": None,
    }


def _totals(reply: Reply) -> JsonObject:
    usage = reply.usage or {}
    cache = usage.get("prompt_tokens_details", {})
    read, written = cache.get("cached_tokens", 0), cache.get("cache_write_tokens", 0)
    counts = {
        "input_tokens": usage.get("prompt_tokens", 0) - read - written,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "output_tokens": usage.get("completion_tokens", 0),
    }
    return {"usage": counts, "pleat": as_dict(reply.report)}


def _delta(block: Block, kind: str, **fields: str) -> bytes:
    return _event("content_block_delta", index=block.index, delta={"type": kind, **fields})


def _event(kind: str, **fields: Any) -> bytes:
    return server_event({"type": kind, **fields}, kind)
