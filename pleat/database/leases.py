"""Leases let one task, on any replica, do a job that others would only repeat.

A lease saves work; it does not protect data. A holder that stalls for longer than `SECONDS` loses
its lease without being told, so what it writes must be right even if two tasks did the job.
Times come from the database's clock, so the replicas' clocks need not agree.
"""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator

import sqlalchemy as sa

from pleat.database.database import Database
from pleat.database.dialects import Now, insert
from pleat.database.tables import hashed, leases
from pleat.errors import PleatError

SECONDS = 9.0  # How long a killed holder keeps its lease.
_LONGEST_POLL = 0.25

_SECONDS_LEFT = sa.select(leases.c.expires_at - Now()).where(leases.c.name == sa.bindparam("name"))


@contextlib.asynccontextmanager
async def lease(database: Database, name: str | tuple[str, ...]) -> AsyncIterator[bool]:
    """Hold the lease for the block and yield True, or yield False if another task holds it."""
    key, holder = hashed(name), secrets.token_bytes(16)
    if await _is_held(database, key):
        yield False
        return

    def take(connection: sa.Connection) -> bool:
        connection.execute(leases.delete().where(leases.c.expires_at <= Now()))
        row = insert(connection, leases).values(name=key, holder=holder, expires_at=Now() + SECONDS)
        return connection.scalar(row.on_conflict_do_nothing().returning(leases.c.name)) is not None

    mine = (leases.c.name == key) & (leases.c.holder == holder)
    renewing = asyncio.create_task(_keep_renewing(database, mine))
    try:
        yield await database.write(take)
    finally:
        renewing.cancel()
        with contextlib.suppress(PleatError):  # The lease will expire.
            await database.write(lambda connection: connection.execute(leases.delete().where(mine)))


async def released(database: Database, name: str | tuple[str, ...]) -> None:
    """Wait until nobody holds the lease."""
    key, pause = hashed(name), 0.01
    while await _is_held(database, key):
        await asyncio.sleep(pause)
        pause = min(pause * 1.5, _LONGEST_POLL)


async def _is_held(database: Database, key: bytes) -> bool:
    (left,) = await database.peek_row(_SECONDS_LEFT, name=key) or (0,)
    if left > SECONDS + 1:  # The clock has stepped back, so start the lease's time again.
        await _renew(database, leases.c.name == key)
    return bool(left > 0)


async def _keep_renewing(database: Database, which: sa.ColumnElement[bool]) -> None:
    while True:
        await asyncio.sleep(SECONDS / 3)
        with contextlib.suppress(PleatError):  # The next renewal may still be in time.
            await _renew(database, which)


async def _renew(database: Database, which: sa.ColumnElement[bool]) -> None:
    renewal = leases.update().where(which).values(expires_at=Now() + SECONDS)
    await database.write(lambda connection: connection.execute(renewal))
