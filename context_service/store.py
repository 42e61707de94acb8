"""Keeps one record for each conversation, so that a fit reads one row.

Nothing is cached: a `Clear` or `Forget` on any replica holds for the very next call.
"""

import secrets
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
import sqlalchemy as sa

from context_service.record import Record
from context_service.transcript import Transcript
from pleat.chat.v1 import chat_pb2 as chat
from pleat.database import Database, insert
from pleat.errors import PleatError, Reason
from pleat.formats.json_fields import dump

T = TypeVar("T")
MIGRATIONS = Path(__file__).parent / "migrations"
_OPENING = 3  # The messages by which a conversation with no id is found.

conversations = sa.Table(
    "context_conversations",
    sa.MetaData(),
    sa.Column("tenant", sa.Text, primary_key=True),
    sa.Column("user_id", sa.Text, primary_key=True),
    sa.Column("conversation", sa.Text, primary_key=True),
    sa.Column("record", sa.Text, nullable=False),
    sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
)
_decode = msgspec.json.Decoder(Record).decode


class Key(NamedTuple):
    """Chats with no id may share a key. Each part of their record names the messages it is for."""

    tenant: str
    user_id: str
    conversation: str

    @classmethod
    def named(cls, scope: chat.Scope, conversation_id: str) -> "Key":
        return cls(scope.tenant, scope.user, f"id:{conversation_id}")

    @classmethod
    def of(cls, conversation: chat.Conversation, transcript: Transcript) -> "Key":
        scope = conversation.scope
        if conversation.id:
            return cls.named(scope, conversation.id)
        return cls(scope.tenant, scope.user, f"content:{transcript.digest(_OPENING).hex()}")


_SELECT = sa.select(conversations.c.record).where(
    *(conversations.c[column] == sa.bindparam(column) for column in Key._fields)
)


class Superseded(PleatError):
    def __init__(self) -> None:
        message = "A Clear, a Forget or a Compact overtook this call, so nothing was stored."
        super().__init__(Reason.SUPERSEDED, message)


class Store:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def load(self, key: Key) -> Record:
        text = await self._database.peek(lambda db: db.scalar(_SELECT, key._asdict()))
        return _decode(text) if text else Record()

    async def update(
        self, key: Key, seen: Record | None, change: Callable[[Record], T]
    ) -> tuple[Record, T]:
        """Change the record in one transaction.

        Raises Superseded when it was cleared or forgotten since it was `seen`.
        """

        def run(db: sa.Connection) -> tuple[Record, T]:
            now = datetime.now(UTC)
            if not (seen and seen.epoch):
                new = dump(Record(epoch=secrets.token_hex(8)))
                row = insert(db, conversations).values(**key._asdict(), record=new, updated_at=now)
                db.execute(row.on_conflict_do_nothing())
            text = db.scalar(_SELECT.with_for_update(), key._asdict())
            if text is None or not _continues(record := _decode(text), seen):
                raise Superseded
            result = change(record)
            update = sa.update(conversations).where(*_matching(key))
            db.execute(update.values(record=dump(record), updated_at=now))
            return record, result

        return await self._database.write(run)

    async def forget(self, start_of_key: tuple[str, ...]) -> tuple[int, int]:
        """Delete a tenant, a user or a conversation. Counts conversations and checkpoints."""

        def run(db: sa.Connection) -> tuple[int, int]:
            rows = checkpoints = 0
            chosen = _matching(start_of_key)
            stored = sa.select(conversations.c.record).where(*chosen)
            for text in db.scalars(stored.execution_options(yield_per=500)):
                record = _decode(text)
                rows += 1
                checkpoints += len(record.summaries) + len(record.layouts) + bool(record.cleared)
            db.execute(sa.delete(conversations).where(*chosen))
            return rows, checkpoints

        counts = await self._database.write(run, bulk=True)
        await self._database.scrub()
        return counts


def _matching(start_of_key: tuple[str, ...]) -> list[sa.ColumnElement[bool]]:
    return [conversations.c[name] == v for name, v in zip(Key._fields, start_of_key, strict=False)]


def _continues(record: Record, seen: Record | None) -> bool:
    if seen is None:
        return True
    same_clear = (record.cleared and record.cleared.at) == (seen.cleared and seen.cleared.at)
    return same_clear and seen.epoch in ("", record.epoch)
