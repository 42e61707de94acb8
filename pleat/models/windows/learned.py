"""The limits that servers named in refusals: stored, shared by replicas, and expiring."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import sqlalchemy as sa
from cachetools import LRUCache

from pleat.database import Database, insert
from pleat.errors import PleatError

Limit = Literal["window", "max_output"]
MIGRATIONS = Path(__file__).parents[1] / "migrations"

_PLAUSIBLE = range(128, 50_000_001)
_CACHE_SECONDS = 1.0  # How long another replica's lesson takes to arrive here.

metadata = sa.MetaData()
_limits = sa.Table(
    "model_limits",
    metadata,
    sa.Column("endpoint", sa.Text, primary_key=True),
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("witness", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("tokens", sa.Integer, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),
)
_PLEAT = "pleat"
_CURRENT = (
    sa.select(_limits.c.kind, _limits.c.tokens)
    .where(
        _limits.c.endpoint == sa.bindparam("endpoint"),
        _limits.c.model == sa.bindparam("model"),
        sa.or_(_limits.c.witness == _PLEAT, _limits.c.witness == sa.bindparam("witness")),
        _limits.c.expires_at > sa.bindparam("now"),
    )
    .order_by(_limits.c.expires_at)  # The newest comes last, and wins.
)


class Key(NamedTuple):
    """`witness` is who saw the refusal. Every tenant believes Pleat, and itself."""

    endpoint: str
    model: str
    witness: str

    @classmethod
    def of(cls, endpoint: str, model: str, tenant: str | None) -> "Key":
        return cls(endpoint, model, _witness(tenant))


def plausible(window: object) -> bool:
    return isinstance(window, int) and window in _PLAUSIBLE


class LearnedLimits:
    """While the database is down, what this process knows is used: a refusal can teach it again."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._cache: LRUCache[Key, tuple[float, dict[str, int]]] = LRUCache(4096)
        self._changes = 0

    async def get(self, key: Key) -> dict[str, int]:
        fresh_until, limits = self._cache.get(key, (0.0, {}))
        if time.monotonic() < fresh_until:
            return limits
        changes = self._changes
        values = key._asdict() | {"now": time.time()}
        with suppress(PleatError):
            rows = await self._database.peek(lambda db: db.execute(_CURRENT, values).all())
            limits = {row.kind: row.tokens for row in rows}
        if changes == self._changes:
            self._cache[key] = time.monotonic() + _CACHE_SECONDS, limits
        return limits

    async def keep(self, key: Key, kind: Limit, tokens: int, seconds: float) -> None:
        now = time.time()
        lesson = {"tokens": tokens, "expires_at": now + seconds}

        def store(db: sa.Connection) -> None:
            db.execute(_limits.delete().where(_limits.c.expires_at < now))
            row = insert(db, _limits).values(**key._asdict(), kind=kind, **lesson)
            db.execute(row.on_conflict_do_update(index_elements=_limits.primary_key, set_=lesson))

        with suppress(PleatError):
            await self._database.write(store)
        self._changes += 1
        for other, (_, limits) in list(self._cache.items()):
            if other == key or (other[:2] == key[:2] and key.witness == _PLEAT):
                self._cache[other] = 0.0, limits | {kind: tokens}

    async def forget(self, tenant: str) -> None:
        theirs = _limits.delete().where(_limits.c.witness == _witness(tenant))
        await self._database.write(lambda db: db.execute(theirs).close())
        self._changes += 1
        self._cache.clear()


def _witness(tenant: str | None) -> str:
    return _PLEAT if tenant is None else f"tenant:{tenant}"
