"""Records which messages have been read, and stores candidates as pending proposals."""

import uuid
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, select

from distill_service.core.keys import digest, name_key
from distill_service.core.matching import Candidate
from distill_service.core.transcript import Turn
from distill_service.ledger import facts, rows, tables
from distill_service.ledger.tables import (
    REFUSED,
    fence_key,
    find_owner,
    is_live,
    is_waiting,
    make_owner,
    marks,
    now,
    proposals,
)
from pleat.chat.v1 import chat_pb2 as chat
from pleat.database import insert
from pleat.database.forgetting import check_fence
from pleat.distill.v1 import distill_pb2 as pb
from pleat.formats.json_fields import dump

_MARKS_PER_QUERY = 1000


@dataclass(frozen=True)
class Job:
    """One call of Propose."""

    scope: chat.Scope
    conversation_id: str
    batch: bytes  # A digest of the user's side of the transcript, and of the instructions.
    instructions: str
    model: str
    cap: int
    said_at: int
    fence: int

    def read_mark(self, turn: Turn) -> bytes:
        return digest(turn.identity, "read", self.instructions)


def unread(job: Job, turns: Sequence[Turn], connection: Connection) -> set[int]:
    """Return the indexes of the turns that were never read, or were read under a lower cap."""
    indexes = {job.read_mark(turn): turn.index for turn in turns}
    owner = find_owner(job.scope, connection)
    for mark, capped_at in _find_marks(owner, job, list(indexes), connection).items():
        if capped_at is None or capped_at >= job.cap:
            del indexes[mark]
    return set(indexes.values())


def add(
    job: Job,
    candidates: Sequence[Candidate],
    read: Sequence[Turn],
    unread: Container[int],
    capped: bool,
    connection: Connection,
) -> Counter[str]:
    """Store the best candidates, mark the turns as read, and count what became of each."""
    check_fence(connection, fence_key(job.scope, job.conversation_id), job.fence)
    owner = make_owner(job.scope, connection)
    earlier = select(proposals.c.doubted, ~proposals.c.grounded).where(_in_batch(owner, job))
    ranks = Counter(map(tuple, connection.execute(earlier)))
    fates: Counter[str] = Counter()
    for candidate in sorted(candidates, key=lambda each: each.rank):
        # A message gives a fact once, so what was forgotten or has expired does not come back.
        sources = [turn for turn in candidate.support.sources if turn.index in unread]
        gave = [digest(turn.identity, candidate.key) for turn in sources]
        fate = candidate.withheld or _earlier_fate(owner, candidate, connection)
        if not fate and len(_find_marks(owner, job, gave, connection)) == len(gave):
            fate = "known"
        # Worse ones that a failed call left behind take no place from those that its retry finds.
        if not fate and sum(n for rank, n in ranks.items() if rank <= candidate.rank) >= job.cap:
            fates["capped"] += 1
            continue
        if not fate:
            _insert(owner, job, candidate, connection)
            ranks[candidate.rank] += 1
        _set_marks(owner, job, gave, None, connection)
        fates[fate or "stored"] += 1
    done = [job.read_mark(turn) for turn in read if turn.index in unread]
    _set_marks(owner, job, done, job.cap if capped or fates["capped"] else None, connection)
    return fates


def waiting(job: Job, connection: Connection) -> list[pb.Proposal]:
    """Return the undecided proposals that this transcript gave, best first."""
    query = rows.PROPOSALS.where(_in_batch(find_owner(job.scope, connection), job))
    found = sorted(connection.execute(query), key=lambda r: (r.doubted, not r.grounded, r.seq))
    return [rows.proposal(row) for row in found if row.waiting_since]


def _in_batch(owner: int, job: Job) -> ColumnElement[bool]:
    return (
        (proposals.c.owner == owner)
        & (proposals.c.conversation_id == job.conversation_id)
        & (proposals.c.batch == job.batch)
    )


def _earlier_fate(owner: int, candidate: Candidate, connection: Connection) -> str | None:
    """Look again for the same name and value, which may have arrived while the model was asked."""
    key = candidate.key
    if facts.find(owner, (tables.facts.c.fact_key == key) & is_live(), connection):
        return "known"
    twin = connection.execute(select(proposals).filter_by(owner=owner, fact_key=key)).first()
    if twin and twin.status in REFUSED:
        return "refused_before"
    comes_true = twin and twin.doubted and candidate.check == pb.CHECK_CONFIRMED
    return "known" if twin and not comes_true else None


def _insert(owner: int, job: Job, candidate: Candidate, connection: Connection) -> None:
    proposal, moment = candidate.proposal, now()
    replaces = candidate.replaces and candidate.replaces.seq
    evidence = [
        pb.Evidence(index=turn.index, role=turn.role, speaker=turn.speaker, quote=turn.text)
        for turn in candidate.support.quotes
    ]
    row = {
        "id": uuid.uuid4().hex,
        "owner": owner,
        "tenant": job.scope.tenant,
        "conversation_id": job.conversation_id,
        "batch": job.batch,
        "name_key": name_key(proposal.name),
        "fact_key": candidate.key,
        "name": proposal.name,
        "value": proposal.value,
        "confidence": proposal.confidence,
        "turns": dump(proposal.turns or []),
        "evidence": rows.dump_evidence(evidence),
        "grounded": candidate.grounded,
        "checked": bool(candidate.check),
        "doubted": candidate.check == pb.CHECK_DOUBTED,
        "retracts": candidate.retracts,
        "model": job.model,
        "status": pb.PROPOSAL_STATUS_PENDING,
        "replaces": replaces
        if candidate.check
        else _namesake(owner, job, proposal.name, connection),
        "said_at": job.said_at,
        "created_at": moment,
        "waiting_since": moment,
    }
    # A doubted twin gives way: "Should I move to Bath?" was followed by "I moved to Bath".
    connection.execute(proposals.delete().filter_by(owner=owner, fact_key=candidate.key))
    connection.execute(proposals.insert(), row)


def _namesake(owner: int, job: Job, name: str, connection: Connection) -> int | None:
    """Return what an unchecked value would replace: the name's newest fact, or else pending one."""
    older = (proposals.c.batch != job.batch) & (proposals.c.said_at <= job.said_at)
    key = name_key(name)
    if fact := facts.find(owner, (tables.facts.c.name_key == key) & older & is_live(), connection):
        return int(fact.seq)
    pending = select(proposals.c.seq).filter_by(owner=owner, name_key=key, retracts=False)
    newest = pending.where(is_waiting, older).order_by(proposals.c.seq.desc()).limit(1)
    seq: int | None = connection.scalar(newest)
    return seq


def _find_marks(
    owner: int, job: Job, wanted: list[bytes], connection: Connection
) -> dict[bytes, int | None]:
    query = select(marks.c.mark, marks.c.capped_at).filter_by(
        owner=owner, conversation_id=job.conversation_id
    )
    return {
        row.mark: row.capped_at
        for start in range(0, len(wanted), _MARKS_PER_QUERY)
        for row in connection.execute(
            query.where(marks.c.mark.in_(wanted[start : start + _MARKS_PER_QUERY]))
        )
    }


def _set_marks(
    owner: int, job: Job, new: list[bytes], capped_at: int | None, connection: Connection
) -> None:
    if new:
        upsert = insert(connection, marks).on_conflict_do_update(
            index_elements=marks.primary_key, set_={"capped_at": capped_at}
        )
        row = {"owner": owner, "conversation_id": job.conversation_id, "capped_at": capped_at}
        connection.execute(upsert, [{**row, "mark": mark} for mark in new])
