"""Keeps each conversation's checkpoint in one row, so that a turn costs one read.

Nothing is cached: a `Clear` or `Forget` on any replica holds for the very next call.
"""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, TypeVar

import sqlalchemy as sa

from context_service.core.checkpoint import Checkpoint, decode, kept
from context_service.core.transcript import Transcript
from pleat.chat.v1 import chat_pb2 as chat
from pleat.database import Database, forgetting, insert
from pleat.errors import PleatError, Reason
from pleat.formats.json_fields import dump

T = TypeVar("T")
MIGRATIONS = Path(__file__).parent / "migrations"
NAMED = "id:"
_OPENING = 3  # The fewest messages by which a conversation with no id is found.
_NAMES = 6
_BATCH = 200
_COPY = -1  # The `entries` of a row that only repeats the summaries of another.

conversations = sa.Table(
    "context_conversations",
    sa.MetaData(),
    sa.Column("tenant", sa.Text, primary_key=True),
    sa.Column("user_id", sa.Text, primary_key=True),
    sa.Column("conversation", sa.Text, primary_key=True),
    sa.Column("record", sa.Text, nullable=False),
    sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
    sa.Column("entries", sa.Integer, nullable=False, server_default="0"),
    sa.Index("context_conversations_by_age", "updated_at"),
)
_KEY = tuple(conversations.primary_key)
_FENCE = sa.select(forgetting.FENCE)


def _record_named(parameter: str) -> sa.ScalarSelect[str]:
    names = "tenant", "user", parameter
    found = (column == sa.bindparam(name) for column, name in zip(_KEY, names, strict=True))
    return sa.select(conversations.c.record).where(*found).scalar_subquery()


# By the number of names: the fence, then the record under each name.
_LOAD = [
    sa.select(forgetting.FENCE, *(_record_named(f"name{n}") for n in range(count)))
    for count in range(_NAMES + 1)
]


class Key(NamedTuple):
    """A conversation is stored under its first name, and inherits from the others."""

    tenant: str
    user: str
    names: tuple[str, ...]

    @classmethod
    def named(cls, scope: chat.Scope, conversation_id: str) -> "Key":
        return cls(scope.tenant, scope.user, (NAMED + conversation_id,))

    @classmethod
    def of(cls, conversation: chat.Conversation, transcript: Transcript) -> "Key":
        """With no id, a chat is named by its first 4, 6, 8, 12, 16, 24… messages.

        So chats that open alike soon part, and a chat finds its earlier names as it grows.
        """
        scope = conversation.scope
        if conversation.id:
            return cls.named(scope, conversation.id)
        return cls(scope.tenant, scope.user, _names(transcript, len(transcript)))

    @property
    def row(self) -> tuple[str, str, str]:
        return self.tenant, self.user, self.names[0]

    @property
    def parameters(self) -> dict[str, str]:
        names = {f"name{n}": name for n, name in enumerate(self.names)}
        return {"tenant": self.tenant, "user": self.user, **names}


