"""What fitting needs to know about a message, worked out once and found again by its content.

A caller sends the whole transcript on every turn, so nearly every message has been seen before.
A note holds hashes and counts, never text: there is nothing in it for `Forget` to delete.
"""

import secrets
from collections.abc import Sequence

from msgspec import Struct
from xxhash import xxh3_128_digest

from pleat.chat.v1 import chat_pb2 as chat
from pleat.formats.json_fields import dump
from pleat.formats.openai import NULL_CONTENT, message_to_openai, tool_to_openai
from pleat.formats.text import part_text, text_of
from pleat.models.tokens import Size, Tokenizer

_GENERATION = 100_000  # Notes. The cache holds up to twice as many.
_TOOLS_PREAMBLE = 40  # A chat template's words on how to call a tool.


class Note(Struct, gc=False):
    key: bytes  # Names the whole message.
    digest: bytes  # Names what it says, whatever its extras.
    role: chat.Role.ValueType
    bytes: int
    length: int  # Of its text, roughly.
    images: int = 0
    calls: tuple[int, ...] = ()  # Hashes of its calls' ids,
    reads: tuple[int, ...] = ()  # and of their names and arguments.
    answers: int = 0  # For a result, the hash of the id that it answers,
    result: int = 0  # and of its text.
    blank: bool = False  # It has empty content of a kind that some server rejects.
    has_extras: bool = False
    # Its last token count, which was exact up to `counted_to`:
    size: Size | None = None
    tokenizer: Tokenizer | None = None
    counted_to: int = 0


class Notes:
    """Keeps the notes that were used in this generation or the last. Threads may share it.

    A hit is one dict lookup, several times cheaper than an LRU cache behind a lock.
    """

    def __init__(self) -> None:
        self._seed = secrets.randbits(64)  # So that nobody can prepare a colliding message.
        self._new: dict[bytes, Note] = {}
        self._old: dict[bytes, Note] = {}

    def of(self, message: chat.Message, index: int = 0) -> Note:
        """Return the message's note. Raises INVALID_REQUEST, naming `index`, if it is malformed."""
        data = message.SerializeToString()
        key = xxh3_128_digest(data, self._seed)
        return self._new.get(key) or self._keep(
            self._old.get(key) or _read(message, data, key, index)
        )

    def of_tools(self, tools: Sequence[chat.Tool], tokenizer: Tokenizer) -> Note:
        """Return one note, already counted, for a request's tool schemas."""
        data = b"\0".join([tokenizer.name.encode(), *[t.SerializeToString() for t in tools]])
        key = xxh3_128_digest(data, self._seed)
        if note := self._new.get(key) or self._old.get(key):
            return self._keep(note)
        schemas = [tool_to_openai(tool, f"prompt.tools[{n}]") for n, tool in enumerate(tools)]
        size = tokenizer.size(dump(schemas))
        size = size._replace(tokens=size.tokens + _TOOLS_PREAMBLE) if tools else Size(0)
        return self._keep(Note(key, key, chat.ROLE_SYSTEM, len(data), len(data), size=size))

    def _keep(self, note: Note) -> Note:
        if len(self._new) >= _GENERATION:
            self._old, self._new = self._new, {}
        self._new[note.key] = note
        return note


def _read(message: chat.Message, data: bytes, key: bytes, index: int) -> Note:
    calls, parts, role = list(message.tool_calls), message.parts, message.role
    extra = message.extra_json
    decorated = bool(extra or parts) or any(call.extra_json for call in calls)
    if decorated or not chat.ROLE_SYSTEM <= role <= chat.ROLE_TOOL:
        message_to_openai(message, f"messages[{index}]")  # For its checks.
    text = text_of(message)
    note = Note(
        key,
        xxh3_128_digest(_without_extras(message) if decorated else data),
        role,
        len(data),
        len(text) if parts else len(data),
        has_extras=extra not in ("", NULL_CONTENT),
    )
    if parts:
        texts = [part_text(part) for part in parts]
        note.images = 0 if role == chat.ROLE_ASSISTANT else texts.count(None)
        note.blank = any(each is not None and not each.strip() for each in texts)
    else:
        note.blank = text.isspace() or not (text or calls)
    if calls:
        note.calls = tuple([hash(call.id) for call in calls])
        note.reads = tuple([hash((call.name, call.arguments)) for call in calls])
    if role == chat.ROLE_TOOL:
        note.answers, note.result = hash(message.tool_call_id), hash(text)
    return note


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
