"""Keeps a call that began before a Forget from storing anything after it.

Forgets are numbered in the order in which they commit. A call reads the latest number, its
*fence*, when it starts. Before each write it checks that no later Forget covers its key, which
works even for a conversation that has no row yet.

A key is `(service, tenant, user, conversation)`, and a Forget's target is any start of a key.
"""

import asyncio
from collections.abc import Callable
from typing import TypeVar

import sqlalchemy as sa

from pleat.database.database import Database
from pleat.database.dialects import Now, lock, try_shared_locks
from pleat.database.tables import forgets, hashed
from pleat.errors import PleatError, Reason

T = TypeVar("T")
KEPT_SECONDS = 24 * 3600  # A Forget stays in the log for longer than any call runs.
_NUMBERING_LOCK = b"forgets"

# A column for any SELECT, so that a call can read its fence and its data in one statement.
FENCE = sa.select(sa.func.coalesce(sa.func.max(forgets.c.number), 0)).scalar_subquery()
_OLDEST = sa.select(sa.func.min(forgets.c.number)).correlate(None)
_OVERTAKEN = sa.select(
    sa.exists().where(
        forgets.c.number > sa.bindparam("fence"),
        forgets.c.target.in_(sa.bindparam("targets", expanding=True)),
    )
    # The log no longer reaches back to the fence, so the call may have missed a Forget.
    | (_OLDEST.scalar_subquery() - 1 > sa.bindparam("fence"))
)


def read_fence(connection: sa.Connection) -> int:
    """Return the fence. Read it before, or together with, anything that the call will build on."""
    return int(connection.execute(sa.select(FENCE)).scalar_one())


def check_fence(connection: sa.Connection, key: tuple[str, ...], fence: int) -> None:
    """Raise `SUPERSEDED` if a Forget that covers the key is running, or ran after the fence.

    Call it first in a write. A Forget that starts later waits for that write, and then deletes it.
    """
    targets = [hashed(key[:length]) for length in range(1, len(key) + 1)]
    # Waiting for a long Forget would only fail later, and take a thread from the other tenants.
    if not try_shared_locks(connection, targets) or connection.scalar(
        _OVERTAKEN, {"fence": fence, "targets": targets}
    ):
        raise PleatError(Reason.SUPERSEDED, "A Forget overtook this call, so nothing was stored.")


async def forget(
    database: Database, target: tuple[str, ...], delete: Callable[[sa.Connection], T]
) -> T:
    """Run `delete`, stop running calls from writing under the target, and scrub the files.

    All of it happens even if the caller is cancelled. If `delete` raises, no call is stopped.
    """

    def run(connection: sa.Connection) -> T:
        lock(connection, hashed(target))
        result = delete(connection)
        _log(connection, hashed(target))
        return result

    async def run_and_scrub() -> T:
        try:
            return await database.write(run, bulk=True)
        finally:  # Even if nothing was found: this may be the retry of a scrub that failed.
            await database.scrub()

    return await asyncio.shield(run_and_scrub())


def _log(connection: sa.Connection, target: bytes) -> None:
    # All Forgets share this lock, so it is taken last and held only while they commit.
    lock(connection, _NUMBERING_LOCK)
    number = read_fence(connection) + 1
    connection.execute(forgets.insert().values(number=number, target=target, ran_at=Now()))
    oldest_recent = _OLDEST.where(forgets.c.ran_at > Now() - KEPT_SECONDS).scalar_subquery()
    connection.execute(forgets.delete().where(forgets.c.number < oldest_recent))
