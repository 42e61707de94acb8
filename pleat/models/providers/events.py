"""Reading OpenAI's server-sent events, in all the forms in which servers send them. No I/O."""

from collections.abc import Iterator

import msgspec

from pleat.models.providers.chunks import Broken, Chunk, Declined
from pleat.models.providers.lines import MAX_EVENT_BYTES, Lines

_decode = msgspec.json.Decoder(Chunk).decode
_DATA = (b"data", "\ufeffdata".encode())
_FAILED_EVENTS = (b"error", b"response.failed")


class EventReader:
    def __init__(self) -> None:
        self.done = False
        self._lines = Lines()
        self._failed = False
        self._data = bytearray()  # An event whose first line was not all of it.
        self._stray = bytearray()  # A body that is no stream: one JSON object, or garbage.

    def feed(self, data: bytes) -> Iterator[Chunk]:
        for line in self._lines.feed(data):
            field, _, value = line.partition(b":")
            if field in _DATA:
                if not (self._data or self._failed) and (chunk := _read(value)):
                    yield chunk
                elif value.strip() == b"[DONE]":
                    self.done = True
                    break
                elif value.strip():
                    self._data += value
            elif not line.strip():
                yield from self._end_event(self._data)
            elif field == b"event":
                self._failed = value.strip() in _FAILED_EVENTS
            elif field == b"error":
                raise Declined(200, value.decode(errors="replace"))
            elif field not in (b"", b"id", b"retry"):
                self._stray += line
        if len(self._data) + len(self._stray) > MAX_EVENT_BYTES:
            raise Broken("sent an event with no end")
        if self.done or not data:
            yield from self._end_event(self._data)
            yield from self._end_event(self._stray)

    def _end_event(self, held: bytearray) -> Iterator[Chunk]:
        if self._failed:
            raise Declined(200, held.decode(errors="replace"))
        if held:
            if not (chunk := _read(bytes(held))):
                raise Broken("sent something other than OpenAI's chat stream")
            held.clear()
            yield chunk


def _read(payload: bytes) -> Chunk | None:
    try:
        chunk = _decode(payload)
    except (ValueError, RecursionError):
        return None
    if chunk.error or (chunk.choices is None and not chunk.usage and _names_an_error(payload)):
        raise Declined(200, payload.decode(errors="replace"))
    return chunk


def _names_an_error(payload: bytes) -> bool:
    return any(word in payload for word in (b'"error"', b'"message"', b'"detail"', b'_msg"'))
