"""The limits that servers named in rejections: stored, shared by replicas, and on probation.

A limit first lasts a minute. Each time that it ends and the server names it again, it lasts four
times as long. A larger request that succeeds erases it, and its history too.
"""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import sqlalchemy as sa
from cachetools import LRUCache

from pleat.database import Database, insert
from pleat.errors import PleatError

Kind = Literal["window", "max_output"]
MIGRATIONS = Path(__file__).parents[1] / "migrations"
PROBATION_SECONDS = 60.0

_GROWTH = 4
_HISTORY_SECONDS = 86_400  # How long an ended limit still counts as named before.
_CLOCK_SKEW = 10.0  # Between replicas.
_CACHE_SECONDS = 1.0  # How long another replica's limit takes to arrive here.
_PLEAT = "pleat"

metadata = sa.MetaData()
_limits = sa.Table(
    "model_limits",
    metadata,
    sa.Column("endpoint", sa.Text, primary_key=True),
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("witness", sa.Text, primary_key=True),  # Pleat, for all tenants, or one tenant.
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("tokens", sa.Integer, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),
    sa.Column("seconds", sa.Double),
)


class Key(NamedTuple):
    """A limit with no `tenant` applies to all tenants. Any other applies to that one alone."""

    endpoint: str
    model: str
    tenant: str | None

    @property
    def witness(self) -> str:
        return _PLEAT if self.tenant is None else f"tenant:{self.tenant}"


class Limit(NamedTuple):
    witness: str
    kind: str
    tokens: int
    expires_at: float
    seconds: float | None

    def holds(self, now: float) -> bool:
        """A limit from the future does not hold: the clock has stepped back since."""
        return 0 < self.expires_at - now <= (self.seconds or math.inf) + _CLOCK_SKEW


_OF_MODEL = _limits.c.endpoint == sa.bindparam("at"), _limits.c.model == sa.bindparam("name")
_VISIBLE = sa.select(*(_limits.c[name] for name in Limit._fields)).where(
    *_OF_MODEL, sa.or_(_limits.c.witness == _PLEAT, _limits.c.witness == sa.bindparam("by"))
)


class LearnedLimits:
    """While the database is down, this process goes on with what it knows and learns."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._cache: LRUCache[Key, tuple[float, Sequence[Limit]]] = LRUCache(4096)
        self._changes = 0

    async def get(self, key: Key) -> dict[str, int]:
        """Return the lowest limit of each kind that holds for the key's tenant."""
        lowest: dict[str, int] = {}
        for limit in await self._known(key):
            if limit.holds(time.time()):
                lowest[limit.kind] = min(limit.tokens, lowest.get(limit.kind, limit.tokens))
        return lowest

    async def keep(self, key: Key, kind: Kind, tokens: int, longest: float) -> None:
        """Store a limit that the server has just named, for `longest` seconds at most."""
        now, seconds = time.time(), PROBATION_SECONDS
        for old in await self._known(key):
            if old[:2] == (key.witness, kind) and abs(old.tokens - tokens) * 10 <= tokens:
                if old.holds(now) and old.tokens <= tokens:
                    return  # Calls that were in flight together are one piece of evidence.
                if old.expires_at <= now < old.expires_at + _HISTORY_SECONDS:
                    seconds = _GROWTH * (old.seconds or seconds)
        seconds = min(seconds, longest)
        new = Limit(key.witness, kind, tokens, now + seconds, seconds)

        def store(db: sa.Connection) -> None:
            db.execute(_limits.delete().where(_limits.c.expires_at < now - _HISTORY_SECONDS))
            row = new._asdict()
            adding = insert(db, _limits).values(endpoint=key.endpoint, model=key.model, **row)
            db.execute(adding.on_conflict_do_update(index_elements=_limits.primary_key, set_=row))

        await self._replace(key, new, [new], store)

    async def refute(self, key: Key, kind: Kind, tokens: float, *, shared: bool) -> None:
        """Erase the tenant's limits below `tokens` and, if `shared`, those of all tenants.

        Every reply ends with this, so it waits for the database only to erase something.
        """
        cached = self._cache.get(key)
        for old in cached[1] if cached else await self._known(key):
            if old.kind == kind and old.tokens < tokens and (shared or old.witness != _PLEAT):
                await self._erase(key, old)

    async def forget(self, tenant: str) -> None:
        theirs = _limits.delete().where(_limits.c.witness == Key("", "", tenant).witness)
        await self._database.write(lambda db: db.execute(theirs).close())
        self._changes += 1
        self._cache.clear()

    async def _known(self, key: Key) -> Sequence[Limit]:
        """Return the limits that the key's tenant may see, ended ones included."""
        fresh_until, limits = self._cache.get(key, (0.0, ()))
        if time.monotonic() < fresh_until:
            return limits
        changes = self._changes
        values = {"at": key.endpoint, "name": key.model, "by": key.witness}
        with suppress(PleatError):
            rows = await self._database.peek(lambda db: db.execute(_VISIBLE, values).all())
            limits = [Limit(*row) for row in rows]
        if changes == self._changes:
            self._cache[key] = time.monotonic() + _CACHE_SECONDS, limits
        return limits

    async def _erase(self, key: Key, old: Limit) -> None:
        same = _limits.c.witness == old.witness, _limits.c.kind == old.kind
        erasing = _limits.delete().where(*_OF_MODEL, *same)
        values = {"at": key.endpoint, "name": key.model}
        await self._replace(key, old, [], lambda db: db.execute(erasing, values).close())

    async def _replace(
        self, key: Key, old: Limit, new: list[Limit], write: Callable[[sa.Connection], None]
    ) -> None:
        """Replace the limit with `old`'s witness and kind, in the database and in the cache."""
        with suppress(PleatError):
            await self._database.write(write)
        self._changes += 1
        for other, (_, limits) in list(self._cache.items()):
            if other[:2] == key[:2] and old.witness in (_PLEAT, other.witness):
                self._cache[other] = 0.0, [each for each in limits if each[:2] != old[:2]] + new
