"""Records which messages have been read, and stores candidates as pending proposals."""

import uuid
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, Row, Select, select

from distill_service.core.keys import digest, name_key
from distill_service.core.matching import Candidate
from distill_service.core.transcript import Turn
from distill_service.ledger import rows
from distill_service.ledger.tables import (
    REFUSED,
    current,
    facts,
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

_KEYS_PER_QUERY = 1000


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
    for row in _find_marks(find_owner(job.scope, connection), job, list(indexes), connection):
        if row.capped_at is None or row.capped_at >= job.cap:
            del indexes[row.mark]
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
    best = sorted(candidates, key=lambda each: each.rank)
    # A message gives a fact once, so what was forgotten or has expired does not come back.
    gives = [
        {digest(turn.identity, each.key) for turn in each.support.sources if turn.index in unread}
        for each in best
    ]
    given = {row.mark for row in _find_marks(owner, job, set().union(*gives), connection)}
    taken = _taken(owner, best, connection)
    earlier = select(proposals.c.doubted, ~proposals.c.grounded).where(_in_batch(owner, job))
    ranks = Counter(map(tuple, connection.execute(earlier)))

    fates, kept, gave = Counter[str](), list[Candidate](), set[bytes]()
    for candidate, its_marks in zip(best, gives, strict=True):
        fate = candidate.withheld or taken.get(candidate.key) or (its_marks <= given and "known")
        # Worse ones that a failed call left behind take no place from those that its retry finds.
        if not fate and sum(n for rank, n in ranks.items() if rank <= candidate.rank) >= job.cap:
            fates["capped"] += 1
            continue
        if not fate:
            kept.append(candidate)
            taken[candidate.key] = "known"
            ranks[candidate.rank] += 1
        gave |= its_marks
        fates[fate or "stored"] += 1

    _insert(owner, job, kept, connection)
    _set_marks(owner, job, gave, None, connection)
    done = {job.read_mark(turn) for turn in read if turn.index in unread}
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


def _taken(owner: int, candidates: Sequence[Candidate], connection: Connection) -> dict[bytes, str]:
    """Return why each stored key is withheld. Some may have arrived while the model was asked."""
    keys = [each.key for each in candidates]
    confirmed = {each.key for each in candidates if each.check == pb.CHECK_CONFIRMED}
    theirs = select(proposals).filter_by(owner=owner)
    reasons = {
        row.fact_key: "refused_before" if row.status in REFUSED else "known"
        for row in _having(theirs, proposals.c.fact_key, keys, connection)
        # A doubted twin gives way: "Should I move to Bath?" was followed by "I moved to Bath".
        if not (row.waiting_since and row.doubted and row.fact_key in confirmed)
    }
    live = select(facts.c.fact_key).select_from(current).where(facts.c.owner == owner, is_live())
    return reasons | {key: "known" for (key,) in _having(live, facts.c.fact_key, keys, connection)}


def _insert(owner: int, job: Job, kept: Sequence[Candidate], connection: Connection) -> None:
    if not kept:
        return
    unchecked = {name_key(each.proposal.name) for each in kept if not each.check}
    namesakes = _namesakes(owner, job, unchecked, connection)
    gave_way = proposals.c.fact_key.in_([each.key for each in kept])
    connection.execute(proposals.delete().filter_by(owner=owner).where(gave_way))
    connection.execute(proposals.insert(), [_row(owner, job, each, namesakes) for each in kept])


def _namesakes(owner: int, job: Job, names: set[bytes], connection: Connection) -> dict[bytes, int]:
    """Return what an unchecked value would replace: its name's newest fact, or else pending one."""
    older = select(proposals.c.name_key, proposals.c.seq).order_by(proposals.c.seq)
    older = older.where(proposals.c.batch != job.batch, proposals.c.said_at <= job.said_at)
    pending = older.where(proposals.c.owner == owner, is_waiting, ~proposals.c.retracts)
    live = older.select_from(current).where(facts.c.owner == owner, is_live())
    return {
        row.name_key: row.seq
        for query, column in ((pending, proposals.c.name_key), (live, facts.c.name_key))
        for row in _having(query, column, names, connection)
    }


def _row(owner: int, job: Job, candidate: Candidate, namesakes: dict[bytes, int]) -> dict[str, Any]:
    proposal, moment = candidate.proposal, now()
    related = candidate.replaces.seq if candidate.replaces else None
    replaces = related if candidate.check else namesakes.get(name_key(proposal.name))
    evidence = [
        pb.Evidence(index=turn.index, role=turn.role, speaker=turn.speaker, quote=turn.text)
        for turn in candidate.support.quotes
    ]
    return {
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
        "replaces": replaces,
        "said_at": job.said_at,
        "created_at": moment,
        "waiting_since": moment,
    }


def _find_marks(
    owner: int, job: Job, wanted: Iterable[bytes], connection: Connection
) -> Iterator[Row[Any]]:
    query = select(marks).filter_by(owner=owner, conversation_id=job.conversation_id)
    return _having(query, marks.c.mark, wanted, connection)


def _having(
    query: Select[Any], column: Column[bytes], keys: Iterable[bytes], connection: Connection
) -> Iterator[Row[Any]]:
    """Yield the query's rows that have one of the keys, however many those are."""
    wanted = list(keys)
    for start in range(0, len(wanted), _KEYS_PER_QUERY):
        some = wanted[start : start + _KEYS_PER_QUERY]
        yield from connection.execute(query.where(column.in_(some)))


def _set_marks(
    owner: int, job: Job, new: set[bytes], capped_at: int | None, connection: Connection
) -> None:
    if new:
        upsert = insert(connection, marks).on_conflict_do_update(
            index_elements=marks.primary_key, set_={"capped_at": capped_at}
        )
        row = {"owner": owner, "conversation_id": job.conversation_id, "capped_at": capped_at}
        connection.execute(upsert, [{**row, "mark": mark} for mark in new])
