"""The last step of building a prompt: apply the rules of the model's family. No I/O.

Each change depends only on the messages up to it, so a prompt's prefix is the same on every turn.
"""

import base64
import functools
import hashlib
import re
from collections.abc import Iterator, Sequence

from pleat.chat.v1 import chat_pb2 as chat
from pleat.formats.json_fields import JsonObject, dump, load_object
from pleat.formats.text import part_text
from pleat.models.endpoint import Endpoint
from pleat.models.families import CACHE_MARKER, PARTICULAR_FIELDS, without_signatures
from pleat.models.limits import Attempt
from pleat.models.reasoning import REASONING_FIELDS, is_reasoning

_MARKER = frozenset({CACHE_MARKER})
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
    if attempt.unsigned:
        family, rewritten = without_signatures(family), len(messages)
    elif family is None:
        return messages
    elif not family.binds_reasoning:
        rewritten = 0
    foreign = PARTICULAR_FIELDS - family.takes
    stale = foreign | REASONING_FIELDS
    adapted = [without(message, stale) for message in messages[:rewritten]]
    adapted += [without(message, foreign) for message in messages[rewritten:]]
    if family.call_id:
        _map_call_ids(adapted, family.call_id)
    if family.needs_reasoning and tools:
        adapted = [_with_reasoning(message) for message in adapted]
    if family.needs_cache_marker and not _caller_marked(tools, adapted):
        _mark_prefix(adapted, stable)
    return adapted if family.media_in_results else list(_media_after_results(adapted))


def adapt_tools(endpoint: Endpoint, tools: Sequence[chat.Tool]) -> Sequence[chat.Tool]:
    """Return the tools without cache markers that the provider would reject."""
    if not endpoint.family or CACHE_MARKER in endpoint.family.takes or not _has_marker(tools):
        return tools
    copies = [chat.Tool.FromString(tool.SerializeToString()) for tool in tools]
    for tool in copies:
        _remove(tool, _MARKER)
    return copies


def without(message: chat.Message, fields: frozenset[str]) -> chat.Message:
    """Return the message without these extra fields on itself, its parts and its calls."""
    # Most messages need no change, so each field is read once and no JSON is parsed.
    extras, parts, calls = message.extra_json, message.parts, message.tool_calls
    if parts:
        extras += "".join([part.extra_json + part.other_json for part in parts])
    if calls:
        extras += "".join([calls[index].extra_json for index in range(len(calls))])
    drops_thinking = "thinking_blocks" in fields and 'thinking"' in extras
    if not (drops_thinking or (extras and _keys(fields).search(extras))):
        return message
    kept = [part for part in parts if not (drops_thinking and is_reasoning(part))]
    message = _copy(message)
    del message.parts[:]
    message.parts.extend(kept)
    pieces: list[HasExtras] = [message, *message.parts, *message.tool_calls]
    for piece in pieces:
        _remove(piece, fields)
    if not (message.parts or message.tool_calls or message.content):
        message.content = "(no reply)"  # It held only reasoning, and servers reject an empty one.
    return message


def _map_call_ids(messages: list[chat.Message], valid: re.Pattern[str]) -> None:
    """Replace each id that the family would reject, or that an earlier call used, with a hash."""
    uses: dict[str, int] = {}
    renamed: dict[str, list[str]] = {}  # The ids that results must repeat, last first.
    for index, message in enumerate(messages):
        if calls := message.tool_calls:
            given = [calls[position].id for position in range(len(calls))]
            mapped = []
            for id_ in given:
                used = uses[id_] = uses.get(id_, -1) + 1
                is_fine = not used and valid.fullmatch(id_)
                mapped.append(id_ if is_fine else _nine_characters(f"{used} {id_}"))
            renamed = {}
            if mapped != given:
                messages[index] = _copy(message)
                for call, id_ in zip(messages[index].tool_calls[::-1], mapped[::-1], strict=True):
                    renamed.setdefault(call.id, []).append(id_)
                    call.id = id_
        elif renamed and (waiting := renamed.get(message.tool_call_id)):
            messages[index] = _copy(message)
            messages[index].tool_call_id = waiting.pop()


def _nine_characters(text: str) -> str:
    """Return an id that every family takes."""
    return base64.b32encode(hashlib.sha256(text.encode()).digest())[:9].decode().lower()


def _with_reasoning(message: chat.Message) -> chat.Message:
    if message.role != chat.ROLE_ASSISTANT or _extras(message).get("reasoning_content"):
        return message
    message = _copy(message)
    _add(message, reasoning_content=" ")  # The least that DeepSeek accepts.
    return message


def _caller_marked(tools: Sequence[chat.Tool], messages: list[chat.Message]) -> bool:
    return _has_marker(tools) or any(without(m, _MARKER) is not m for m in messages)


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
        elif message.parts and (media := [p for p in message.parts if part_text(p) is None]):
            label = f"[Output of tool call {message.tool_call_id}, not written by the user:]"
            moved += chat.ContentPart(text=label), *media
            texts = [text for part in message.parts if (text := part_text(part))]
            message = _copy(message)
            del message.parts[:]
            message.content = "\n".join([*texts, _MOVED])
        yield message
    if moved:
        yield chat.Message(role=chat.ROLE_USER, parts=moved)


def _has_marker(tools: Sequence[chat.Tool]) -> bool:
    return any(_keys(_MARKER).search(tool.extra_json) for tool in tools)


@functools.cache
def _keys(fields: frozenset[str]) -> re.Pattern[str]:
    """Return a pattern that finds any of the fields as a key in JSON text."""
    return re.compile("|".join(rf'"{field}"\s*:' for field in fields) or "(?!)")


def _remove(piece: HasExtras, fields: frozenset[str]) -> None:
    for name in "extra_json", "other_json":
        if _keys(fields).search(text := getattr(piece, name, "")):
            kept = {k: v for k, v in load_object(text, name).items() if k not in fields}
            setattr(piece, name, dump(kept) if kept else "")


def _extras(piece: HasExtras) -> JsonObject:
    return load_object(piece.extra_json, "extra_json")


def _add(piece: HasExtras, **fields: object) -> None:
    piece.extra_json = dump(_extras(piece) | fields)


def _copy(message: chat.Message) -> chat.Message:
    copy = chat.Message()
    copy.CopyFrom(message)
    return copy
