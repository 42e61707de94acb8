"""What the client takes and returns. Whatever is not OpenAI's stays a proto."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Required, TypedDict

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from pleat.chat.v1 import chat_pb2 as chat
from pleat.context.v1 import context_pb2 as context
from pleat.formats.json_fields import JsonObject
from pleat.formats.openai import message_to_openai, tool_from_openai

Delta = context.Delta
FitReport = context.FitReport
Messages = Sequence[Mapping[str, Any]] | bytes
"""OpenAI-format dicts, or a serialised `Conversation` that holds only messages."""


class PromptOptions(TypedDict, total=False):
    """The keywords that `chat`, `reply`, `fit` and `compact` take beside the messages."""

    model: Required[str]
    """A configured model's name or, when none is configured, a LiteLLM model string."""
    conversation_id: str
    """Names the conversation, for `clear` and `forget_context`."""
    tools: Iterable[Mapping[str, Any]] | None
    """OpenAI-format tools. They are counted and never cut."""
    excerpts: Iterable[Mapping[str, str]]
    """Search hits for the last user message, best first, each `{"source": …, "text": …}`."""
    facts: Iterable[str]
    """What is known about the user."""
    max_output_tokens: int | None
    """The most tokens that the answer may take."""
    window: int | None
    """An upper bound on the model's window, in tokens."""
    compact: bool | None
    """False forbids folding messages into a summary."""
    recall: bool | None
    """False forbids recalling text that was folded, dropped or cut."""


class NewFact(TypedDict, total=False):
    """One fact for `add_facts`."""

    name: Required[str]
    value: Required[str]
    expires_at: datetime | None
    said_at: datetime | None


@dataclass(frozen=True, slots=True)
class Fitted:
    """Messages that fit. `token` names this attempt in a rejection or a usage report."""

    messages: list[JsonObject]
    report: FitReport
    token: str

    @classmethod
    def of(cls, response: context.FitResponse) -> "Fitted":
        messages = [message_to_openai(message) for message in response.messages]
        return cls(messages, response.report, response.fit_token)


@dataclass(frozen=True, slots=True)
class Reply:
    """A finished answer. `message` always has "content"; `usage` is None if none was reported."""

    message: JsonObject
    finish_reason: str
    usage: JsonObject | None
    report: FitReport

    @classmethod
    def of(cls, done: context.Done) -> "Reply":
        message = message_to_openai(done.message)
        message.setdefault("content", None)
        usage = _usage_to_openai(done.usage) if done.HasField("usage") else None
        return cls(message, done.finish_reason, usage, done.report)


def as_dict(proto: Message) -> JsonObject:
    """Turn any result into JSON data, with zeros and empty lists written out."""
    return MessageToDict(
        proto, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )


def bare_prompt(scope: chat.Scope, options: PromptOptions) -> context.Prompt:
    """Build all but the messages. They are added in place, since a proto copies its parts."""
    fields: JsonObject = {**options}
    tools = enumerate(fields.pop("tools", None) or ())
    return context.Prompt(
        conversation=chat.Conversation(scope=scope, id=fields.pop("conversation_id", "")),
        tools=[tool_from_openai(tool, f"tools[{index}]") for index, tool in tools],
        **fields,
    )


def _usage_to_openai(usage: chat.Usage) -> JsonObject:
    cache = {"cached_tokens": usage.cached_tokens}
    if usage.cache_write_tokens:
        cache["cache_write_tokens"] = usage.cache_write_tokens
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        "prompt_tokens_details": cache,
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
