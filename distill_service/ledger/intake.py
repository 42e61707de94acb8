"""What has been read, and which candidates become pending."""

import uuid
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, func, select

from distill_service.distiller import Proposal
from distill_service.evidence import Support
from distill_service.ledger import rows
from distill_service.ledger.decisions import REFUSED, rival
from distill_service.ledger.runs import Run, hold
from distill_service.ledger.tables import facts, marks, now, proposals
from distill_service.transcript import Turn
from distill_service.wording import digest, fact_key, name_key, terms
from pleat.database import insert
from pleat.distill.v1 import distill_pb2 as pb
from pleat.formats.json_fields import dump

_MARKS_PER_QUERY = 1000
_SENTENCE_TERMS = 8


@dataclass(frozen=True)
class Job:
    """`batch` stands for the user's side of the transcript, and the instructions."""

    run: Run
    batch: bytes
    instructions: str
    model: str
    cap: int

    def read_mark(self, turn: Turn) -> bytes:
        return digest(turn.identity, "read", self.instructions)


@dataclass(frozen=True)
class Candidate:
    proposal: Proposal
    support: Support


def unread(job: Job, turns: Sequence[Turn], connection: Connection) -> set[int]:
    """The indexes of those that were never read, or were read under a lower cap that bit."""
    indexes = {job.read_mark(turn): turn.index for turn in turns}
    for mark, capped_at in _find_marks(job.run, list(indexes), connection).items():
        if capped_at is None or capped_at >= job.cap:
            del indexes[mark]
    return set(indexes.values())


def add(
    job: Job,
    candidates: Sequence[Candidate],
    unread: Container[int],
    finished: Sequence[Turn],
    capped: bool,
    connection: Connection,
) -> Counter[str]:
    """Store one part's candidates and mark it as read. Counts what became of each."""
    hold(job.run, connection)
    in_batch = select(func.count()).where(rows.in_batch(job.run, job.batch))
    room = job.cap - connection.execute(in_batch).scalar_one()
    fates: Counter[str] = Counter()
    for candidate in candidates:
        fates[_admit(job, candidate, unread, fates["stored"] < room, connection)] += 1
    read = [job.read_mark(turn) for turn in finished if turn.index in unread]
    _set_marks(job.run, read, job.cap if capped or fates["capped"] else None, connection)
    return fates


def _admit(
    job: Job, candidate: Candidate, unread: Container[int], has_room: bool, connection: Connection
) -> str:
    run, proposal, support = job.run, candidate.proposal, candidate.support
    key = fact_key(proposal.name, proposal.value)
    # A message gives a fact once, so what was forgotten or has expired does not come back.
    gave = [digest(turn.identity, key) for turn in support.sources if turn.index in unread]
    fate = _earlier_fate(run.owner, key, proposal.value, connection)
    if not fate and len(_find_marks(run, gave, connection)) == len(gave):
        fate = "known"
    if not fate and not has_room:
        return "capped"
    _set_marks(run, gave, None, connection)
    if fate:
        return fate
    name, moment = name_key(proposal.name), now()
    connection.execute(
        proposals.insert(),
        {
            "id": uuid.uuid4().hex,
            "owner": run.owner,
            "tenant": run.tenant,
            "conversation_id": run.conversation_id,
            "batch": job.batch,
            "name_key": name,
            "fact_key": key,
            "name": proposal.name,
            "value": proposal.value,
            "confidence": proposal.confidence,
            "turns": dump(proposal.turns or []),
            "evidence": rows.dump_evidence(support.quotes),
            "grounded": support.grounded,
            "model": job.model,
            "status": pb.PROPOSAL_STATUS_PENDING,
            "replaces": rival(run.owner, name, job.batch, connection),
            "created_at": moment,
            "waiting_since": moment,
        },
    )
    return "stored"


def _earlier_fate(owner: int, key: bytes, value: str, connection: Connection) -> str | None:
    """For the same key it only names the reason: a duplicate would break a unique index."""
    if connection.scalar(select(facts.c.seq).filter_by(owner=owner, fact_key=key)):
        return "known"
    status = connection.scalar(select(proposals.c.status).filter_by(owner=owner, fact_key=key))
    if status is not None:
        return "refused_before" if status in REFUSED else "known"
    return "refused_before" if _refused_under_another_name(owner, value, connection) else None


def _refused_under_another_name(owner: int, value: str, connection: Connection) -> bool:
    """A short value means something else under another name. A whole sentence does not."""
    if len(terms(value)) < _SENTENCE_TERMS:
        return False
    same = select(proposals.c.seq).filter_by(owner=owner, value=value)
    return connection.scalar(same.where(proposals.c.status.in_(REFUSED)).limit(1)) is not None


def _find_marks(run: Run, wanted: list[bytes], connection: Connection) -> dict[bytes, int | None]:
    query = select(marks.c.mark, marks.c.capped_at).filter_by(
        owner=run.owner, conversation_id=run.conversation_id
    )
    return {
        row.mark: row.capped_at
        for start in range(0, len(wanted), _MARKS_PER_QUERY)
        for row in connection.execute(
            query.where(marks.c.mark.in_(wanted[start : start + _MARKS_PER_QUERY]))
        )
    }


def _set_marks(run: Run, new: list[bytes], capped_at: int | None, connection: Connection) -> None:
    if new:
        upsert = insert(connection, marks).on_conflict_do_update(
            index_elements=marks.primary_key, set_={"capped_at": capped_at}
        )
        row = {"owner": run.owner, "conversation_id": run.conversation_id, "capped_at": capped_at}
        connection.execute(upsert, [{**row, "mark": mark} for mark in new])
