"""A person's decision on a proposal, checked and written in one transaction.

An approval replaces or retracts at most one value: the one that the reviewer saw in `replaces`.
If it would now hit another, nothing changes and the proposal becomes stale.
"""

from typing import Any

from sqlalchemy import Connection, Row, exists, select

from distill_service.core.keys import fact_key
from distill_service.core.requests import check_no_secret
from distill_service.ledger import facts, listing, rows, tables
from distill_service.ledger.tables import BY_HAND, find_owner, is_live, now, proposals
from pleat.distill.v1 import distill_pb2 as pb
from pleat.errors import PleatError, Reason, invalid

_OUTCOMES = {
    pb.DECISION_APPROVE: pb.PROPOSAL_STATUS_APPROVED,
    pb.DECISION_REJECT: pb.PROPOSAL_STATUS_REJECTED,
    pb.DECISION_DISMISS: pb.PROPOSAL_STATUS_DISMISSED,
    pb.DECISION_REOPEN: pb.PROPOSAL_STATUS_PENDING,
}


def resolve(request: pb.ResolveProposalRequest, connection: Connection) -> pb.Proposal:
    owner = find_owner(request.scope, connection, lock=True)
    row = listing.find(owner, request.id, connection, lock=True)
    reopening, waiting = request.decision == pb.DECISION_REOPEN, row.waiting_since is not None
    if reopening == waiting:
        status = pb.ProposalStatus.Name(row.status).removeprefix("PROPOSAL_STATUS_").lower()
        advice = "Nothing was changed." if waiting else "Reopen it first."
        raise PleatError(Reason.ALREADY_DECIDED, f"The proposal is already {status}. {advice}")
    decided = {
        "status": _OUTCOMES[request.decision],
        "waiting_since": now() if reopening else None,
        "decided_at": now(),
        "reviewer": request.reviewer,
        "note": request.note,
    }
    if reopening:
        _reopen(row, decided, connection)
    elif request.decision == pb.DECISION_APPROVE:
        _approve(row, decided, request, connection)
    else:  # Refusing a retraction says that the fact holds today, not that it always will.
        _update(row, decided | ({"fact_key": None} if row.retracts else {}), connection)
    return rows.proposal(listing.find(owner, request.id, connection))


def _approve(
    row: Row[Any],
    decided: dict[str, Any],
    request: pb.ResolveProposalRequest,
    connection: Connection,
) -> None:
    edited = request.edited_value if request.HasField("edited_value") else None
    if row.retracts and (edited or request.keep_both):
        raise invalid("edited_value" if edited else "keep_both", "does not go with a retraction")
    if edited:
        check_no_secret("edited_value", row.name, edited)
    rival = _rival(row, connection)
    if rival and not _was_seen(rival, row, request):
        _update(row, {"status": pb.PROPOSAL_STATUS_STALE, **_aimed_at(rival, row)}, connection)
        return
    decided |= {"fact_key": None, "edited_value": edited}
    if row.retracts:
        if rival:
            decided |= {"expires_at": now(), **_aimed_at(rival, row)}
            facts.make_current(rival.fact, _update(row, decided, connection), connection)
        else:  # The fact has ended already.
            _update(row, decided, connection)
        return
    replaced = None if request.keep_both else rival
    key = fact_key(row.name, edited or row.value)
    twin = facts.find(row.owner, tables.facts.c.fact_key == key, connection)
    target = twin if twin and (twin.live or not replaced) else replaced
    if target and target.live:
        decided["replaces"] = target.seq
    elif request.keep_both and not rival:  # The pending value that it was to replace may stay too.
        decided["replaces"] = None
    facts.make_current(target and target.fact, _update(row, decided, connection), connection)


def _reopen(row: Row[Any], decided: dict[str, Any], connection: Connection) -> None:
    if row.fact:
        fact = facts.find(row.owner, tables.facts.c.seq == row.fact, connection)
        if fact and fact.seq != row.seq:
            message = "The fact has changed since this approval, so it cannot be undone. Edit it."
            raise PleatError(Reason.ALREADY_DECIDED, message)
        _update(row, {"fact": None, "edited_value": None, "expires_at": None}, connection)
        facts.step_back(row.fact, connection)
    key = fact_key(row.name, row.value)
    taken = exists().where(proposals.c.owner == row.owner, proposals.c.fact_key == key)
    if not row.retracts and not connection.scalar(select(taken)):
        decided["fact_key"] = key
    rival = _rival(row, connection)
    _update(row, decided | (_aimed_at(rival, row) if rival else {}), connection)


def _rival(row: Row[Any], connection: Connection) -> Row[Any] | None:
    """Return the current row of the fact that approving this proposal would replace."""
    shown = connection.scalar(select(proposals.c.fact).filter_by(seq=row.replaces or 0))
    if shown or row.retracts:
        return facts.find(row.owner, (tables.facts.c.seq == shown) & is_live(), connection)
    # While this one waited, another may have been approved that was offered in its place.
    other = proposals.alias("other")
    conflicts = other.c.replaces == row.seq
    if not row.checked:  # Then the name is all there is to go by. Values said together can coexist.
        conflicts |= (other.c.name_key == row.name_key) & (other.c.batch != row.batch)
    changed = select(other.c.fact).where(
        other.c.owner == row.owner,
        other.c.status.in_([pb.PROPOSAL_STATUS_APPROVED, BY_HAND]),
        other.c.decided_at > row.created_at,
        conflicts,
    )
    return facts.find(row.owner, tables.facts.c.seq.in_(changed) & is_live(), connection)


def _was_seen(rival: Row[Any], row: Row[Any], request: pb.ResolveProposalRequest) -> bool:
    if request.HasField("replaces"):
        return request.replaces == rows.value(rival)
    # The row follows a reviewer's edit of the value that it points at, which nobody may have seen.
    edited = rival.edited_value and rival.decided_at > row.waiting_since
    unwarned = row.status == pb.PROPOSAL_STATUS_PENDING
    return rows.value(rival) == row.replaced_value and not (edited and unwarned)


def _aimed_at(rival: Row[Any], row: Row[Any]) -> dict[str, Any]:
    """Return the columns that show a reviewer what the proposal would now replace or retract."""
    ended = {"name": rival.name, "name_key": rival.name_key, "value": rows.value(rival)}
    return {"replaces": rival.seq, **(ended if row.retracts else {})}


def _update(row: Row[Any], columns: dict[str, Any], connection: Connection) -> Row[Any]:
    query = proposals.update().filter_by(seq=row.seq).values(columns)
    return connection.execute(query.returning(proposals)).one()
