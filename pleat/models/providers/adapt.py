"""The last step of building a prompt: apply the rules of the model's family. No I/O.

Each change depends only on the messages up to it, so a prompt's prefix is the same on every turn.
"""

import base64
import functools
import hashlib
import re
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterator, Sequence

from pleat.chat.v1 import chat_pb2 as chat
from pleat.formats.json_fields import JsonObject, dump, load_object
from pleat.formats.openai import NULL_CONTENT
from pleat.formats.text import part_text
from pleat.models.endpoint import Endpoint
from pleat.models.families import CACHE_MARKER, PARTICULAR_FIELDS
from pleat.models.limits import Attempt
from pleat.models.reasoning import REASONING_FIELDS, is_reasoning

_INSTRUCTIONS = (chat.ROLE_SYSTEM, chat.ROLE_DEVELOPER)
_MOVED = "[The attachments of this result follow the results.]"

HasExtras = chat.Message | chat.ContentPart | chat.ToolCall | chat.Tool


def adapt(
    endpoint: Endpoint,
    messages: Sequence[chat.Message],
    *,
    tools: Sequence[chat.Tool],
    stable: int,
    rewritten: int,
    attempt: Attempt,
) -> Sequence[chat.Message]:
    """Return the messages as the provider takes them. Those that need no change are not copied.

    The first `stable` messages will open the next turn's prompt too. The first `rewritten`
    include every assistant message that is known to have been written after a different prefix.
    """
    family = endpoint.family
    if family is None:
        return messages
    if attempt.unsigned:
        rewritten = len(messages)
    elif not family.binds_reasoning:
        rewritten = 0
    foreign = PARTICULAR_FIELDS - family.takes
    stale = foreign | REASONING_FIELDS
    adapted = [
        without(message, stale if index < rewritten else foreign)
        for index, message in enumerate(messages)
    ]
    if family.call_id:
        _map_call_ids(adapted, family.call_id)
    if family.needs_reasoning and tools:
        adapted = [_with_reasoning(message) for message in adapted]
    if family.needs_cache_marker and not _has_marker([*tools, *_with_their_pieces(adapted)]):
        _mark_prefix(adapted, stable)
    return adapted if family.media_in_results else list(_media_after_results(adapted))


def adapt_tools(endpoint: Endpoint, tools: Sequence[chat.Tool]) -> Sequence[chat.Tool]:
    """Return the tools without cache markers that the provider would reject."""
    if not endpoint.family or CACHE_MARKER in endpoint.family.takes or not _has_marker(tools):
        return tools
    copies = [chat.Tool.FromString(tool.SerializeToString()) for tool in tools]
    for tool in copies:
        _remove(tool, {CACHE_MARKER})
    return copies


def without(message: chat.Message, fields: Collection[str]) -> chat.Message:
    """Return the message without these extra fields on itself, its parts and its calls."""
    if not (message.extra_json or message.parts or message.tool_calls):
        return message
    keeps_thinking = "thinking_blocks" not in fields
    parts = [part for part in message.parts if keeps_thinking or not is_reasoning(part)]
    if len(parts) == len(message.parts) and not any(
        _mentions(piece, fields) for piece in _with_their_pieces([message])
    ):
        return message
    message = _copy(message)
    del message.parts[:]
    message.parts.extend(parts)
    for piece in _with_their_pieces([message]):
        _remove(piece, fields)
    if not (message.parts or message.tool_calls or message.content):
        message.content = "(no reply)"  # It held only reasoning, and servers reject an empty one.
    return message


def _map_call_ids(messages: list[chat.Message], valid: re.Pattern[str]) -> None:
    """Replace each id that the family would reject, or that an earlier call used, with a hash."""
    uses: Counter[str] = Counter()
    unanswered: defaultdict[str, deque[str]] = defaultdict(deque)
    for index, message in enumerate(messages):
        if calls := message.tool_calls:
            unanswered.clear()
            for position, call in enumerate(calls):
                given = mapped = call.id
                if uses[given] or not valid.fullmatch(given):
                    mapped = _nine_characters(f"{uses[given]} {given}")
                    if messages[index] is message:
                        messages[index] = _copy(message)
                    messages[index].tool_calls[position].id = mapped
                uses[given] += 1
                unanswered[given].append(mapped)
        elif unanswered and (waiting := unanswered.get(message.tool_call_id)):
            mapped = waiting.popleft()
            if mapped != message.tool_call_id:
                messages[index] = _copy(message)
                messages[index].tool_call_id = mapped


