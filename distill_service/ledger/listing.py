"""Reading the ledger. A page costs the same however deep it lies."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Column, Connection, Row, Select, func, select

from distill_service.ledger import rows
from distill_service.ledger.runs import Run
from distill_service.ledger.tables import facts, final_value, find_owner, is_waiting, proposals
from pleat.distill.v1 import distill_pb2 as pb
from pleat.errors import PleatError, Reason, invalid

_PAGE_SIZE, _MAX_PAGE_SIZE = 50, 500
_KNOWN_FACTS = 100
_KNOWN_OTHERS = {
    pb.PROPOSAL_STATUS_PENDING: 50,
    pb.PROPOSAL_STATUS_REJECTED: 20,
    pb.PROPOSAL_STATUS_DISMISSED: 20,
}


def find(owner: int, proposal_id: str, connection: Connection, *, lock: bool = False) -> Row[Any]:
    query = rows.PROPOSALS.where(proposals.c.id == proposal_id)
    row = connection.execute(query.with_for_update(of=proposals) if lock else query).first()
    if row is None or row.owner != owner:
        raise PleatError(Reason.NOT_FOUND, "This scope has no proposal with that id.")
    return row


def get_proposal(request: pb.GetProposalRequest, connection: Connection) -> pb.Proposal:
    return rows.proposal(find(find_owner(request.scope, connection), request.id, connection))


def list_proposals(
    request: pb.ListProposalsRequest, connection: Connection
) -> pb.ListProposalsResponse:
    if request.all_users:
        query = rows.PROPOSALS.where(proposals.c.tenant == request.scope.tenant)
    else:
        query = rows.PROPOSALS.where(proposals.c.owner == find_owner(request.scope, connection))
    if request.status:
        query = query.where(proposals.c.status == request.status)
    page, token = _page(query, proposals.c.seq, request, connection)
    return pb.ListProposalsResponse(proposals=map(rows.proposal, page), next_page_token=token)


def list_facts(request: pb.ListFactsRequest, connection: Connection) -> pb.ListFactsResponse:
    query = select(facts).where(facts.c.owner == find_owner(request.scope, connection))
    page, token = _page(query, facts.c.seq, request, connection)
    histories = defaultdict(list)
    for row in connection.execute(
        select(proposals).where(proposals.c.fact.in_([fact.seq for fact in page]))
    ):
        histories[row.fact].append(row)
    response = pb.ListFactsResponse(next_page_token=token)
    for fact in page:
        # The current value is last, whatever the replicas' clocks said.
        history = sorted(histories[fact.seq], key=lambda v: (v.seq == fact.proposal, v.decided_at))
        versions = [rows.version(row) for row in history]
        response.facts.add(
            id=fact.id, name=history[-1].name, value=versions[-1].value, history=versions
        )
    return response


def waiting_in_batch(run: Run, batch: bytes, connection: Connection) -> list[pb.Proposal]:
    found = connection.execute(rows.PROPOSALS.where(rows.in_batch(run, batch))).all()
    ordered = sorted(found, key=lambda row: (not row.grounded, row.seq))
    return [rows.proposal(row) for row in ordered if row.waiting_since]


def known(owner: int, connection: Connection) -> list[tuple[str, str]]:
    """The names and values of the newest facts, and then of pending and refused proposals.

    A model that is not shown a refusal proposes it again in other words, which no index can stop.
    """
    pairs = select(proposals.c.name, final_value)
    approved = pairs.join(facts, facts.c.proposal == proposals.c.seq).where(facts.c.owner == owner)
    newest = pairs.filter_by(owner=owner).order_by(proposals.c.seq.desc())
    queries = (
        approved.order_by(facts.c.seq.desc()).limit(_KNOWN_FACTS),
        *(newest.filter_by(status=status).limit(most) for status, most in _KNOWN_OTHERS.items()),
    )
    return [(name, value) for query in queries for name, value in connection.execute(query)]


def queue(connection: Connection) -> tuple[int, int | None]:
    """How many proposals wait, and since when the oldest does. Reads a whole index."""
    query = select(func.count(), func.min(proposals.c.waiting_since)).where(is_waiting)
    size, since = connection.execute(query).one()
    return size, since


def _page(
    query: Select[Any],
    seq: Column[int],
    request: pb.ListProposalsRequest | pb.ListFactsRequest,
    connection: Connection,
) -> tuple[Sequence[Row[Any]], str]:
    if request.page_size < 0:
        raise invalid("page_size", "must not be negative")
    if not re.fullmatch(r"[0-9]{0,18}", request.page_token):
        raise invalid("page_token", "must be a next_page_token of this RPC")
    size = min(request.page_size or _PAGE_SIZE, _MAX_PAGE_SIZE)
    query = query.where(seq > int(request.page_token or 0)).order_by(seq).limit(size + 1)
    found = connection.execute(query).all()
    return found[:size], str(found[size - 1].seq) if len(found) > size else ""
