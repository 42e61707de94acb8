"""What is known about a message, worked out once and found again by its content.

A gateway sends the whole transcript on every turn, so nearly every message has been seen before.
A note holds hashes and counts, never text: there is nothing in it for `Forget` to delete.
"""

import secrets
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from xxhash import xxh3_128_digest

from context_service import effort
from context_service.cache import Cache
from pleat.chat.v1 import chat_pb2 as chat
from pleat.formats.openai import NULL_CONTENT, message_to_openai
from pleat.formats.text import text_of
from pleat.models.tokens import Size, Tokenizer

# Seeded, so that nobody can prepare a message that collides with another tenant's.
content_key = partial(xxh3_128_digest, seed=secrets.randbits(64))


class Count(NamedTuple):
    size: Size
    tokenizer: Tokenizer
    exact_up_to: int


@dataclass(slots=True)
class Note:
    digest: bytes
    role: chat.Role.ValueType
    length: int  # Of its text, roughly.
    calls: tuple[int, ...]  # Hashes of its calls' ids.
    answers: int  # The hash of the id that it answers.
    blank: bool  # It has empty content of a kind that some server refuses.
    has_extras: bool
    count: Count | None = None


_notes: Cache[bytes, Note] = Cache(generation=100_000)


def note_of(message: chat.Message, index: int = 0) -> Note:
    """Raises INVALID_REQUEST for a malformed message, naming it by `index`."""
    data = message.SerializeToString()
    key = content_key(data)
    return _notes.get(key) or _notes.put(key, _read(message, data, index))


def _read(message: chat.Message, data: bytes, index: int) -> Note:
    effort.expect(characters=len(data))
    calls = list(message.tool_calls)
    extra = message.extra_json
    decorated = bool(extra or message.parts) or any(call.extra_json for call in calls)
    if decorated or not chat.ROLE_SYSTEM <= message.role <= chat.ROLE_TOOL:
        message_to_openai(message, f"messages[{index}]")
    return Note(
        digest=xxh3_128_digest(_without_extras(message) if decorated else data),
        role=message.role,
        length=len(text_of(message)) if message.parts else len(data),
        calls=tuple([hash(call.id) for call in calls]),
        answers=hash(message.tool_call_id),
        blank=_is_blank(message),
        has_extras=extra not in ("", NULL_CONTENT),
    )


def _without_extras(message: chat.Message) -> bytes:
    """Gateways move `cache_control` on every turn, and turn text into a part to carry it."""
    bare = chat.Message()
    bare.CopyFrom(message)
    bare.extra_json = ""
    for call in bare.tool_calls:
        call.extra_json = ""
    for part in bare.parts:
        part.extra_json = ""
    if len(bare.parts) == 1 and bare.parts[0].HasField("text"):
        bare.content = bare.parts.pop().text
    return bare.SerializeToString()


def _is_blank(message: chat.Message) -> bool:
    if message.parts:
        return any(part.HasField("text") and not part.text.strip() for part in message.parts)
    content = message.content
    return content.isspace() or not (content or message.tool_calls)
