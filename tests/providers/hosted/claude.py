"""Claude, on Anthropic's Messages API and on Bedrock's Converse API."""

import json
import re
import struct
import zlib
from dataclasses import replace

import botocore.session
from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming
from botocore.validate import ParamValidator

from tests.providers.hosted.sdk_types import mismatches
from tests.providers.hosted.signatures import digest, sign
from tests.support.model_server.dialects import Anthropic, stop_reason

_LOOK_BACK = 20  # Blocks before a marker in which a cached prefix is looked for.
_BEDROCK = botocore.session.get_session().get_service_model("bedrock-runtime")


class Messages(Anthropic):
    """A current model: it always thinks, and binds each thinking block to all before it."""

    def __init__(self, call, cache):
        super().__init__(call)
        self._cache = cache

    def problems(self):
        yield from self._type_problems()
        yield from self._rule_problems(self._request())

    def start(self, say, read):
        return super().start(self._signed(say, read), read)

    def _request(self):
        return self.call.body

    def _type_problems(self):
        body = self.call.body
        if body.get("anthropic_version") == "vertex-2023-10-16":  # The URL names the model there.
            body = {k: v for k, v in body.items() if k != "anthropic_version"} | {"model": "m"}
        return mismatches(body, MessageCreateParamsStreaming)

    def _rule_problems(self, request):
        for name in {"temperature", "top_p", "top_k"} & request.keys():
            yield f"`{name}` is deprecated for this model."
        schema = json.dumps([request.get("output_config"), request.get("output_format")])
        for keyword in re.findall(r'(?<=")(?:minimum|maximum|maxItems)(?=":)', schema):
            yield f"output_config.format.schema: property '{keyword}' is not supported"
        if request.get("tool_choice", {}).get("type") in ("any", "tool"):
            yield 'tool_choice: type "tool" and "any" are not supported for this model.'
        messages = request["messages"]
        if (messages[0]["role"], messages[-1]["role"]) != ("user", "user"):
            yield "messages: the first and the last message must use the user role"
        if sum(marked for _, marked in _prefixes(request)) > 4:
            yield "A maximum of 4 blocks with cache_control may be provided."
        used, unanswered = set(), []
        for index, message in enumerate(messages):
            blocks = _blocks(message["content"])
            results = [block.get("tool_use_id") for block in blocks[: len(unanswered)]]
            if set(results) != set(unanswered) or len(_of(blocks, "tool_result")) != len(results):
                yield f"messages.{index}: each `tool_use` needs its `tool_result` immediately after"
            unanswered = [block["id"] for block in _of(blocks, "tool_use")]
            for id_ in unanswered:
                if id_ in used or not re.fullmatch(r"[a-zA-Z0-9_-]+", id_):
                    yield f"messages.{index}: `tool_use` ids must be unique, and match the pattern"
                used.add(id_)
            if not blocks or not all(block["text"].strip() for block in _of(blocks, "text")):
                yield f"messages.{index}: text content blocks must contain non-whitespace text"
            before = request | {"messages": messages[:index]}
            for block in _of(blocks, "thinking"):
                if block["signature"] != _signature(before, block["thinking"]):
                    yield (
                        f"messages.{index}.content.0: Invalid `signature` in `thinking` block. "
                        "The block is bound to a different conversation."
                    )

    def _signed(self, say, read):
        """Sign the reasoning, and count what is read from the cache."""
        prefixes = list(_prefixes(self._request()))
        markers = [at for at, (_, marked) in enumerate(prefixes) if marked]
        near = [at for end in markers for at in range(max(0, end - _LOOK_BACK), end + 1)]
        hits = [at + 1 for at in near if prefixes[at][0] in self._cache]
        self._cache.update(prefixes[at][0] for at in markers)
        cached = read * max(hits, default=0) // len(prefixes)
        signature = _signature(self._request(), say.reasoning)
        return replace(say, signature=signature, cached_tokens=cached)


