"""The ledger's tables. Times are microseconds since 1970.

Every write for a scope first locks its row in `owners`, and deleting that row deletes the rest.
A `seq` is never used twice, so one that points at a deleted row finds nothing.
"""

import time

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    func,
    select,
    text,
)

from pleat.chat.v1 import chat_pb2 as chat

metadata = MetaData()
_SEQ = BigInteger().with_variant(Integer, "sqlite")
_IS_WAITING = text("waiting_since IS NOT NULL")


def _owner(*, primary_key: bool = False) -> Column[int]:
    owner = ForeignKey("distill_owners.seq", ondelete="CASCADE")
    return Column("owner", _SEQ, owner, nullable=False, primary_key=primary_key)


owners = Table(
    "distill_owners",
    metadata,
    Column("seq", _SEQ, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("user_id", Text, nullable=False),
    Index("distill_owners_scope", "tenant", "user_id", unique=True),
    sqlite_autoincrement=True,
)

proposals = Table(
    "distill_proposals",
    metadata,
    Column("seq", _SEQ, primary_key=True),
    Column("id", Text, nullable=False),
    _owner(),
    Column("tenant", Text, nullable=False),
    Column("conversation_id", Text, nullable=False),
    Column("batch", LargeBinary, nullable=False),  # The transcript that it was proposed for.
    Column("name_key", LargeBinary, nullable=False),
    Column("fact_key", LargeBinary),  # Null once it is history, so that the value can come back.
    Column("name", Text, nullable=False),
    Column("value", Text, nullable=False),
    Column("confidence", Double),
    Column("turns", Text, nullable=False),
    Column("evidence", Text, nullable=False),
    Column("grounded", Boolean, nullable=False),
    Column("model", Text, nullable=False),
    Column("status", Integer, nullable=False),
    Column("replaces", _SEQ),  # The proposal whose value the reviewer is shown.
    Column("created_at", BigInteger, nullable=False),
    Column("waiting_since", BigInteger),  # Null unless it is pending or stale.
    Column("decided_at", BigInteger),
    Column("reviewer", Text),
    Column("note", Text),
    Column("edited_value", Text),
    Column("fact", _SEQ),  # The approved proposals of a fact are its history.
    Index("distill_proposals_id", "id", unique=True),
    Index("distill_proposals_once", "owner", "fact_key", unique=True),
    Index("distill_proposals_owner", "owner", "seq"),
    Index("distill_proposals_owner_status", "owner", "status", "seq"),
    Index("distill_proposals_tenant", "tenant", "seq"),
    Index("distill_proposals_tenant_status", "tenant", "status", "seq"),
    Index("distill_proposals_batch", "owner", "conversation_id", "batch"),
    Index("distill_proposals_fact", "fact"),
    Index(
        "distill_proposals_name",
        *("owner", "name_key", "seq"),
        sqlite_where=_IS_WAITING,
        postgresql_where=_IS_WAITING,
    ),
    Index(
        "distill_proposals_waiting",
        "waiting_since",
        sqlite_where=_IS_WAITING,
        postgresql_where=_IS_WAITING,
    ),
    sqlite_autoincrement=True,
)

facts = Table(
    "distill_facts",
    metadata,
    Column("seq", _SEQ, primary_key=True),
    Column("id", Text, nullable=False),
    _owner(),
    Column("name_key", LargeBinary, nullable=False),
    Column("fact_key", LargeBinary, nullable=False),
    Column("proposal", _SEQ, nullable=False),  # The one that holds its current value.
    Index("distill_facts_id", "id", unique=True),
    Index("distill_facts_once", "owner", "fact_key", unique=True),
    Index("distill_facts_owner", "owner", "seq"),
    Index("distill_facts_name", "owner", "name_key", "proposal"),
    sqlite_autoincrement=True,
)

# Digests that say "this message was read" or "this message gave that fact", and hold no text.
marks = Table(
    "distill_marks",
    metadata,
    _owner(primary_key=True),
    Column("conversation_id", Text, primary_key=True),
    Column("mark", LargeBinary, primary_key=True),
    Column("capped_at", Integer),  # The cap that kept some of the message's facts out.
)

runs = Table(
    "distill_runs",
    metadata,
    Column("seq", _SEQ, primary_key=True),
    _owner(),
    Column("conversation_id", Text, nullable=False),
    Column("queue", LargeBinary, nullable=False),
    Column("expires_at", BigInteger, nullable=False),
    Index("distill_runs_queue", "owner", "queue", "seq"),
    sqlite_autoincrement=True,
)

is_waiting = proposals.c.waiting_since.is_not(None)
final_value = func.coalesce(proposals.c.edited_value, proposals.c.value)


def now() -> int:
    return time.time_ns() // 1000


def is_scope(scope: chat.Scope) -> ColumnElement[bool]:
    return (owners.c.tenant == scope.tenant) & (owners.c.user_id == scope.user)


def find_owner(scope: chat.Scope, connection: Connection, *, lock: bool = False) -> int:
    """0, which owns nothing, for a scope that has stored nothing."""
    query = select(owners.c.seq).where(is_scope(scope))
    return connection.scalar(query.with_for_update() if lock else query) or 0
