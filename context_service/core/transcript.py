"""The caller's messages, split into the system messages and the body that may be cut.

An *index* counts the request's messages. A *position* counts the body's, after what is cleared, so
it stays the same when a gateway changes its system messages.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct
from xxhash import xxh3_128_digest

from context_service.core.notes import Note, Notes
from pleat.chat.v1 import chat_pb2 as chat
from pleat.formats.text import text_of
from pleat.text.secrets import Redactor

USER, ASSISTANT, TOOL = chat.ROLE_USER, chat.ROLE_ASSISTANT, chat.ROLE_TOOL
_INSTRUCTIONS = (chat.ROLE_SYSTEM, chat.ROLE_DEVELOPER)
_DIGEST_BYTES = 16
_ANSWER = 1000  # Characters. A secret in a longer message is known again by its echo.


class Item(Struct, frozen=True, gc=False):
    """The request's message at `index` or, with `rewritten`, one that Pleat made from it."""

    index: int
    note: Note
    rewritten: chat.Message | None = None


class Secrets(NamedTuple):
    """What a transcript's first `read` messages gave away."""

    redactor: Redactor
    answers: dict[int, str]  # Short messages that held a secret, without it, by index.
    read: int


@dataclass
class Outline:
    """What is known about a transcript, so that the next turn can start from it."""

    system: list[Item] = field(default_factory=list)
    body: list[Item] = field(default_factory=list)
    digests: bytes = b""  # Of the body's messages, end to end.
    secrets: Secrets = field(default_factory=lambda: Secrets(Redactor(), {}, 0))

    def extended(self, messages: Sequence[chat.Message], notes: Notes) -> "Outline":
        """Return the outline of messages that start with the ones in this."""
        system, added = self.system.copy(), list[Item]()
        for index in range(len(self.system) + len(self.body), len(messages)):
            note = notes.of(messages[index], index)
            (system if note.role in _INSTRUCTIONS else added).append(Item(index, note))
        digests = b"".join([item.note.digest for item in added])
        return Outline(system, self.body + added, self.digests + digests, self.secrets)


class Transcript(Sequence[chat.Message]):
    """The messages of one call, less the body's first `cleared`, and the facts about them."""

    def __init__(
        self, messages: Sequence[chat.Message], outline: Outline, cleared: int = 0
    ) -> None:
        self.messages = messages
        self.cleared = cleared
        self.system, self.body = outline.system, outline.body
        self._outline = outline
        self._calls: dict[int, tuple[int, int] | None] = {}
        self._digests = memoryview(outline.digests)[cleared * _DIGEST_BYTES :]
        if cleared:  # System messages that stood among the cleared ones go with them.
            gone = range(self.body[0].index, self.body[cleared - 1].index)
            self.system = [item for item in self.system if item.index not in gone]
            self.body = self.body[cleared:]

    def __len__(self) -> int:
        return len(self.body)

    def __getitem__(self, position: int) -> chat.Message:  # type: ignore[override]  # No slices.
        return self.messages[self.body[position].index]

    def after(self, cleared: int) -> "Transcript":
        return Transcript(self.messages, self._outline, cleared) if cleared else self

    def message(self, item: Item) -> chat.Message:
        return self.messages[item.index] if item.rewritten is None else item.rewritten

    def index_before(self, position: int) -> int:
        """Return the index of the body's message before `position`, even a cleared one."""
        return self._outline.body[self.cleared + position - 1].index

    def digest(self, end: int, start: int = 0) -> bytes:
        """Name the body's messages from `start` up to `end`."""
        return xxh3_128_digest(self._digests[start * _DIGEST_BYTES : end * _DIGEST_BYTES])

    def opens_with(self, count: int, digest: bytes) -> bool:
        return count <= len(self.body) and self.digest(count) == digest

    def boundary(self, position: int) -> int:
        """Return the nearest position at or before this one that parts no call from its results."""
        while 0 < position < len(self.body) and self.body[position].note.role == TOOL:
            position -= 1
        return max(position, 0)

    def rounds(self, start: int = 0, end: int | None = None) -> Iterator[range]:
        """Yield each message from `start` on with the results that follow it, newest first."""
        end = len(self.body) if end is None else end
        while end > start:
            begin = max(self.boundary(end - 1), start)
            yield range(begin, end)
            end = begin

    def results(self, positions: Sequence[int]) -> list[int]:
        return [p for p in positions if self.body[p].note.role == TOOL]

    def call_of(self, result: int) -> tuple[int, int] | None:
        """Return the position and the number of the call that a result answers."""
        if result not in self._calls:  # One pass pairs its whole round, however wide.
            caller = self.boundary(result)
            numbers = {call: n for n, call in enumerate(self.body[caller].note.calls)}
            for position in range(min(caller + 1, result), len(self.body)):
                note = self.body[position].note
                if note.role != TOOL:
                    break
                found = note.answers in numbers
                self._calls[position] = (caller, numbers[note.answers]) if found else None
        return self._calls[result]

    def user_runs(self, end: int | None = None) -> Iterator[range]:
        """Yield each unbroken run of user messages before `end`, newest first."""
        stop = None
        for position in range((len(self.body) if end is None else end) - 1, -2, -1):
            if position >= 0 and self.body[position].note.role == USER:
                stop = stop or position + 1
            elif stop:
                yield range(position + 1, stop)
                stop = None

    @cached_property
    def digests(self) -> list[bytes]:
        return [item.note.digest for item in self.body]

    @cached_property
    def request(self) -> range:
        """The positions of the user's latest messages: all that was said between two replies."""
        return next(self.user_runs(), range(0))

    @cached_property
    def task(self) -> range:
        """The positions of the messages that began the current tool loop, or else the request.

        Agents hand back screenshots as user messages, and users interject after a tool's result.
        """
        run = self.request
        for run in self.user_runs():
            notes = [self.body[position].note for position in run]
            mid_loop = run.start and self.body[run.start - 1].note.role == TOOL
            if not (mid_loop or all(note.images for note in notes)):
                break
        return run

    @cached_property
    def stale(self) -> set[int]:
        """The results that a later one repeats, or that a later run of the same call replaced."""
        stale, longest = set(), dict[int, int]()
        for position in reversed(self.results(range(len(self.body)))):
            note = self.body[position].note
            names = [note.result]
            if call := self.call_of(position):
                names.append(self.body[call[0]].note.reads[call[1]])
            for name in names:
                # A much shorter result, such as an error or "unchanged", replaces nothing.
                if 2 * longest.get(name, 0) >= note.length:
                    stale.add(position)
                longest[name] = max(longest.get(name, 0), note.length)
        return stale

    @property
    def redactor(self) -> Redactor:
        """A redactor that has read every message, cleared ones too, and so knows their secrets."""
        return self._secrets().redactor

    def redacted(self, position: int) -> str:
        """Return a message's text without secrets, even those that only its place gives away."""
        redactor, answers, _ = self._secrets()
        return redactor.redact(answers.get(self.body[position].index) or text_of(self[position]))

    def _secrets(self) -> Secrets:
        known = self._outline.secrets
        if known.read < len(self.messages):
            redactor, answers = known.redactor.copy(), known.answers.copy()
            for index in range(known.read, len(self.messages)):
                text = text_of(message := self.messages[index])
                if (redacted := redactor.read(message, text)) is not text and len(text) < _ANSWER:
                    answers[index] = redacted
            known = self._outline.secrets = Secrets(redactor, answers, len(self.messages))
        return known
