"""A request's messages, split into the instructions and the body that may be cut.

An *index* counts the request's messages. A *position* counts the body's, so it stays the same
when a gateway changes its system messages.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from xxhash import xxh3_128_digest

from context_service import effort
from context_service.meter import Item
from context_service.notes import note_of
from pleat.chat.v1 import chat_pb2 as chat

_DIGEST_BYTES = 16
_INSTRUCTIONS = (chat.ROLE_SYSTEM, chat.ROLE_DEVELOPER)


@dataclass(frozen=True)
class Transcript:
    system: list[Item]
    body: list[Item]

    @classmethod
    def of(cls, messages: Sequence[chat.Message]) -> "Transcript":
        effort.expect(messages=len(messages))
        system: list[Item] = []
        body: list[Item] = []
        for index, message in enumerate(messages):
            note = note_of(message, index)
            (system if note.role in _INSTRUCTIONS else body).append(Item(index, message, note))
        return cls(system, body)

    def after(self, cleared: int) -> "Transcript":
        """Without the body's first messages, and the system messages that stood among them."""
        if not cleared:
            return self
        hidden = range(self.body[0].origin, self.body[cleared - 1].origin)
        return Transcript([i for i in self.system if i.origin not in hidden], self.body[cleared:])

    @cached_property
    def request(self) -> int | None:
        """The position of the user's current request."""
        positions = reversed(range(len(self.body)))
        return next((p for p in positions if self.body[p].note.role == chat.ROLE_USER), None)

    def digest(self, end: int, start: int = 0) -> bytes:
        """Names the body's messages from `start` up to `end`."""
        return xxh3_128_digest(self._digests[start * _DIGEST_BYTES : end * _DIGEST_BYTES])

    def opens_with(self, count: int, digest: bytes) -> bool:
        return count <= len(self.body) and self.digest(count) == digest

    def boundary(self, position: int) -> int:
        """The nearest place at or before `position` that parts no call from its results."""
        while 0 < position < len(self.body) and self.body[position].note.role == chat.ROLE_TOOL:
            position -= 1
        return max(position, 0)

    def rounds(self, start: int) -> Iterator[range]:
        """Each message from `start` on with the results that follow it, newest first."""
        end = len(self.body)
        while end > start:
            begin = max(self.boundary(end - 1), start)
            yield range(begin, end)
            end = begin

    def results(self, positions: range) -> list[int]:
        return [p for p in positions if self.body[p].note.role == chat.ROLE_TOOL]

    @cached_property
    def _digests(self) -> memoryview:
        return memoryview(b"".join([item.note.digest for item in self.body]))
