"""Ollama's native wire: the only one on which it can be told not to cut a prompt silently."""

from collections.abc import AsyncGenerator, Iterator
from dataclasses import dataclass

import aiohttp
import msgspec

from pleat.errors import PleatError, Reason
from pleat.formats.json_fields import JsonObject, load_object
from pleat.formats.text import TEXT_PARTS
from pleat.models.endpoint import Endpoint
from pleat.models.interface import Request
from pleat.models.providers.body import openai_body
from pleat.models.providers.chunks import Broken, CallPiece, Choice, Chunk, Declined, Piece
from pleat.models.providers.http import post
from pleat.models.providers.lines import Lines

_OPTIONS = (
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "seed",
    "stop",
    "frequency_penalty",
    "presence_penalty",
    "repeat_penalty",
)


@dataclass
class OllamaWire:
    endpoint: Endpoint
    session: aiohttp.ClientSession
    window: int | None  # The size at which Ollama is to load the model, if not its own.

    def encode(self, request: Request) -> bytes:
        try:
            body = _body(openai_body(request), self.window)
        except (AttributeError, KeyError, TypeError):
            raise _cannot("read a part of this request that is not in OpenAI's format") from None
        # `shift` stays unset, since some releases reload the model whenever clients differ on it.
        body |= {"model": self.endpoint.model, "stream": True, "truncate": False}
        return msgspec.json.encode(body)

    def stream(self, body: bytes) -> AsyncGenerator[list[Chunk], None]:
        url = self.endpoint.at_root("api/chat")
        return post(self.session, self.endpoint, url, body, OllamaReader())


def _body(source: JsonObject, window: int | None) -> JsonObject:
    options = {name: source[name] for name in _OPTIONS if source.get(name) is not None}
    if isinstance(options.get("stop"), str):
        options["stop"] = [options["stop"]]
    if limit := source.get("max_tokens") or source.get("max_completion_tokens"):
        options["num_predict"] = limit
    if window:
        options["num_ctx"] = window
    called: dict[str, str] = {}
    body: JsonObject = {"messages": [_message(m, called) for m in source["messages"]]}
    body["options"] = options
    choice = source.get("tool_choice") or "auto"
    if choice not in ("auto", "none"):
        raise _cannot('force a tool call. Set tool_choice to "auto", or use response_format')
    if "tools" in source and choice == "auto":
        body["tools"] = source["tools"]
    match source.get("response_format"):
        case {"type": "json_schema", "json_schema": {"schema": schema}}:
            body["format"] = schema
        case {"type": "json_schema" | "json_object"}:
            body["format"] = "json"
    if effort := source.get("reasoning_effort"):
        body["think"] = {"none": False, "minimal": "low", "xhigh": "high"}.get(effort, effort)
    return body


def _message(source: JsonObject, called: dict[str, str]) -> JsonObject:
    """`called` gathers each call's function, which Ollama wants named in its result."""
    role = "system" if source["role"] == "developer" else source["role"]
    message: JsonObject = {"role": role, "content": source["content"] or ""}
    if isinstance(parts := source["content"], list):
        texts = [part["text"] for part in parts if part["type"] in TEXT_PARTS]
        message["content"] = "\n".join(texts)
        message["images"] = [_image(part) for part in parts if part["type"] not in TEXT_PARTS]
    if thinking := source.get("reasoning_content") or source.get("reasoning"):
        message["thinking"] = thinking
    for call in source.get("tool_calls", ()):
        name = called[call["id"]] = call["function"]["name"]
        function = {"name": name, "arguments": _arguments(call["function"]["arguments"])}
        message.setdefault("tool_calls", []).append({"id": call["id"], "function": function})
    if call_id := source.get("tool_call_id"):
        message |= {"tool_call_id": call_id, "tool_name": called.get(call_id, "")}
    return message


def _image(part: JsonObject) -> str:
    if part["type"] != "image_url":
        raise _cannot(f"take a content part of type {part['type'][:40]!r}. Send text or an image")
    header, _, data = part["image_url"]["url"].partition(";base64,")
    if not header.startswith("data:") or not data:
        raise _cannot("fetch an image, and nor does Pleat. Send it as a base64 data URL")
    return str(data)


def _arguments(text: str) -> JsonObject:
    """Ollama takes only an object, and a model's arguments are sometimes not one."""
    try:
        return load_object(text, "arguments")
    except PleatError:
        return {"arguments": text}


def _cannot(what: str) -> PleatError:
    return PleatError(Reason.MODEL_REJECTED, f"Ollama cannot {what}.")


class _Message(msgspec.Struct, gc=False):
    content: str = ""
    thinking: str = ""
    tool_calls: list[CallPiece] | None = None


class _Line(msgspec.Struct, gc=False):
    message: _Message = msgspec.field(default_factory=_Message)
    done: bool = False
    done_reason: str = "stop"
    prompt_eval_count: int = 0  # The whole prompt, whether cached or not.
    eval_count: int = 0
    error: str | JsonObject | None = None


_decode = msgspec.json.Decoder(_Line).decode


class OllamaReader:
    def __init__(self) -> None:
        self.done = False
        self._lines = Lines()
        self._calls = 0

    def feed(self, data: bytes) -> Iterator[Chunk]:
        for text in filter(bytes.strip, self._lines.feed(data)):
            try:
                line = _decode(text)
            except (ValueError, RecursionError):
                raise Broken("sent something other than Ollama's chat stream") from None
            if line.error:
                raise Declined(200, text.decode(errors="replace"))
            said = line.message
            for call in said.tool_calls or ():  # Each arrives whole.
                call.index = self._calls
                self._calls += 1
            piece = Piece(said.content, reasoning=said.thinking, tool_calls=said.tool_calls)
            if line.done:
                self.done = True
                usage = {
                    "prompt_tokens": line.prompt_eval_count,
                    "completion_tokens": line.eval_count,
                }
                yield Chunk([Choice(delta=piece, finish_reason=line.done_reason)], usage)
                return
            yield Chunk([Choice(delta=piece)])
