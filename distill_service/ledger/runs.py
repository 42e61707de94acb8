"""The Proposes that are running, on every replica.

Each has a row from its start. Calls for one conversation go in the order of their rows, so a
twin finds the work done. Forget deletes the rows, and a call without one may store nothing.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial

from sqlalchemy import Connection, select

from distill_service.ledger.tables import now, owners, runs
from distill_service.wording import digest
from pleat.chat.v1 import chat_pb2 as chat
from pleat.database import Database, insert
from pleat.errors import PleatError, Reason

LEASE_SECONDS = 6  # How long the row of a killed process holds up the next call.
_MAX_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Run:
    seq: int
    owner: int
    tenant: str
    conversation_id: str
    queue: bytes


@contextlib.asynccontextmanager
async def turn_to_run(database: Database, conversation: chat.Conversation) -> AsyncIterator[Run]:
    # With no id, any hint will do that is the same for twins: a clash only makes a call wait.
    queue = digest(conversation.id or str([len(m.content) for m in conversation.messages[-16:]]))
    run = await database.write(partial(_begin, conversation.scope, conversation.id, queue))
    renewal = asyncio.create_task(_keep_alive(database, run))
    try:
        pause = 0.01
        while not await database.peek(partial(_is_first, run)):
            pause = min(pause * 1.5, _MAX_POLL_SECONDS)
            await asyncio.sleep(pause)
        yield run
    finally:
        renewal.cancel()
        with contextlib.suppress(PleatError):  # The lease will run out.
            await database.write(lambda c: c.execute(runs.delete().where(runs.c.seq == run.seq)))


def hold(run: Run, connection: Connection) -> None:
    """Keep Forget and reviewers out of the scope until the transaction ends."""
    connection.execute(select(owners.c.seq).where(owners.c.seq == run.owner).with_for_update())
    if not connection.scalar(select(runs.c.seq).where(runs.c.seq == run.seq)):
        raise _superseded()


def _begin(scope: chat.Scope, conversation_id: str, queue: bytes, connection: Connection) -> Run:
    owner: int = connection.execute(
        insert(connection, owners)
        .values(tenant=scope.tenant, user_id=scope.user)
        # An update that changes nothing, for its lock and its result.
        .on_conflict_do_update(index_elements=["tenant", "user_id"], set_={"user_id": scope.user})
        .returning(owners.c.seq)
    ).scalar_one()
    seq: int = connection.execute(
        runs.insert().returning(runs.c.seq),
        {"owner": owner, "conversation_id": conversation_id, "queue": queue, **_lease()},
    ).scalar_one()
    return Run(seq, owner, scope.tenant, conversation_id, queue)


def _is_first(run: Run, connection: Connection) -> bool:
    alive = (runs.c.seq == run.seq) | ((runs.c.seq < run.seq) & (runs.c.expires_at > now()))
    queue = connection.scalars(
        select(runs.c.seq).where(runs.c.owner == run.owner, runs.c.queue == run.queue, alive)
    ).all()
    if run.seq not in queue:
        raise _superseded()
    return len(queue) == 1


async def _keep_alive(database: Database, run: Run) -> None:
    mine = runs.update().where(runs.c.seq == run.seq)
    while True:
        await asyncio.sleep(LEASE_SECONDS / 3)
        with contextlib.suppress(PleatError):  # At worst a twin asks the model too.
            await database.write(lambda connection: connection.execute(mine, _lease()))


def _lease() -> dict[str, int]:
    return {"expires_at": now() + LEASE_SECONDS * 1_000_000}


def _superseded() -> PleatError:
    return PleatError(Reason.SUPERSEDED, "A Forget overtook this call, so it stored nothing more.")
