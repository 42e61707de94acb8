"""Changes to facts. Each adds a row to a fact's history, or takes one away."""

import secrets
import uuid
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, bindparam, select

from distill_service.core.keys import digest, fact_key, name_key
from distill_service.core.requests import check_no_secret
from distill_service.ledger import listing, rows
from distill_service.ledger.tables import (
    BY_HAND,
    current,
    facts,
    fence_key,
    find_owner,
    is_live,
    make_owner,
    now,
    proposals,
)
from pleat.chat.v1 import chat_pb2 as chat
from pleat.database import insert
from pleat.database.forgetting import check_fence
from pleat.distill.v1 import distill_pb2 as pb
from pleat.errors import PleatError, Reason, invalid


def add(
    scope: chat.Scope, new: Sequence[pb.NewFact], reviewer: str, fence: int, connection: Connection
) -> pb.AddFactsResponse:
    """Store those that are not facts yet, and bring back those that have ended."""
    check_fence(connection, fence_key(scope), fence)
    owner = make_owner(scope, connection)
    keys = [fact_key(each.name, each.value) for each in new]
    theirs = (facts.c.owner == owner) & facts.c.fact_key.in_(keys)
    query = select(facts.c.fact_key, facts.c.seq, is_live().label("live")).select_from(current)
    stored = {row.fact_key: row for row in connection.execute(query.where(theirs))}
    seqs = {key: row.seq for key, row in stored.items()}
    # The same statement is added once, so a second import undoes no later edit or retraction.
    statements = [_statement_key(key, each) for key, each in zip(keys, new, strict=True)]
    before = select(proposals.c.fact_key, proposals.c.fact).filter_by(owner=owner)
    before = before.where(proposals.c.fact_key.in_(statements))
    added = {row.fact_key: row.fact for row in connection.execute(before)}
    versions: dict[bytes, dict[str, Any]] = {}
    for key, statement, each in zip(keys, statements, new, strict=True):
        expires_at, twin = _time(each, "expires_at"), stored.get(key)
        if statement in added:
            seqs.setdefault(key, added[statement])
        elif not twin or (not twin.live and (expires_at is None or expires_at > now())):
            row = _by_hand(owner, scope, reviewer, each.name, each.value, expires_at)
            row |= {"fact_key": statement, "said_at": _time(each, "said_at") or row["said_at"]}
            versions.setdefault(key, row)
    seqs |= _store(owner, versions, connection)
    found = listing.get_facts([seqs[key] for key in keys], connection)
    return pb.AddFactsResponse(facts=found, added=len(versions))


def update(request: pb.UpdateFactRequest, connection: Connection) -> pb.Fact:
    owner = find_owner(request.scope, connection, lock=True)
    old = find(owner, facts.c.id == request.id, connection)
    if old is None:
        raise PleatError(Reason.NOT_FOUND, "This scope has no fact with that id.")
    if request.HasField("replaces") and request.replaces != rows.value(old):
        raise PleatError(Reason.ALREADY_DECIDED, "The fact has another value now. Look again.")
    value = request.value if request.HasField("value") else rows.value(old)
    sets_expiry = request.never_expires or request.HasField("expires_at")
    expires_at = _time(request, "expires_at") if sets_expiry else old.expires_at
    if (value, expires_at) != (rows.value(old), old.expires_at):
        check_no_secret("value", old.name, value)
        twin = find(owner, facts.c.fact_key == fact_key(old.name, value), connection)
        if twin and twin.live and twin.fact != old.fact:
            raise invalid("value", "is already that of another fact with this name")
        row = _by_hand(owner, request.scope, request.reviewer, old.name, value, expires_at)
        if value == rows.value(old):  # Forgetting the value's conversation must take this copy too.
            row |= {"conversation_id": old.conversation_id, "said_at": old.said_at}
        version = connection.execute(proposals.insert().returning(proposals), row).one()
        make_current(old.fact, version, connection)
    return listing.get_facts([old.fact], connection)[0]


