"""Background work: measuring the queue for the metrics, and retention."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from functools import partial

from distill_service.ledger import deletion, listing
from distill_service.ledger.tables import now
from distill_service.metrics import Metrics
from pleat.database import Database
from pleat.logs import log

_MEASURE_SECONDS = 30  # Other replicas change the queue too.
_SWEEP_SECONDS = 600
_REST = 50  # Times as long as a measurement took, so that a huge queue is counted seldom.


class Upkeep:
    def __init__(self, database: Database, metrics: Metrics, retention_days: float | None) -> None:
        self.queue_changed = asyncio.Event()
        self._database = database
        self._metrics = metrics
        self._retention = (retention_days or 0) * 86_400

    async def run(self) -> None:
        await asyncio.gather(self._measure_forever(), self._sweep_forever())

    async def _measure_forever(self) -> None:
        while True:
            self.queue_changed.clear()
            started = time.monotonic()
            await _attempt(self._measure)
            await asyncio.sleep(min((time.monotonic() - started) * _REST, _MEASURE_SECONDS))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_MEASURE_SECONDS):
                    await self.queue_changed.wait()

    async def _sweep_forever(self) -> None:
        while self._retention:
            await _attempt(self._sweep)
            await asyncio.sleep(min(_SWEEP_SECONDS, self._retention))

    async def _measure(self) -> None:
        self._metrics.queue(*await self._database.read(listing.queue))

    async def _sweep(self) -> None:
        expire = partial(deletion.expire, now() - int(self._retention * 1_000_000))
        total = 0
        while count := await self._database.write(expire):
            total += count
            self._metrics.expired.inc(count)
            self.queue_changed.set()
        if total:
            await self._database.scrub()


async def _attempt(work: Callable[[], Awaitable[None]]) -> None:
    try:
        await work()
    except Exception as error:  # The next round tries again.
        log.warning("distill_upkeep_failed", error=type(error).__name__)