class Converse(Messages):
    """The same model and rules, in Bedrock's words and its binary event stream."""

    content_type = "application/vnd.amazon.eventstream"

    def _type_problems(self):
        shape = _BEDROCK.operation_model("ConverseStream").input_shape
        report = ParamValidator().validate(self.call.body | {"modelId": "m"}, shape)
        yield from report.generate_report().splitlines()
        blocks = [block for message in self.call.messages for block in message["content"]]
        ids = [block["toolUse"]["toolUseId"] for block in blocks if "toolUse" in block]
        if ids and "toolConfig" not in self.call.body:
            yield "The toolConfig field must be defined when using toolUse and toolResult blocks."
        if any(len(id_) > _BEDROCK.shape_for("ToolUseId").metadata["max"] for id_ in ids):
            yield "toolUseId failed to satisfy constraint: Member must have a shorter length"
        roles = [message["role"] for message in self.call.messages]
        if any(map(str.__eq__, roles, roles[1:])):
            yield "A conversation must alternate between user and assistant roles."

    def _request(self):
        body = self.call.body
        config, tools = body.get("inferenceConfig", {}), body.get("toolConfig", {})
        return {
            **{_SAMPLING[name]: config[name] for name in _SAMPLING.keys() & config.keys()},
            **body.get("additionalModelRequestFields", {}),
            "tool_choice": {"type": next(iter(tools.get("toolChoice", ["auto"])))},
            "tools": _from_converse(tools.get("tools", ())),
            "system": _from_converse(body.get("system", ())),
            "messages": [m | {"content": _from_converse(m["content"])} for m in body["messages"]],
        }

    def overflow(self, window):
        return "Input is too long for requested model."

    def error(self, refuse):
        return {"message": refuse.message}

    def start(self, say, read):
        say = self._signed(say, read)
        self._cached = say.cached_tokens
        out = _frame("messageStart", role="assistant")
        if say.reasoning:
            out += _delta(0, reasoningContent={"text": say.reasoning})
            out += _delta(0, reasoningContent={"signature": say.signature})
            out += _frame("contentBlockStop", contentBlockIndex=0)
        return out

    def text(self, text):
        return _delta(1, text=text)

    def end(self, say, read, written):
        out = _frame("contentBlockStop", contentBlockIndex=1) if say.text else b""
        for index, (id_, name, arguments) in enumerate(say.calls, 2):
            start = {"toolUse": {"toolUseId": id_, "name": name}}
            out += _frame("contentBlockStart", contentBlockIndex=index, start=start)
            out += _delta(index, toolUse={"input": arguments})
            out += _frame("contentBlockStop", contentBlockIndex=index)
        usage = {"inputTokens": read - self._cached, "cacheReadInputTokens": self._cached}
        usage |= {"outputTokens": written, "totalTokens": read + written}
        out += _frame("messageStop", stopReason=stop_reason(say))
        return out + _frame("metadata", usage=usage, metrics={"latencyMs": 1})


_SAMPLING = {"temperature": "temperature", "topP": "top_p"}


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _of(blocks, kind):
    return [block for block in blocks if block.get("type") == kind]


def _prefixes(request, thinking=True):
    """Yield a digest of all up to each block, and whether that block has a cache marker."""
    sections = [("tools", request.get("tools", ())), ("system", request.get("system", ()))]
    sections += [(message["role"], message["content"]) for message in request["messages"]]
    prefix = ""
    for role, content in sections:
        for block in _blocks(content):
            if thinking or block.get("type") != "thinking":
                plain = {key: value for key, value in block.items() if key != "cache_control"}
                prefix = digest([prefix, role, plain]).hex()
                yield prefix, "cache_control" in block


def _signature(before, reasoning):
    """Earlier thinking and cache markers are no part of what a block is bound to."""
    return sign([prefix for prefix, _ in _prefixes(before, thinking=False)][-1:], reasoning)


def _from_converse(blocks):
    converted = []
    for block in blocks:
        match block:
            case {"cachePoint": marker}:
                converted[-1]["cache_control"] = marker
            case {"text": text}:
                converted.append({"type": "text", "text": text})
            case {"reasoningContent": {"reasoningText": {"text": text, "signature": signature}}}:
                converted.append({"type": "thinking", "thinking": text, "signature": signature})
            case {"toolUse": call}:
                converted.append({"type": "tool_use", "id": call["toolUseId"], **call})
            case {"toolResult": result}:
                result = result | {"tool_use_id": result["toolUseId"]}
                converted.append({"type": "tool_result", **result})
            case _:
                converted.append(dict(block))
    return converted


def _delta(index, **delta):
    return _frame("contentBlockDelta", contentBlockIndex=index, delta=delta)


def _frame(kind, **fields):
    named = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in named.items()
    )
    payload = json.dumps(fields).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))
