"""From the ledger's rows to the API's messages."""

from collections.abc import Iterable
from typing import Any

import msgspec
from google.protobuf.timestamp_pb2 import Timestamp
from sqlalchemy import ColumnElement, Row, func, select

from distill_service.ledger.runs import Run
from distill_service.ledger.tables import owners, proposals
from pleat.chat.v1 import chat_pb2 as chat
from pleat.distill.v1 import distill_pb2 as pb
from pleat.formats.json_fields import dump

_replaced = proposals.alias("replaced")
_replaced_value = select(func.coalesce(_replaced.c.edited_value, _replaced.c.value)).where(
    _replaced.c.seq == proposals.c.replaces,
    _replaced.c.status != pb.PROPOSAL_STATUS_REJECTED,
    _replaced.c.status != pb.PROPOSAL_STATUS_DISMISSED,
)

PROPOSALS = select(
    proposals,
    select(owners.c.user_id).where(owners.c.seq == proposals.c.owner).label("user_id"),
    _replaced_value.label("replaced_value"),
)


def in_batch(run: Run, batch: bytes) -> ColumnElement[bool]:
    return (
        (proposals.c.owner == run.owner)
        & (proposals.c.conversation_id == run.conversation_id)
        & (proposals.c.batch == batch)
    )


def proposal(row: Row[Any]) -> pb.Proposal:
    """From a row of `PROPOSALS`."""
    return pb.Proposal(
        id=row.id,
        name=row.name,
        value=row.value,
        confidence=row.confidence,
        turns=msgspec.json.decode(row.turns),
        evidence=load_evidence(row.evidence),
        grounded=row.grounded,
        status=row.status,
        replaces=row.replaced_value,
        scope=chat.Scope(tenant=row.tenant, user=row.user_id),
        conversation_id=row.conversation_id,
        model=row.model,
        created_at=_timestamp(row.created_at),
        decided_at=_timestamp(row.decided_at),
        reviewer=row.reviewer,
        note=row.note,
        edited_value=row.edited_value,
    )


def version(row: Row[Any]) -> pb.FactVersion:
    return pb.FactVersion(
        value=row.edited_value or row.value,
        reviewer=row.reviewer,
        at=_timestamp(row.decided_at),
        conversation_id=row.conversation_id,
        proposal_id=row.id,
    )


def dump_evidence(quotes: Iterable[pb.Evidence]) -> str:
    return dump([{"index": q.index, "role": q.role, "quote": q.quote} for q in quotes])


def load_evidence(text: str) -> list[pb.Evidence]:
    return [pb.Evidence(**fields) for fields in msgspec.json.decode(text)]


def _timestamp(microseconds: int | None) -> Timestamp | None:
    if microseconds is None:
        return None
    return Timestamp(seconds=microseconds // 1_000_000, nanos=microseconds % 1_000_000 * 1000)