class Store:
    """A `fence` is read when a call starts. Its writes fail once a later `Forget` covers them."""

    def __init__(self, database: Database) -> None:
        self.database = database

    async def fence(self) -> int:
        (fence,) = await self.database.peek_row(_FENCE) or (0,)
        return int(fence)

    async def load(self, key: Key, transcript: Transcript) -> tuple[Checkpoint, int]:
        """Return the checkpoint, which is empty if none is stored, and the fence."""
        row = await self.database.peek_row(_LOAD[len(key.names)], **key.parameters)
        assert row
        return _checkpoint(row[1:], transcript), row[0]

    async def update(
        self, key: Key, transcript: Transcript, fence: int, change: Callable[[Checkpoint], T]
    ) -> tuple[Checkpoint, T]:
        """Change the checkpoint in one transaction. Raises SUPERSEDED after a `Forget`."""

        def run(db: sa.Connection) -> tuple[Checkpoint, T]:
            forgetting.check_fence(db, ("context", *key.row), fence)
            checkpoint = _lock(db, key, transcript)
            before = checkpoint.summary(transcript)
            result = change(checkpoint)
            _write(db, key, checkpoint)
            # A branch from just after a summary has an earlier name, and must find it there.
            summary = checkpoint.summary(transcript)
            if summary and summary != before and len(key.names) > 1:
                earlier = key._replace(names=_names(transcript, summary.seen)[:1])
                if earlier.row != key.row:
                    theirs = _lock(db, earlier, transcript)
                    others = [each for each in theirs.summaries if each.at != summary.at]
                    theirs.summaries = kept([*others, summary], transcript)
                    own = theirs.layouts or any(s.ready or s.manual for s in others)
                    _write(db, earlier, theirs, **({} if own else {"entries": _COPY}))
            return checkpoint, result

        return await self.database.write(run)

    async def forget(self, start_of_key: tuple[str, ...]) -> tuple[int, int]:
        """Delete a tenant, a user or a conversation. Count its conversations and their entries."""

        def delete(db: sa.Connection) -> tuple[int, int]:
            rows = conversations.delete().where(*_under(start_of_key))
            entries = [n for n in db.scalars(rows.returning(conversations.c.entries)) if n != _COPY]
            return len(entries), sum(entries)

        return await forgetting.forget(self.database, ("context", *start_of_key), delete)

    async def export(
        self, scope: chat.Scope, after: str, count: int
    ) -> list[tuple[str, str, datetime]]:
        """List a user's rows whose names come after this one: name, record and time of use."""
        c = conversations.c
        rows = sa.select(c.conversation, c.record, c.updated_at)
        rows = rows.where(*_under((scope.tenant, scope.user)), c.conversation > after)
        page = rows.where(c.entries != _COPY).order_by(c.conversation).limit(count)
        return await self.database.read(lambda db: [(*row,) for row in db.execute(page)])

    async def expire(self, unused_since: datetime) -> None:
        """Delete what has not been used since then, all but the clear markers."""
        old = sa.select(*_KEY, conversations.c.record).limit(_BATCH).with_for_update()
        old = old.where(conversations.c.updated_at < unused_since)

        def run(db: sa.Connection) -> int:
            rows = db.execute(old).all()
            for *key, text in rows:
                if '"marks":' not in text:  # Only a clear marker has these.
                    db.execute(conversations.delete().where(*_under(key)))
                    continue
                try:
                    left = _columns(Checkpoint(cleared=decode(text).cleared))
                except ValueError:  # It cannot be read, and it must not lose its marker.
                    left = {"updated_at": datetime.now(UTC)}
                db.execute(conversations.update().where(*_under(key)), left)
            return len(rows)

        total = 0
        while count := await self.database.write(run):
            total += count
        if total:
            await self.database.scrub()


def _names(transcript: Transcript, length: int) -> tuple[str, ...]:
    marks = (m << n for n in range(length.bit_length(), 0, -1) for m in (3, 2))
    lengths = [*[mark for mark in marks if mark <= length][: _NAMES - 1], _OPENING]
    return tuple([f"content:{transcript.digest(each).hex()}" for each in lengths])


def _lock(db: sa.Connection, key: Key, transcript: Transcript) -> Checkpoint:
    """Make the key's row if there is none, lock it, and read its checkpoint."""
    names = {column.name: value for column, value in zip(_KEY, key.row, strict=True)}
    row = insert(db, conversations).values(**names, **_columns(Checkpoint()))
    db.execute(row.on_conflict_do_update(index_elements=_KEY, set_={"tenant": key.tenant}))
    return _checkpoint(db.execute(_LOAD[len(key.names)], key.parameters).one()[1:], transcript)


def _write(db: sa.Connection, key: Key, checkpoint: Checkpoint, **columns: object) -> None:
    checkpoint.used = time.time()
    db.execute(conversations.update().where(*_under(key.row)), _columns(checkpoint) | columns)


def _checkpoint(texts: tuple[str | None, ...], transcript: Transcript) -> Checkpoint:
    try:
        own = decode(texts[0]) if texts[0] else Checkpoint()
        for text in filter(None, texts[1:]):
            own.inherit(decode(text), transcript)
    except ValueError:
        message = "This conversation's checkpoint cannot be read. Forget it, and go on."
        raise PleatError(Reason.INTERNAL, message) from None
    return own


def _columns(checkpoint: Checkpoint) -> dict[str, object]:
    entries = len(checkpoint.summaries) + len(checkpoint.layouts) + bool(checkpoint.cleared)
    return {"record": dump(checkpoint), "entries": entries, "updated_at": datetime.now(UTC)}


def _under(start_of_key: tuple[str, ...] | list[str]) -> list[sa.ColumnElement[bool]]:
    return [column == value for column, value in zip(_KEY, start_of_key, strict=False)]
