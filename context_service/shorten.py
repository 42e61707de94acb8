"""Makes a tool result shorter: first without losing anything, then by cutting out its middle."""

import sys
import unicodedata

import msgspec

from pleat.chat.v1 import chat_pb2 as chat

UNCUT = sys.maxsize  # The cap that takes only the savings that lose nothing.
SMALLEST = 480  # Each end keeps half, which is enough for untrusted-text markers to stay whole.
_NOT_WORTH_CUTTING = 80  # The notice would take as much room as it frees.
_JOINER = "\u200d"


def shorten(message: chat.Message, cap: int) -> chat.Message:
    """The result with about `cap` characters of text. The same object when nothing changes."""
    before = [part.text for part in message.parts] or [message.content]
    after = _cut_middle([_without_json_spacing(text) for text in before], cap)
    if after == before:
        return message
    short = chat.Message(
        role=message.role,
        tool_call_id=message.tool_call_id,
        name=message.name,
        extra_json=message.extra_json,
    )
    if not message.parts:
        short.content = after[0]
    for part, text in zip(message.parts, after, strict=False):
        if not part.HasField("text"):
            short.parts.append(part)
        elif text:
            short.parts.add(text=text, extra_json=part.extra_json)
    return short


def keep_ends(text: str, cap: int) -> str:
    return _cut_middle([text], cap)[0]


def _without_json_spacing(text: str) -> str:
    if not text[:64].lstrip().startswith(("{", "[")):
        return text
    try:
        # Formatting leaves each number, escape and repeated key as it was written.
        return msgspec.json.format(text, indent=-1)
    except (msgspec.DecodeError, RecursionError):
        return text


def _cut_middle(texts: list[str], cap: int) -> list[str]:
    """Cut the middle out of the texts, as if they were one."""
    whole = "".join(texts)
    if len(whole) - cap <= _NOT_WORTH_CUTTING:
        return texts
    start = _between_characters(whole, cap // 2, 1)
    end = _between_characters(whole, len(whole) - cap // 2, -1)
    notice = f"\n[... {end - start} characters cut ...]\n"
    kept = []
    for text in texts:
        here = notice if 0 <= start < len(text) else ""
        kept.append(text[: max(start, 0)] + here + text[max(end, 0) :])
        start, end = start - len(text), end - len(text)
    return kept


def _between_characters(text: str, index: int, step: int) -> int:
    """Move off the inside of an accented letter, a syllable or a joined emoji."""
    for _ in range(16):
        after = text[index]
        attached = unicodedata.category(after) in ("Mn", "Mc", "Me", "Sk")
        if not (attached or _JOINER in (after, text[index - 1])):
            break
        index += step
    return index
