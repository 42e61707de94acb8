"""What the client takes and returns. Whatever is not OpenAI's stays a proto."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Required, TypedDict

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from pleat.chat.v1 import chat_pb2 as chat
from pleat.context.v1 import context_pb2 as context
from pleat.formats.json_fields import JsonObject
from pleat.formats.openai import add_messages, message_to_openai, tool_from_openai

Delta = context.Delta
FitReport = context.FitReport
Messages = Sequence[Mapping[str, Any]]
_MOST_ON_THE_LOOP = 2500  # Messages that take about 10 ms to convert.


class PromptOptions(TypedDict, total=False):
    """The fields of `Prompt`. An excerpt is `{"source": …, "text": …}`."""

    model: Required[str]
    conversation_id: str
    tools: Iterable[Mapping[str, Any]] | None
    excerpts: Iterable[Mapping[str, str]]
    facts: Iterable[str]
    max_output_tokens: int | None
    window: int | None
    compact: bool | None


@dataclass(frozen=True, slots=True)
class Fitted:
    """Messages that fit. `token` names this attempt in a refusal or a usage report."""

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
    """A report, summary, proposal or fact as JSON data, with zeros and empty lists written out."""
    return MessageToDict(
        proto, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )


def bare_prompt(scope: chat.Scope, options: PromptOptions) -> context.Prompt:
    """All but the messages. They are added in place, as a proto copies what it is built from."""
    fields: JsonObject = {**options}
    tools = enumerate(fields.pop("tools", None) or ())
    return context.Prompt(
        conversation=chat.Conversation(scope=scope, id=fields.pop("conversation_id", "")),
        tools=[tool_from_openai(tool, f"tools[{index}]") for index, tool in tools],
        **fields,
    )


async def fill(conversation: chat.Conversation, messages: Messages) -> None:
    if len(messages) > _MOST_ON_THE_LOOP:
        await asyncio.to_thread(add_messages, conversation, messages)
    else:
        add_messages(conversation, messages)


def usage_from_openai(usage: Mapping[str, Any]) -> chat.Usage:
    read = usage.get("prompt_tokens_details") or {}
    written = usage.get("completion_tokens_details") or {}
    return chat.Usage(
        input_tokens=usage["prompt_tokens"],
        output_tokens=usage.get("completion_tokens", 0),
        cached_tokens=read.get("cached_tokens", 0),
        reasoning_tokens=written.get("reasoning_tokens", 0),
    )


def _usage_to_openai(usage: chat.Usage) -> JsonObject:
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
