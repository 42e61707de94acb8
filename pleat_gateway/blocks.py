"""A reply as blocks of reasoning, text and tool calls, which is how two of the APIs see it.

Their streams finish each block before the next begins. A model may interleave its tool calls, and
signs its reasoning last, so calls are sent whole at the end of the reply.
"""

import base64
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from pleat.client import Delta, PleatError, Reply
from pleat.formats.json_fields import JsonObject
from pleat.formats.openai import CALL_FIELDS, MESSAGE_FIELDS, without

Kind = Literal["reasoning", "text", "refusal", "call"]
_SIGNED = "pleat:"
_SHOWN = (*MESSAGE_FIELDS, "reasoning_content", "refusal", "annotations")
_KEEP_ALIVE = b": working\n\n"


class Hidden(msgspec.Struct, omit_defaults=True):
    """The fields that a provider needs back but these APIs have no place for, such as signatures.

    They travel in the reasoning's opaque signature, which clients return with the next turn.
    """

    message: JsonObject = {}
    calls: dict[str, JsonObject] = {}

    @classmethod
    def of(cls, message: JsonObject) -> "Hidden":
        calls = ((c["id"], without(c, *CALL_FIELDS)) for c in message.get("tool_calls") or ())
        return cls(without(message, *_SHOWN), {call: extra for call, extra in calls if extra})

    @classmethod
    def from_signature(cls, signature: str) -> "Hidden | None":
        """Return None for a signature that Pleat did not write."""
        if not signature.startswith(_SIGNED):
            return None
        return msgspec.json.decode(base64.b64decode(signature.removeprefix(_SIGNED)), type=cls)

    def signature(self) -> str:
        return _SIGNED + base64.b64encode(msgspec.json.encode(self)).decode()


@dataclass(slots=True)
class Block:
    kind: Kind
    index: int
    pieces: list[str] = field(default_factory=list)
    hidden: Hidden = field(default_factory=Hidden)  # Of reasoning.
    annotations: list[JsonObject] = field(default_factory=list)  # Of text.
    call: JsonObject = field(default_factory=dict)  # In OpenAI's chat format.

    @property
    def text(self) -> str:
        return "".join(self.pieces)


class BlockWriter(ABC):
    """Cuts a reply into blocks. A subclass says which events its API sends at each step."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self._started = False

    def whole(self, reply: Reply) -> JsonObject:
        message = reply.message
        reasoning, text = message.get("reasoning_content"), message["content"]
        for kind, piece in _pieces(reasoning, text, message.get("refusal")):
            self._add(kind).pieces.append(piece)
        self._complete(message, unsent=0)
        return self.body(reply)

    def chunk(self, delta: Delta) -> bytes:
        events = self._start()
        for kind, piece in _pieces(delta.reasoning, delta.text, delta.refusal):
            if not self.blocks or self.blocks[-1].kind != kind:
                events += self._close_last() + self.opened(self._add(kind))
            self.blocks[-1].pieces.append(piece)
            events += self.grew(self.blocks[-1], piece)
        return events or _KEEP_ALIVE

    def end(self, reply: Reply) -> bytes:
        events, sent = [self._start()], len(self.blocks)
        self._complete(reply.message, unsent=max(sent - 1, 0))
        for block in self.blocks[max(sent - 1, 0) :]:
            if block.index >= sent:
                events.append(self.opened(block))
            events.append(self.closed(block))
        return b"".join([*events, self.ended(reply)])

    @abstractmethod
    def body(self, reply: Reply) -> JsonObject:
        """Return the whole reply, from `blocks`."""

    @abstractmethod
    def started(self) -> bytes:
        """Return the events that open the stream."""

    @abstractmethod
    def opened(self, block: Block) -> bytes:
        """Return the events that announce an empty block."""

    @abstractmethod
    def grew(self, block: Block, piece: str) -> bytes:
        """Return the events for more of a block's text."""

    @abstractmethod
    def closed(self, block: Block) -> bytes:
        """Return the events that finish a block. A call's arguments go here."""

    @abstractmethod
    def ended(self, reply: Reply) -> bytes:
        """Return the events that end the stream."""

    @abstractmethod
    def fail(self, error: PleatError) -> bytes:
        """Return the events that end a stream which broke."""

    def _start(self) -> bytes:
        started, self._started = self._started, True
        return b"" if started else self.started()

    def _close_last(self) -> bytes:
        return self.closed(self.blocks[-1]) if self.blocks else b""

    def _add(self, kind: Kind) -> Block:
        self.blocks.append(Block(kind, len(self.blocks)))
        return self.blocks[-1]

    def _complete(self, message: JsonObject, unsent: int) -> None:
        """Add what only the finished message has. Blocks before `unsent` can no longer change."""
        for block in self.blocks[unsent:]:
            block.annotations = message.get("annotations") or []
        hidden, calls = Hidden.of(message), message.get("tool_calls") or ()
        if unsigned := [block for block in self.blocks[unsent:] if block.kind == "reasoning"]:
            unsigned[0].hidden = hidden
        elif calls and hidden != Hidden():
            # Providers insist on signatures only for calls, and callers expect an answer to end
            # with its text. So only a reply with calls gets a block just for its signature.
            self._add("reasoning").hidden = hidden
        for call in calls:
            self._add("call").call = call


class AssistantMessage:
    """Joins the blocks that a client returns into the message that the model wrote."""

    def __init__(self) -> None:
        self.parts: list[JsonObject] = []
        self.calls: list[JsonObject] = []
        self.reasoning: list[str] = []
        self.hidden = Hidden()

    def add_call(self, call_id: str, name: str, arguments: str, **extra: object) -> None:
        function = {"name": name, "arguments": arguments}
        self.calls.append({"id": call_id, "type": "function", "function": function, **extra})

    def add_hidden(self, hidden: Hidden) -> None:
        self.hidden.calls |= hidden.calls
        for name, value in hidden.message.items():
            if isinstance(value, list) and name in self.hidden.message:
                self.hidden.message[name] += value
            else:
                self.hidden.message[name] = value

    def finished(self) -> JsonObject:
        message = {**self.hidden.message, "role": "assistant", "content": content_of(self.parts)}
        if reasoning := "".join(self.reasoning):
            message["reasoning_content"] = reasoning
        if self.calls:
            message["tool_calls"] = [self.hidden.calls.get(c["id"], {}) | c for c in self.calls]
            message["content"] = message["content"] or None
        return message


def content_of(parts: list[JsonObject]) -> str | list[JsonObject]:
    """Give lone text as a string, which every model server takes."""
    if len(parts) == 1 and parts[0].keys() == {"type", "text"}:
        text: str = parts[0]["text"]
        return text
    return parts or ""


def text_part(text: str) -> JsonObject:
    return {"type": "text", "text": text}


def _pieces(
    reasoning: str | None, text: str | None, refusal: str | None
) -> Iterator[tuple[Kind, str]]:
    if reasoning:
        yield "reasoning", reasoning
    if text:
        yield "text", text
    if refusal:
        yield "refusal", refusal
