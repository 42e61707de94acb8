"""What a caller gives a model and gets back, whatever the wire."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

from msgspec import Struct

from pleat.chat.v1 import chat_pb2 as chat
from pleat.errors import PleatError, Reason

Purpose = Literal["chat", "summary", "distill"]
Unit = Literal["tokens", "messages", "images", "bytes"]


@dataclass(frozen=True, slots=True)
class Request:
    """`params` holds OpenAI's sampling and output parameters, already checked."""

    messages: Sequence[chat.Message]
    scope: chat.Scope
    purpose: Purpose
    tools: Sequence[chat.Tool] = ()
    params: Mapping[str, Any] = field(default_factory=dict)
    max_output_tokens: int | None = None
    size: int = 0  # Roughly the bytes of a caller's messages. Large ones are encoded in a thread.


@dataclass(frozen=True, slots=True)
class Reply:
    """A finished answer. Reasoning is never in `message.content`."""

    message: chat.Message
    finish_reason: str
    reasoning: str = ""
    cost: chat.Cost | None = None  # None when the provider gave no usage.


class ToolCallDelta(Struct, gc=False):
    """A piece of one tool call. `index` counts the reply's calls from 0."""

    index: int = 0
    id: str = ""
    name: str = ""
    arguments: str = ""


class Delta(Struct, gc=False):
    """The part of a reply that has arrived since the last one."""

    text: str = ""
    reasoning: str = ""
    tool_calls: Sequence[ToolCallDelta] = ()
    refusal: str = ""


Event = Delta | Reply


class WindowSource(StrEnum):
    LEARNED = "learned"
    SETTINGS = "settings"
    SERVER = "server"
    CATALOGUE = "catalogue"
    REQUEST = "request"
    DEFAULT = "default"


class RejectionKind(StrEnum):
    CONTEXT_FULL = "context_full"
    OUTPUT_LIMIT = "output_limit"
    PAYLOAD_TOO_LARGE = "payload_too_large"
    RATE_LIMIT = "rate_limit"
    TOOLS_UNSUPPORTED = "tools_unsupported"
    BAD_SIGNATURE = "bad_signature"  # Of reasoning that was sent back.
    OTHER = "other"


@dataclass(frozen=True, slots=True)
class Rejection:
    """What a server's error says. Each number is one that it names, never a guess."""

    kind: RejectionKind
    status: int
    message: str
    window: int | None = None
    prompt_tokens: int | None = None  # May be a lower bound.
    max_output: int | None = None
    retry_after: float | None = None
    # For PAYLOAD_TOO_LARGE: what the limit counts, the limit, and the server's count of ours.
    unit: Unit = "bytes"
    limit: int | None = None
    amount: int | None = None
    doubtful: bool = False  # A limit that it names is in the request too, so it may be an echo.

    @property
    def curable(self) -> bool:
        """Whether a smaller request, or one without its reasoning, could succeed."""
        return self.kind in (
            RejectionKind.BAD_SIGNATURE,
            RejectionKind.CONTEXT_FULL,
            RejectionKind.OUTPUT_LIMIT,
            RejectionKind.PAYLOAD_TOO_LARGE,
        )


class Rejected(PleatError):
    """A server rejected a request before any delta was yielded, so the caller may ask again."""

    def __init__(self, reason: Reason, message: str, rejection: Rejection) -> None:
        super().__init__(reason, message, retry_after=rejection.retry_after)
        self.rejection = rejection