def find(owner: int, which: ColumnElement[bool], connection: Connection) -> Row[Any] | None:
    """Return the current row of the newest fact that matches, with `live` false if it has ended."""
    query = select(proposals, is_live().label("live")).select_from(current)
    query = query.where(facts.c.owner == owner, which).order_by(facts.c.proposal.desc())
    return connection.execute(query.limit(1)).first()


def make_current(fact: int | None, version: Row[Any], connection: Connection) -> None:
    """Make a row the current one of a fact, or of a new fact. No live fact may have its value."""
    key = fact_key(version.name, rows.value(version))
    # A fact that has ended keeps its history, and gives up its key.
    twin = facts.update().filter_by(owner=version.owner, fact_key=key)
    connection.execute(twin, {"fact_key": secrets.token_bytes(16)})
    columns = {"name_key": version.name_key, "fact_key": key, "proposal": version.seq}
    if fact:
        connection.execute(facts.update().filter_by(seq=fact), columns)
    else:
        new = {"id": uuid.uuid4().hex, "owner": version.owner, **columns}
        fact = connection.scalar(facts.insert().returning(facts.c.seq), new)
    connection.execute(proposals.update().filter_by(seq=version.seq), {"fact": fact})


def step_back(fact: int, connection: Connection) -> bool:
    """Give a fact that lost its current row the one before. Returns False if the fact is gone."""
    history = select(proposals).filter_by(fact=fact).order_by(proposals.c.decided_at.desc())
    if last := connection.execute(history.limit(1)).first():
        same_value = facts.c.fact_key == fact_key(last.name, rows.value(last))
        twin = find(last.owner, same_value & (facts.c.seq != fact), connection)
        if not (twin and twin.live):
            make_current(fact, last, connection)
            return True
        connection.execute(proposals.update().filter_by(fact=fact), {"fact": twin.fact})
    connection.execute(facts.delete().filter_by(seq=fact))
    return False


def _statement_key(key: bytes, fact: pb.NewFact) -> bytes:
    return digest(key, str(_time(fact, "said_at")), str(_time(fact, "expires_at")))


def _store(
    owner: int, versions: dict[bytes, dict[str, Any]], connection: Connection
) -> dict[bytes, int]:
    """Do what `make_current` does, for many rows at once. Returns each key's fact."""
    if not versions:
        return {}
    inserting = proposals.insert().returning(proposals.c.id, proposals.c.seq)
    row_seqs = {row.id: row.seq for row in connection.execute(inserting, [*versions.values()])}
    upsert = insert(connection, facts)
    upsert = upsert.on_conflict_do_update(
        index_elements=["owner", "fact_key"], set_={"proposal": upsert.excluded.proposal}
    )
    new = [
        {"id": uuid.uuid4().hex, "owner": owner, "name_key": row["name_key"], "fact_key": key}
        | {"proposal": row_seqs[row["id"]]}
        for key, row in versions.items()
    ]
    stored = connection.execute(upsert.returning(facts), new).all()
    linking = proposals.update().where(proposals.c.seq == bindparam("row"))
    connection.execute(linking, [{"row": fact.proposal, "fact": fact.seq} for fact in stored])
    return {fact.fact_key: fact.seq for fact in stored}


def _by_hand(
    owner: int, scope: chat.Scope, reviewer: str, name: str, value: str, expires_at: int | None
) -> dict[str, Any]:
    """Return a row of `proposals` for a value that a person gave."""
    moment = now()
    return {
        "id": uuid.uuid4().hex,
        "owner": owner,
        "tenant": scope.tenant,
        "conversation_id": "",
        "batch": b"",
        "name_key": name_key(name),
        "name": name,
        "value": value,
        "turns": "[]",
        "evidence": "[]",
        "grounded": False,
        "model": "",
        "status": BY_HAND,
        "said_at": moment,
        "created_at": moment,
        "decided_at": moment,
        "expires_at": expires_at,
        "reviewer": reviewer,
    }


def _time(message: Any, field: str) -> int | None:
    return getattr(message, field).ToMicroseconds() if message.HasField(field) else None
