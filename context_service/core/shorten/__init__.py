"""Shortens a tool result by its content, and says in the result what was changed.

JSON stays valid JSON, and other text is cut between lines. Both ends survive, and so does what
matches the request, differs from its neighbours or reports a failure. The same arguments always
give the same bytes, so a shortened result does not break the provider's cache.
"""

import sys

import msgspec

from context_service.core.shorten.json_values import shorten_json
from context_service.core.shorten.lines import SMALLEST, is_within, keep_ends, shorten_lines
from context_service.core.shorten.worth import Focus, fair_share
from pleat.chat.v1 import chat_pb2 as chat
from pleat.formats.text import part_text

__all__ = ["SMALLEST", "UNCUT", "Focus", "keep_ends", "shorten", "shorten_text"]

UNCUT = sys.maxsize  # The cap that takes only the white space out of JSON.


def shorten(message: chat.Message, cap: int, focus: Focus | str = "") -> chat.Message:
    """Return the result with about `cap` characters of text, or the same object if it is within.

    `focus` is the text of the request and of the call, which says what to look for.
    """
    texts = [part_text(part) or "" for part in message.parts] or [message.content]
    if cap < UNCUT and is_within(sum(map(len, texts)), cap):
        return message
    before, share = texts, fair_share(list(map(len, texts)), cap) if cap < UNCUT else cap
    if share < min(cap, SMALLEST):
        # Each part would be left with little but a notice, so the first takes all of the text.
        first = next(index for index, text in enumerate(texts) if text)
        joined = "\n".join(filter(None, texts))
        texts, share = [joined if index == first else "" for index in range(len(texts))], cap
    focus = Focus(focus) if isinstance(focus, str) else focus
    texts = [shorten_text(text, share, focus) for text in texts]
    if texts == before:
        return message

    short = chat.Message(
        role=message.role,
        tool_call_id=message.tool_call_id,
        name=message.name,
        extra_json=message.extra_json,
    )
    if not message.parts:
        short.content = texts[0]
    for part, text in zip(message.parts, texts, strict=False):
        if text:
            short.parts.append(_with_text(part, text))
        elif part_text(part) is None:
            short.parts.append(part)
    return short


def shorten_text(text: str, cap: int, focus: Focus | str = "") -> str:
    """Return about `cap` characters of the text, with a notice for each change."""
    focus = Focus(focus) if isinstance(focus, str) else focus
    if cap == UNCUT:
        compact = shorten_json(text, cap, focus) or text
        return text if is_within(len(text), len(compact)) else compact
    if is_within(len(text), cap):
        return text
    return shorten_json(text, cap, focus) or shorten_lines(text, cap, focus)


def _with_text(part: chat.ContentPart, text: str) -> chat.ContentPart:
    if not part.other_json:
        return chat.ContentPart(text=text, extra_json=part.extra_json)
    fields = msgspec.json.decode(part.other_json, type=dict[str, msgspec.Raw])
    changed = {**fields, "text" if "text" in fields else "refusal": text}
    other_json = msgspec.json.encode(changed).decode()
    return chat.ContentPart(other_json=other_json, extra_json=part.extra_json)
