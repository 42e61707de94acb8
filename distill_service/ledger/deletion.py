"""Forgetting on request, and expiry of what nobody decided."""

import re
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, func, select

from distill_service.ledger import rows
from distill_service.ledger.tables import (
    facts,
    find_owner,
    is_scope,
    marks,
    now,
    owners,
    proposals,
    runs,
)
from distill_service.wording import fact_key
from pleat.distill.v1 import distill_pb2 as pb
from pleat.errors import PleatError, Reason

FORGOTTEN = "[forgotten]"
EXPIRY_BATCH = 500
_DEAD_RUN_MICROSECONDS = 3600 * 1_000_000


def forget(request: pb.ForgetRequest, connection: Connection) -> pb.ForgetResponse:
    if request.whole_tenant:
        return _forget_owners(owners.c.tenant == request.scope.tenant, connection)
    if request.whole_user:
        return _forget_owners(is_scope(request.scope), connection)
    owner = find_owner(request.scope, connection, lock=True)
    if request.fact_id:
        return _forget_fact(owner, request.fact_id, connection)
    return _forget_conversation(owner, request.conversation_id, connection)


def expire(before: int, connection: Connection) -> int:
    """Delete some of the proposals that have waited since before that time."""
    overdue = proposals.c.waiting_since < before
    some = select(proposals.c.seq).where(overdue).limit(EXPIRY_BATCH)
    return connection.execute(proposals.delete().where(proposals.c.seq.in_(some), overdue)).rowcount


def drop_dead_runs(connection: Connection) -> None:
    connection.execute(runs.delete().where(runs.c.expires_at < now() - _DEAD_RUN_MICROSECONDS))


def _forget_owners(which: ColumnElement[bool], connection: Connection) -> pb.ForgetResponse:
    theirs = select(owners.c.seq).where(which)
    connection.execute(select(func.count()).select_from(theirs.with_for_update().subquery()))
    fact_count, proposal_count = (
        connection.execute(table.delete().where(table.c.owner.in_(theirs))).rowcount
        for table in (facts, proposals)
    )
    connection.execute(owners.delete().where(which))
    return pb.ForgetResponse(facts=fact_count, proposals=proposal_count)


def _forget_fact(owner: int, fact_id: str, connection: Connection) -> pb.ForgetResponse:
    fact = connection.scalar(
        facts.delete().filter_by(id=fact_id, owner=owner).returning(facts.c.seq)
    )
    if fact is None:
        raise PleatError(Reason.NOT_FOUND, "This scope has no fact with that id.")
    # Any running Propose may have shown it to a model.
    connection.execute(runs.delete().filter_by(owner=owner))
    history = connection.execute(proposals.delete().filter_by(fact=fact).returning(proposals)).all()
    for version in history:
        _unquote(version, connection)
    return pb.ForgetResponse(facts=1, proposals=len(history))


def _unquote(version: Row[Any], connection: Connection) -> None:
    """Take a value out of its conversation's other evidence: one sentence can give two facts."""
    value = re.compile(rf"(?<![a-z0-9'’]){re.escape(version.value.strip())}(?![a-z0-9])", re.I)
    own = {evidence.quote for evidence in rows.load_evidence(version.evidence)}
    others = select(proposals.c.seq, proposals.c.evidence).filter_by(
        owner=version.owner, conversation_id=version.conversation_id
    )
    for seq, stored in connection.execute(others).all():
        quotes = rows.load_evidence(stored)
        for evidence in quotes:
            masked, found = value.subn(FORGOTTEN, evidence.quote)
            evidence.quote = FORGOTTEN if evidence.quote in own and not found else masked
        if (changed := rows.dump_evidence(quotes)) != stored:
            connection.execute(proposals.update().filter_by(seq=seq), {"evidence": changed})


def _forget_conversation(
    owner: int, conversation_id: str, connection: Connection
) -> pb.ForgetResponse:
    its = {"owner": owner, "conversation_id": conversation_id}
    for table in (runs, marks):
        connection.execute(table.delete().filter_by(**its))
    gone = connection.execute(
        proposals.delete().filter_by(**its).returning(proposals.c.seq, proposals.c.fact)
    ).all()
    orphans = [
        fact
        for seq, fact in gone
        if fact and connection.scalar(select(facts.c.seq).filter_by(seq=fact, proposal=seq))
    ]
    deleted = sum(not _step_back(fact, connection) for fact in orphans)
    return pb.ForgetResponse(facts=deleted, proposals=len(gone))


def _step_back(fact: int, connection: Connection) -> bool:
    """Give a fact the last value that another conversation gave it. False if the fact is gone."""
    history = select(proposals).filter_by(fact=fact).order_by(proposals.c.decided_at.desc())
    if last := connection.execute(history).first():
        key = fact_key(last.name, last.edited_value or last.value)
        twin = connection.scalar(select(facts.c.seq).filter_by(owner=last.owner, fact_key=key))
        if twin in (None, fact):
            value = {"fact_key": key, "proposal": last.seq}
            connection.execute(facts.update().filter_by(seq=fact), value)
            return True
        connection.execute(proposals.update().filter_by(fact=fact), {"fact": twin})
    connection.execute(facts.delete().filter_by(seq=fact))
    return False
