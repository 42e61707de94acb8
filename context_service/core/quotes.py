"""Quotes parts of messages word for word, with who said them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

import msgspec

from pleat.chat.v1 import chat_pb2 as chat
from pleat.formats.text import speaker, text_of

OWN_TEXT = -1  # A span's `call`, when it is in none.

_LABEL_LENGTH = 100
_MOST_CALLS = 64  # How far back a result's call is looked for.
_GAP = "[...]"
_FENCES = re.compile("```+")


class Span(NamedTuple):
    """A range of characters in a message's own text, or in the arguments of one of its calls."""

    position: int
    call: int
    start: int
    end: int


def texts(messages: Sequence[chat.Message], spans: Iterable[Span]) -> Iterator[str]:
    """Yield the words of each span."""
    for (position, call), group in groupby(spans, lambda span: span[:2]):
        whole = source(messages[position], call)
        yield from (whole[span.start : span.end] for span in group)


def quote(messages: Sequence[chat.Message], spans: Iterable[Span]) -> str:
    """Return the spans' words, each after who said them. A blank line marks a jump in time."""
    quotes: list[str] = []
    last = None
    for (position, call), group in groupby(spans, lambda span: span[:2]):
        whole, pieces, done = source(messages[position], call), [], 0
        for span in group:
            pieces += [_GAP] * (span.start > done) + [whole[span.start : span.end]]
            done = span.end
        pieces += [_GAP] * (done < len(whole))
        quotes += [""] * (last is not None and position > last + 1)
        quotes.append(f"{label(messages, position, call)}:{_set_apart(pieces)}")
        last = position
    return "\n".join(quotes)


def label(messages: Sequence[chat.Message], position: int, call: int) -> str:
    """Say who wrote a source. For a call or its result, that includes the call's start."""
    message = messages[position]
    if call != OWN_TEXT:
        made = message.tool_calls[call]
        return f"{speaker(message)} called {_brief(made, len(made.arguments) > _LABEL_LENGTH)}"
    if message.role == chat.ROLE_TOOL:
        earlier = (messages[at] for at in reversed(range(position)[-_MOST_CALLS:]))
        caller = next((each for each in earlier if each.role != chat.ROLE_TOOL), message)
        for each in caller.tool_calls:
            if each.id == message.tool_call_id:
                return f"tool result of {_brief(each)}"
    return speaker(message)


def sources(message: chat.Message) -> Iterator[str]:
    """Yield the message's own text, and then each call's arguments."""
    return map(partial(source, message), range(OWN_TEXT, len(message.tool_calls)))


def source(message: chat.Message, call: int) -> str:
    """Return a message's own text, or a call's arguments with their strings unescaped."""
    if call == OWN_TEXT:
        return text_of(message)
    arguments = message.tool_calls[call].arguments
    try:
        fields = msgspec.json.decode(arguments, type=dict[str, msgspec.Raw])
        return "\n".join(f"{name}:{_unescaped(value)}" for name, value in fields.items())
    except (msgspec.DecodeError, RecursionError):
        return arguments


def _set_apart(pieces: list[str]) -> str:
    """Fence text of several lines, so that none of them can pose as another speaker's."""
    words = "\n".join(pieces)
    if len(words.splitlines()) <= 1:
        return f" {words}"
    fence = max(_FENCES.findall(words), default="``") + "`"
    return f"\n{fence}\n{words}\n{fence}"


def _unescaped(value: msgspec.Raw) -> str:
    words = str(value, "utf-8")
    if words[0] == '"':
        words = msgspec.json.decode(value, type=str)
    return f"\n{words}" if "\n" in words else f" {words}"


def _brief(call: chat.ToolCall, with_arguments: bool = True) -> str:
    return " ".join(f"{call.name} {call.arguments[:_LABEL_LENGTH] * with_arguments}".split())
