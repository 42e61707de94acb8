"""The ledger's tables. Times are microseconds since 1970.

A fact's history is its rows in `proposals`, and `facts` points at the current one. A value that a
person added or edited is such a row too, with the status `BY_HAND`.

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
    false,
    func,
    select,
    text,
)

from pleat.chat.v1 import chat_pb2 as chat
from pleat.database import insert
from pleat.distill.v1 import distill_pb2 as pb

BY_HAND = pb.PROPOSAL_STATUS_UNSPECIFIED
REFUSED = (pb.PROPOSAL_STATUS_REJECTED, pb.PROPOSAL_STATUS_DISMISSED)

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
    Column("fact_key", LargeBinary),  # Null once approved, when `facts` takes over the key.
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
    Column("fact", _SEQ),  # The fact whose history it is part of.
    Column("checked", Boolean, nullable=False, server_default=false()),
    Column("doubted", Boolean, nullable=False, server_default=false()),
    Column("retracts", Boolean, nullable=False, server_default=false()),
    Column("said_at", BigInteger, nullable=False, server_default="0"),
    Column("expires_at", BigInteger),  # When the fact ends, while this is its current row.
    Index("distill_proposals_id", "id", unique=True),
    Index("distill_proposals_once", "owner", "fact_key", unique=True),
    Index("distill_proposals_owner", "owner", "doubted", "seq"),
    Index("distill_proposals_owner_status", "owner", "status", "doubted", "seq"),
    Index("distill_proposals_owner_decided", "owner", "status", "decided_at", "seq"),
    Index("distill_proposals_tenant", "tenant", "doubted", "seq"),
    Index("distill_proposals_tenant_status", "tenant", "status", "doubted", "seq"),
    Index("distill_proposals_tenant_decided", "tenant", "status", "decided_at", "seq"),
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

is_waiting = proposals.c.waiting_since.is_not(None)
final_value = func.coalesce(proposals.c.edited_value, proposals.c.value)
current = facts.join(proposals, proposals.c.seq == facts.c.proposal)


def now() -> int:
    return time.time_ns() // 1000


def is_live() -> ColumnElement[bool]:
    """Return the condition that a fact's current row has not expired."""
    return proposals.c.expires_at.is_(None) | (proposals.c.expires_at > now())


def is_scope(scope: chat.Scope) -> ColumnElement[bool]:
    return (owners.c.tenant == scope.tenant) & (owners.c.user_id == scope.user)


def find_owner(scope: chat.Scope, connection: Connection, *, lock: bool = False) -> int:
    """Return the scope's number. It is 0, which owns nothing, if the scope has stored nothing."""
    query = select(owners.c.seq).where(is_scope(scope))
    return connection.scalar(query.with_for_update() if lock else query) or 0


def make_owner(scope: chat.Scope, connection: Connection) -> int:
    """Return the scope's number, and lock its row, which is made if need be."""
    owner: int = connection.execute(
        insert(connection, owners)
        .values(tenant=scope.tenant, user_id=scope.user)
        # An update that changes nothing, for its lock and its result.
        .on_conflict_do_update(index_elements=["tenant", "user_id"], set_={"user_id": scope.user})
        .returning(owners.c.seq)
    ).scalar_one()
    return owner


def fence_key(scope: chat.Scope, conversation_id: str = "") -> tuple[str, ...]:
    """Return the key by which a Forget finds the calls that it must stop."""
    return "distill", scope.tenant, scope.user, conversation_id
