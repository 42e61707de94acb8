"""Converts between the ledger's rows and the API's messages."""

from collections.abc import Iterable
from typing import Any

import msgspec
from google.protobuf.timestamp_pb2 import Timestamp
from sqlalchemy import Row, func, select

from distill_service.ledger.tables import BY_HAND, REFUSED, owners, proposals
from pleat.chat.v1 import chat_pb2 as chat
from pleat.distill.v1 import distill_pb2 as pb
from pleat.formats.json_fields import dump

_replaced = proposals.alias("replaced")
_is_replaced = (
    (_replaced.c.seq == proposals.c.replaces)
    & _replaced.c.status.not_in(REFUSED)
    # An approval replaced nothing if the other value was not a fact at the time.
    & (
        proposals.c.fact.is_(None)
        | (_replaced.c.fact == proposals.c.fact)
        & (_replaced.c.decided_at <= proposals.c.decided_at)
    )
)

PROPOSALS = select(
    proposals,
    select(owners.c.user_id).where(owners.c.seq == proposals.c.owner).label("user_id"),
    _replaced.c.name.label("replaced_name"),
    func.coalesce(_replaced.c.edited_value, _replaced.c.value).label("replaced_value"),
).outerjoin_from(proposals, _replaced, _is_replaced)


def proposal(row: Row[Any]) -> pb.Proposal:
    """Convert a row of `PROPOSALS`."""
    check = pb.CHECK_DOUBTED if row.doubted else pb.CHECK_CONFIRMED
    return pb.Proposal(
        id=row.id,
        name=row.name,
        value=row.value,
        confidence=row.confidence,
        turns=msgspec.json.decode(row.turns),
        evidence=load_evidence(row.evidence),
        grounded=row.grounded,
        check=check if row.checked else pb.CHECK_UNSPECIFIED,
        status=row.status,
        replaces=row.replaced_value,
        replaces_name=row.replaced_name,
        retracts=row.retracts,
        scope=chat.Scope(tenant=row.tenant, user=row.user_id),
        conversation_id=row.conversation_id,
        model=row.model,
        said_at=_timestamp(row.said_at),
        created_at=_timestamp(row.created_at),
        decided_at=_timestamp(row.decided_at),
        reviewer=row.reviewer,
        note=row.note,
        edited_value=row.edited_value,
    )


def fact(fact_id: str, history: list[Row[Any]]) -> pb.Fact:
    """Convert a fact's rows of `proposals`, of which the current one is last."""
    last = history[-1]
    return pb.Fact(
        id=fact_id,
        name=last.name,
        value=value(last),
        expires_at=_timestamp(last.expires_at),
        history=map(_version, history),
    )


def value(row: Row[Any]) -> str:
    """Return a proposal's value, as the reviewer left it."""
    return str(row.edited_value or row.value)


def dump_evidence(quotes: Iterable[pb.Evidence]) -> str:
    return dump([{field.name: value for field, value in quote.ListFields()} for quote in quotes])


def load_evidence(text: str) -> list[pb.Evidence]:
    return [pb.Evidence(**fields) for fields in msgspec.json.decode(text)]


def _version(row: Row[Any]) -> pb.FactVersion:
    return pb.FactVersion(
        value=value(row),
        proposed_value=row.edited_value and row.value,
        retracts=row.retracts,
        expires_at=_timestamp(row.expires_at),
        reviewer=row.reviewer,
        at=_timestamp(row.decided_at),
        said_at=_timestamp(row.said_at),
        conversation_id=row.conversation_id,
        proposal_id="" if row.status == BY_HAND else row.id,
        model=row.model,
    )


def _timestamp(microseconds: int | None) -> Timestamp | None:
    if microseconds is None:
        return None
    return Timestamp(seconds=microseconds // 1_000_000, nanos=microseconds % 1_000_000 * 1000)
