"""A person's decision, checked and written in one transaction.

An approval replaces at most one value: the one that `replaces` showed. If that is no longer the
fact's value, or another has appeared where there was none, the proposal becomes stale instead.
"""

import uuid
from typing import Any

from sqlalchemy import Connection, Row, select

from distill_service.ledger import listing, rows
from distill_service.ledger.tables import facts, find_owner, is_waiting, now, proposals
from distill_service.transcript import is_secret
from distill_service.wording import fact_key
from pleat.distill.v1 import distill_pb2 as pb
from pleat.errors import PleatError, Reason, invalid
from pleat.text.secrets import redact

WAITING = (pb.PROPOSAL_STATUS_PENDING, pb.PROPOSAL_STATUS_STALE)
REFUSED = (pb.PROPOSAL_STATUS_REJECTED, pb.PROPOSAL_STATUS_DISMISSED)
_OUTCOMES = {
    pb.DECISION_APPROVE: pb.PROPOSAL_STATUS_APPROVED,
    pb.DECISION_REJECT: pb.PROPOSAL_STATUS_REJECTED,
    pb.DECISION_DISMISS: pb.PROPOSAL_STATUS_DISMISSED,
    pb.DECISION_REOPEN: pb.PROPOSAL_STATUS_PENDING,
}


def resolve(request: pb.ResolveProposalRequest, connection: Connection) -> pb.Proposal:
    owner = find_owner(request.scope, connection, lock=True)
    row = listing.find(owner, request.id, connection, lock=True)
    reopening = request.decision == pb.DECISION_REOPEN
    if row.status not in (REFUSED if reopening else WAITING):
        status = pb.ProposalStatus.Name(row.status).removeprefix("PROPOSAL_STATUS_").lower()
        advice = "Reopen it first." if row.status in REFUSED else "Nothing was changed."
        raise PleatError(Reason.ALREADY_DECIDED, f"The proposal is already {status}. {advice}")
    changes: dict[str, Any] = {
        "status": _OUTCOMES[request.decision],
        "waiting_since": now() if reopening else None,
        "decided_at": now(),
        "reviewer": redact(request.reviewer),
        "note": redact(request.note),
    }
    if reopening:
        changes["replaces"] = rival(owner, row.name_key, row.batch, connection)
    elif request.decision == pb.DECISION_APPROVE:
        shown = _fact(connection, owner=owner, name_key=row.name_key, proposal=row.replaces or 0)
        # Values that were said together, such as two allergies, stand side by side.
        beside = b"" if row.replaces else row.batch
        current = row.replaces if shown else _newest_value(owner, row.name_key, beside, connection)
        outdated = request.HasField("replaces") and request.replaces != (row.replaced_value or "")
        if current and (outdated or not shown):
            changes = {"status": pb.PROPOSAL_STATUS_STALE, "replaces": current}
        else:
            changes |= _approve(row, request, None if request.keep_both else shown, connection)
    connection.execute(proposals.update().filter_by(seq=row.seq), changes)
    return rows.proposal(listing.find(owner, request.id, connection))


def rival(owner: int, name_key: bytes, batch: bytes, connection: Connection) -> int | None:
    """The proposal that a new value would replace: the name's newest fact, or else pending one."""
    waiting = (
        select(proposals.c.seq)
        .filter_by(owner=owner, name_key=name_key)
        .where(is_waiting, proposals.c.batch != batch)
        .order_by(proposals.c.seq.desc())
        .limit(1)
    )
    return _newest_value(owner, name_key, batch, connection) or connection.scalar(waiting)


def _newest_value(owner: int, name_key: bytes, batch: bytes, connection: Connection) -> int | None:
    """The proposal behind the name's newest fact that is not of this batch."""
    newest: int | None = connection.scalar(
        select(facts.c.proposal)
        .filter_by(owner=owner, name_key=name_key)
        .join(proposals, proposals.c.seq == facts.c.proposal)
        .where(proposals.c.batch != batch)
        .order_by(facts.c.proposal.desc())
        .limit(1)
    )
    return newest


def _approve(
    row: Row[Any],
    request: pb.ResolveProposalRequest,
    replaced: Row[Any] | None,
    connection: Connection,
) -> dict[str, Any]:
    edited = request.edited_value if request.HasField("edited_value") else None
    if edited and is_secret(row.name, edited):
        raise invalid("edited_value", "holds a secret, which is never stored")
    key = fact_key(row.name, edited or row.value)
    if edited:  # Others were shown the value before its edit, so they may not replace this one.
        waiting = proposals.update().filter_by(owner=row.owner, name_key=row.name_key)
        connection.execute(
            waiting.where(is_waiting).filter_by(replaces=row.seq), {"replaces": None}
        )
    value = {"fact_key": key, "proposal": row.seq}
    if fact := _fact(connection, owner=row.owner, fact_key=key) or replaced:
        connection.execute(proposals.update().filter_by(seq=fact.proposal), {"fact_key": None})
        connection.execute(facts.update().filter_by(seq=fact.seq), value)
        return {"fact": fact.seq, "replaces": fact.proposal, "edited_value": edited}
    new = {"id": uuid.uuid4().hex, "owner": row.owner, "name_key": row.name_key, **value}
    seq = connection.scalar(facts.insert().returning(facts.c.seq), new)
    return {"fact": seq, "replaces": None, "edited_value": edited}


def _fact(connection: Connection, **columns: object) -> Row[Any] | None:
    return connection.execute(select(facts).filter_by(**columns)).first()
