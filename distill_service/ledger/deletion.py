"""Forgetting on request, and expiry of what nobody decided."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, func, select

from distill_service.core.evidence import masked, words_to_mask
from distill_service.ledger import rows
from distill_service.ledger.facts import step_back
from distill_service.ledger.tables import (
    BY_HAND,
    facts,
    find_owner,
    is_scope,
    is_waiting,
    marks,
    owners,
    proposals,
)
from pleat.distill.v1 import distill_pb2 as pb
from pleat.errors import PleatError, Reason

EXPIRY_BATCH = 500


def forget(request: pb.ForgetRequest, connection: Connection) -> pb.ForgetResponse:
    if request.whole_tenant:
        return _forget_owners(owners.c.tenant == request.scope.tenant, connection)
    if request.whole_user:
        return _forget_owners(is_scope(request.scope), connection)
    owner = find_owner(request.scope, connection, lock=True)
    if request.fact_id:
        return _forget_fact(owner, request.fact_id, connection)
    if request.proposal_id:
        which: ColumnElement[bool] = (proposals.c.id == request.proposal_id) & is_waiting
    else:
        its = {"owner": owner, "conversation_id": request.conversation_id}
        connection.execute(marks.delete().filter_by(**its))
        which = proposals.c.conversation_id == request.conversation_id
    gone = _delete(owner, which, connection)
    # A fact whose current value went takes the last one that another conversation gave it.
    points_at = select(facts.c.seq).filter_by
    orphans = [r.fact for r in gone if connection.scalar(points_at(seq=r.fact, proposal=r.seq))]
    deleted = sum(not step_back(fact, connection) for fact in orphans)
    return pb.ForgetResponse(facts=deleted, proposals=_proposed(gone))


def expire(before: int, connection: Connection) -> int:
    """Delete some of the proposals that have waited since before that time."""
    overdue = proposals.c.waiting_since < before
    some = select(proposals.c.seq).where(overdue).limit(EXPIRY_BATCH)
    return connection.execute(proposals.delete().where(proposals.c.seq.in_(some), overdue)).rowcount


def _forget_owners(which: ColumnElement[bool], connection: Connection) -> pb.ForgetResponse:
    theirs = select(owners.c.seq).where(which)
    connection.execute(select(func.count()).select_from(theirs.with_for_update().subquery()))
    proposed = proposals.delete().where(
        proposals.c.owner.in_(theirs), proposals.c.status != BY_HAND
    )
    response = pb.ForgetResponse(
        facts=connection.execute(facts.delete().where(facts.c.owner.in_(theirs))).rowcount,
        proposals=connection.execute(proposed).rowcount,
    )
    connection.execute(owners.delete().where(which))
    return response


def _forget_fact(owner: int, fact_id: str, connection: Connection) -> pb.ForgetResponse:
    deleting = facts.delete().filter_by(id=fact_id, owner=owner).returning(facts.c.seq)
    if (fact := connection.scalar(deleting)) is None:
        raise PleatError(Reason.NOT_FOUND, "This scope has no fact with that id.")
    gone = _delete(owner, proposals.c.fact == fact, connection)
    _unquote(owner, gone, connection)
    return pb.ForgetResponse(facts=1, proposals=_proposed(gone))


def _delete(owner: int, which: ColumnElement[bool], connection: Connection) -> list[Row[Any]]:
    """Delete some rows, and the retractions that hold a copy of their values."""
    theirs = proposals.delete().filter_by(owner=owner).returning(proposals)
    chosen = select(proposals.c.seq).filter_by(owner=owner).where(which).correlate(None)
    retractions = theirs.where(proposals.c.retracts, proposals.c.replaces.in_(chosen))
    return [*connection.execute(retractions), *connection.execute(theirs.where(which))]


def _unquote(owner: int, history: Sequence[Row[Any]], connection: Connection) -> None:
    """Mask a fact in all of the user's evidence, since any message may have mentioned it."""
    values = [value for row in history for value in (row.value, row.edited_value) if value]
    quotes = [each.quote for row in history for each in rows.load_evidence(row.evidence)]
    patterns = words_to_mask(values, quotes)
    others = select(proposals.c.seq, proposals.c.evidence).filter_by(owner=owner)
    for seq, stored in connection.execute(others.where(proposals.c.status != BY_HAND)).all():
        evidence = rows.load_evidence(stored)
        before = [each.quote for each in evidence]
        for each in evidence:
            each.quote = masked(each.quote, patterns)
        if [each.quote for each in evidence] != before:
            changed = {"evidence": rows.dump_evidence(evidence)}
            connection.execute(proposals.update().filter_by(seq=seq), changed)


def _proposed(gone: Sequence[Row[Any]]) -> int:
    return sum(row.status != BY_HAND for row in gone)
