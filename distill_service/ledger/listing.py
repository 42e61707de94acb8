"""Reads the ledger. A page costs the same however deep it lies."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal

from sqlalchemy import Column, Connection, Row, Select, func, select, tuple_

from distill_service.core.matching import Known
from distill_service.ledger import rows
from distill_service.ledger.tables import (
    BY_HAND,
    REFUSED,
    current,
    facts,
    final_value,
    find_owner,
    is_live,
    is_waiting,
    proposals,
)
from pleat.chat.v1 import chat_pb2 as chat
from pleat.distill.v1 import distill_pb2 as pb
from pleat.errors import PleatError, Reason, invalid

_PAGE_SIZE, _MAX_PAGE_SIZE = 50, 500
_MAX_KNOWN = 10_000  # Of facts, of pending proposals and of refusals.
_WAITING = (pb.PROPOSAL_STATUS_PENDING, pb.PROPOSAL_STATUS_STALE)
_PROPOSALS_NEXT = "p"  # Starts an export's token once the facts are done.


def find(owner: int, proposal_id: str, connection: Connection, *, lock: bool = False) -> Row[Any]:
    query = rows.PROPOSALS.where(proposals.c.id == proposal_id)
    row = connection.execute(query.with_for_update(of=proposals) if lock else query).first()
    if row is None or row.owner != owner or row.status == BY_HAND:
        raise PleatError(Reason.NOT_FOUND, "This scope has no proposal with that id.")
    return row


def get_proposal(request: pb.GetProposalRequest, connection: Connection) -> pb.Proposal:
    return rows.proposal(find(find_owner(request.scope, connection), request.id, connection))


def list_proposals(
    request: pb.ListProposalsRequest, connection: Connection
) -> pb.ListProposalsResponse:
    column = proposals.c
    query = rows.PROPOSALS.where(
        column.tenant == request.scope.tenant
        if request.all_users
        else column.owner == find_owner(request.scope, connection),
        column.status == request.status if request.status else column.status != BY_HAND,
    )
    if request.newest_first:
        query = query.where(column.decided_at.is_not(None))
    order = column.decided_at if request.newest_first else column.doubted, column.seq
    page, token = _page(query, order, request, connection, backwards=request.newest_first)
    return pb.ListProposalsResponse(proposals=map(rows.proposal, page), next_page_token=token)


def list_facts(request: pb.ListFactsRequest, connection: Connection) -> pb.ListFactsResponse:
    page, token = _page(_facts_of(request, connection), [facts.c.seq], request, connection)
    found = get_facts([fact.seq for fact in page], connection)
    return pb.ListFactsResponse(facts=found, next_page_token=token)


def get_facts(seqs: Sequence[int], connection: Connection) -> list[pb.Fact]:
    """Return these facts with their histories, in the given order."""
    histories = defaultdict(list)
    for row in connection.execute(
        select(proposals, facts.c.id.label("fact_id"))
        .join(facts, facts.c.seq == proposals.c.fact)
        .where(facts.c.seq.in_(seqs))
        # The current row is last, whatever the replicas' clocks said.
        .order_by(facts.c.proposal == proposals.c.seq, proposals.c.decided_at)
    ):
        histories[row.fact].append(row)
    return [rows.fact(each[0].fact_id, each) for seq in seqs if (each := histories[seq])]


def export(request: pb.ExportRequest, connection: Connection) -> pb.ExportResponse:
    response, token = pb.ExportResponse(), request.page_token
    every: dict[str, Any] = {"scope": request.scope, "page_size": _MAX_PAGE_SIZE}
    if not token.startswith(_PROPOSALS_NEXT):
        of_facts = pb.ListFactsRequest(**every, page_token=token, include_expired=True)
        listed = list_facts(of_facts, connection)
        response = pb.ExportResponse(facts=listed.facts, next_page_token=listed.next_page_token)
        token = ""
    if not response.next_page_token:
        rest = pb.ListProposalsRequest(**every, page_token=token.removeprefix(_PROPOSALS_NEXT))
        page = list_proposals(rest, connection)
        response.proposals.extend(page.proposals)
        response.next_page_token = page.next_page_token and _PROPOSALS_NEXT + page.next_page_token
    return response


def fact_keys(scope: chat.Scope, connection: Connection) -> set[bytes]:
    query = select(facts.c.fact_key).filter_by(owner=find_owner(scope, connection))
    return set(connection.scalars(query).all())


def fact_texts(
    scope: chat.Scope, only: set[bytes] | None, connection: Connection
) -> Sequence[Sequence[Any]]:
    """Return the key, name and value of all facts or of some, oldest first."""
    query = select(facts.c.fact_key, proposals.c.name, final_value).select_from(current)
    query = query.where(facts.c.owner == find_owner(scope, connection)).order_by(facts.c.seq)
    return connection.execute(query.where(facts.c.fact_key.in_(only)) if only else query).all()


def list_ranked(
    request: pb.ListFactsRequest, ranked: Sequence[bytes], connection: Connection
) -> pb.ListFactsResponse:
    """Return a page of the facts with these keys. Its token is a position among them."""
    size, after = _read_page(request, 1)
    query = _facts_of(request, connection).add_columns(facts.c.fact_key)
    page, position = list[int](), after[0] if after else 0
    while len(page) < size and (keys := ranked[position : position + size]):
        seqs = {
            key: seq for seq, key in connection.execute(query.where(facts.c.fact_key.in_(keys)))
        }
        for key in keys:
            if len(page) < size:
                page += [seqs[key]] if key in seqs else []
                position += 1
    token = str(position) if position < len(ranked) else ""
    return pb.ListFactsResponse(facts=get_facts(page, connection), next_page_token=token)


def known(scope: chat.Scope, connection: Connection) -> list[Known]:
    """Return the user's facts, pending proposals and refusals, newest first.

    A doubted proposal that waits is left out, so that it cannot hide the day when it comes true.
    """
    owner, column = find_owner(scope, connection), proposals.c
    fields = column.name, final_value, column.said_at
    live = select(column.seq, facts.c.fact_key, *fields).select_from(current)
    undecided = select(column.seq, column.fact_key, *fields).filter_by(owner=owner, retracts=False)
    queries: dict[Literal["fact", "pending", "refused"], Select[*tuple[Any, ...]]] = {
        "fact": live.where(facts.c.owner == owner, is_live()),
        "pending": undecided.where(column.status.in_(_WAITING), ~column.doubted),
        "refused": undecided.where(column.status.in_(REFUSED)),
    }
    found = [
        Known(standing, *row)
        for standing, query in queries.items()
        for row in connection.execute(query.order_by(column.seq.desc()).limit(_MAX_KNOWN))
    ]
    return sorted(found, key=lambda each: -each.seq)


def queue(connection: Connection) -> tuple[int, int | None]:
    """Return how many proposals wait, and since when the oldest does. Reads a whole index."""
    query = select(func.count(), func.min(proposals.c.waiting_since)).where(is_waiting)
    size, since = connection.execute(query).one()
    return size, since


def _facts_of(request: pb.ListFactsRequest, connection: Connection) -> Select[Any]:
    query = select(facts.c.seq).where(facts.c.owner == find_owner(request.scope, connection))
    return query if request.include_expired else query.select_from(current).where(is_live())


def _read_page(
    request: pb.ListProposalsRequest | pb.ListFactsRequest, numbers: int
) -> tuple[int, list[int]]:
    """Return a page's size, and the numbers in its token. The first page has none."""
    if request.page_size < 0:
        raise invalid("page_size", "must not be negative")
    after = request.page_token.split(".") if request.page_token else []
    if len(after) not in (0, numbers) or not all(re.fullmatch("[0-9]{1,18}", n) for n in after):
        raise invalid("page_token", "must be a next_page_token of this RPC")
    return min(request.page_size or _PAGE_SIZE, _MAX_PAGE_SIZE), [int(n) for n in after]


def _page(
    query: Select[Any],
    order: Sequence[Column[Any]],
    request: pb.ListProposalsRequest | pb.ListFactsRequest,
    connection: Connection,
    *,
    backwards: bool = False,
) -> tuple[Sequence[Row[Any]], str]:
    """Return a page and the next one's token, which holds the last row's place in the order."""
    size, after = _read_page(request, len(order))
    if after:
        last = tuple(column.type.python_type(n) for column, n in zip(order, after, strict=True))
        query = query.where(tuple_(*order) < last if backwards else tuple_(*order) > last)
    query = query.order_by(*(column.desc() if backwards else column for column in order))
    found = connection.execute(query.limit(size + 1)).all()
    if len(found) <= size:
        return found, ""
    return found[:size], ".".join(str(int(getattr(found[size - 1], each.name))) for each in order)
