"""A request's transcript together with what is stored about it."""

from collections.abc import Callable
from datetime import datetime
from typing import TypeVar

from google.protobuf.timestamp_pb2 import Timestamp

from context_service import effort
from context_service.record import Claim, Record, Summary
from context_service.store import Key, Store, Superseded
from context_service.transcript import Transcript
from pleat.chat.v1 import chat_pb2 as chat
from pleat.context.v1 import context_pb2 as context

T = TypeVar("T")


class Conversation:
    """`transcript` holds no cleared message, so nothing that is given it can send or store one."""

    def __init__(
        self, store: Store, given: chat.Conversation, whole: Transcript, key: Key, record: Record
    ) -> None:
        self.scope = given.scope
        self.labels = {"tenant": key.tenant, "user": key.user_id, "conversation_id": given.id}
        self.key = key
        self.record = record
        self.whole = whole
        self.hidden = record.cleared.hides(whole) if record.cleared else 0
        self.transcript = whole.after(self.hidden)
        self.forgotten = False  # Since this call began. It may then store nothing more.
        self._store = store
        self._given = given

    @classmethod
    async def open(cls, store: Store, given: chat.Conversation) -> "Conversation":
        whole = await effort.run(lambda: Transcript.of(given.messages))
        key = Key.of(given, whole)
        return cls(store, given, whole, key, await store.load(key))

    async def reloaded(self) -> "Conversation":
        record = await self._store.load(self.key)
        fresh = Conversation(self._store, self._given, self.whole, self.key, record)
        fresh.forgotten = self.forgotten or self.record.epoch not in ("", record.epoch)
        return fresh

    async def update(self, change: Callable[[Record], T]) -> T:
        if self.forgotten:
            raise Superseded
        self.record, result = await self._store.update(self.key, self.record, change)
        return result

    @property
    def claim(self) -> Claim | None:
        return self.record.claim(self.transcript)

    def shown(self, summary: Summary | None) -> context.Summary | None:
        """The summary as callers see it or, without one, the clear marker."""
        covers = self.hidden + (summary.covers if summary else 0)
        at = summary.at if summary else self.record.cleared and self.record.cleared.at
        if not (covers and at):
            return None
        upto = self.whole.body[covers - 1].origin
        return summary_proto(summary.text if summary else None, upto, covers, at)


def summary_proto(text: str | None, upto: int, covers: int, at: datetime) -> context.Summary:
    when = Timestamp()
    when.FromDatetime(at)
    return context.Summary(text=text or "", upto=upto, covers=covers, at=when, cleared=text is None)
