"""What text a message holds, and who said it. Everything that reads a message asks here."""

import unicodedata

import msgspec

from pleat.chat.v1 import chat_pb2 as chat

TEXT_PARTS = ("text", "input_text", "output_text")


class _OtherPart(msgspec.Struct):
    """A part that has no field of its own, such as the Responses API's `input_text`."""

    type: str = ""
    text: str | None = None
    refusal: str | None = None


_decode_part = msgspec.json.Decoder(_OtherPart).decode


def text_of(message: chat.Message) -> str:
    """Return what a message says, with a word in brackets for each part that is not text."""
    if not message.parts:
        return message.content
    return "\n".join(_said(part) for part in message.parts)


def part_text(part: chat.ContentPart) -> str | None:
    """Return a part's text, or None for an image, a file, reasoning and the like."""
    if not part.other_json:
        return part.text if part.HasField("text") else None
    try:
        other = _decode_part(part.other_json)
    except (msgspec.DecodeError, RecursionError):
        return None
    return other.text if other.type in TEXT_PARTS else other.refusal


def speaker(message: chat.Message) -> str:
    """Return the role and, on the same line, the name if it has one: `user (Ana)`."""
    role = chat.Role.Name(message.role).removeprefix("ROLE_").lower()
    kept = (c for c in message.name[:64] if unicodedata.category(c)[0] in "LMN" or c in " _-.@")
    name = "".join(kept).strip()
    return f"{role} ({name})" if name else role


def _said(part: chat.ContentPart) -> str:
    text = part_text(part)
    if text is None:
        return "[image]" if part.HasField("image_url") else "[attachment]"
    return text
