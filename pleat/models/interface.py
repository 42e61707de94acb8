"""What a caller gives a model and gets back, whatever the wire."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

from pleat.chat.v1 import chat_pb2 as chat
from pleat.context.v1.context_pb2 import Delta, WindowSource
from pleat.errors import PleatError, Reason

Purpose = Literal["chat", "summary", "distill"]


@dataclass(frozen=True, slots=True)
class Request:
    """`params` holds OpenAI's sampling and output parameters, already checked."""

    messages: Sequence[chat.Message]
    scope: chat.Scope
    purpose: Purpose
    tools: Sequence[chat.Tool] = ()
    params: Mapping[str, Any] = field(default_factory=dict)
    max_output_tokens: int | None = None


@dataclass(frozen=True, slots=True)
class Reply:
    """A finished answer. Reasoning is never in `message.content`."""

    message: chat.Message
    finish_reason: str
    reasoning: str = ""
    cost: chat.Cost | None = None  # None when the provider gave no usage.


Event = Delta | Reply


@dataclass(frozen=True, slots=True)
class Window:
    tokens: int
    source: WindowSource.ValueType
    max_output: int | None = None  # The model's own cap on an answer, where known.


class RefusalKind(StrEnum):
    CONTEXT_FULL = "context_full"
    OUTPUT_LIMIT = "output_limit"
    PAYLOAD_TOO_LARGE = "payload_too_large"
    RATE_LIMIT = "rate_limit"
    TOOLS_UNSUPPORTED = "tools_unsupported"
    OTHER = "other"


@dataclass(frozen=True, slots=True)
class Refusal:
    """What a server's error says. Each number is one that it names, never a guess."""

    kind: RefusalKind
    status: int
    message: str
    window: int | None = None
    prompt_tokens: int | None = None  # May be a lower bound.
    max_output: int | None = None
    retry_after: float | None = None

    @property
    def curable(self) -> bool:
        """Whether a smaller request could succeed."""
        return self.kind in (
            RefusalKind.CONTEXT_FULL,
            RefusalKind.OUTPUT_LIMIT,
            RefusalKind.PAYLOAD_TOO_LARGE,
        )


class Refused(PleatError):
    """A server refused before any delta was yielded, so the caller may ask again."""

    def __init__(self, reason: Reason, message: str, refusal: Refusal) -> None:
        super().__init__(reason, message, retry_after=refusal.retry_after)
        self.refusal = refusal