def _nine_characters(text: str) -> str:
    """Return an id that every family takes."""
    return base64.b32encode(hashlib.sha256(text.encode()).digest())[:9].decode().lower()


def _with_reasoning(message: chat.Message) -> chat.Message:
    if message.role != chat.ROLE_ASSISTANT or _extras(message).get("reasoning_content"):
        return message
    message = _copy(message)
    _add(message, reasoning_content=" ")  # The least that DeepSeek accepts.
    return message


def _mark_prefix(messages: list[chat.Message], stable: int) -> None:
    """Mark the end of the instructions, which outlast a fold, and the end of the stable prefix.

    A first turn is left alone: writing to the cache costs extra, and no second turn may come.
    """
    if not any(message.role == chat.ROLE_ASSISTANT for message in messages):
        return
    instructions = next(i for i, m in enumerate(messages) if m.role not in _INSTRUCTIONS)
    ends = (min(instructions, stable), min(len(messages), stable))
    lasts = {
        next((i for i in reversed(range(end)) if _markable(messages[i])), None) for end in ends
    }
    for index in lasts:
        if index is not None:
            messages[index] = _marked(messages[index])


def _markable(message: chat.Message) -> bool:
    if message.role == chat.ROLE_TOOL or message.content.strip():
        return True
    return bool(message.parts) and not is_reasoning(message.parts[-1])


def _marked(message: chat.Message) -> chat.Message:
    message = _copy(message)
    if message.role != chat.ROLE_TOOL and not message.parts:
        message.parts.add(text=message.content)
        message.ClearField("content")
    # On a result it goes on the whole block, which is what Claude caches.
    last = message if message.role == chat.ROLE_TOOL else message.parts[-1]
    _add(last, cache_control={"type": "ephemeral"})
    return message


def _media_after_results(messages: list[chat.Message]) -> Iterator[chat.Message]:
    """Move the images and files of each run of tool results to a user message after it."""
    moved: list[chat.ContentPart] = []
    for message in messages:
        if message.role != chat.ROLE_TOOL:
            if moved:
                yield chat.Message(role=chat.ROLE_USER, parts=moved)
                moved = []
        elif media := [part for part in message.parts if part_text(part) is None]:
            label = f"[Output of tool call {message.tool_call_id}, not written by the user:]"
            moved += chat.ContentPart(text=label), *media
            texts = [text for part in message.parts if (text := part_text(part))]
            message = _copy(message)
            del message.parts[:]
            message.content = "\n".join([*texts, _MOVED])
        yield message
    if moved:
        yield chat.Message(role=chat.ROLE_USER, parts=moved)


def _with_their_pieces(messages: Sequence[chat.Message]) -> Iterator[HasExtras]:
    for message in messages:
        yield message
        yield from message.parts
        yield from message.tool_calls


def _has_marker(pieces: Sequence[HasExtras]) -> bool:
    return any(_mentions(piece, (CACHE_MARKER,)) for piece in pieces)


def _json_fields(piece: HasExtras) -> tuple[str, ...]:
    whole = isinstance(piece, chat.ContentPart) and piece.HasField("other_json")
    return ("extra_json", "other_json") if whole else ("extra_json",)


def _mentions(piece: HasExtras, fields: Collection[str]) -> bool:
    """Tell without parsing whether a piece may have one of the fields."""
    pattern = _keys(frozenset(fields))
    texts = (getattr(piece, name) for name in _json_fields(piece))
    return any(pattern.search(text) for text in texts if text not in ("", NULL_CONTENT))


@functools.cache
def _keys(fields: frozenset[str]) -> re.Pattern[str]:
    return re.compile(rf'"({"|".join(fields)})"\s*:')


def _remove(piece: HasExtras, fields: Collection[str]) -> None:
    if _mentions(piece, fields):
        for name in _json_fields(piece):
            extras = load_object(getattr(piece, name), name)
            kept = {field: value for field, value in extras.items() if field not in fields}
            setattr(piece, name, dump(kept) if kept else "")


def _extras(piece: HasExtras) -> JsonObject:
    return load_object(piece.extra_json, "extra_json")


def _add(piece: HasExtras, **fields: object) -> None:
    piece.extra_json = dump(_extras(piece) | fields)


def _copy(message: chat.Message) -> chat.Message:
    copy = chat.Message()
    copy.CopyFrom(message)
    return copy
