"""A deadline that moves with every chunk of a stream."""

import asyncio
from collections.abc import Awaitable
from typing import Self, TypeVar

T = TypeVar("T")


class Patience:
    """`asyncio.timeout` sets and cancels a timer for each wait, a tenth of a chunk's whole cost.

    This keeps one timer, and looks at the deadline only when that fires.
    """

    def __init__(self, seconds: float) -> None:
        self._loop = asyncio.get_running_loop()
        self._deadline = self._loop.time() + seconds
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = 0.0
        self._waiter: asyncio.Task[object] | None = None
        self._expired = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._disarm()

    def renew(self, seconds: float) -> None:
        self._deadline = self._loop.time() + seconds

    def shorten(self, seconds: float) -> None:
        self._deadline = min(self._deadline, self._loop.time() + seconds)

    async def wait(self, awaitable: Awaitable[T]) -> T:
        """Raises TimeoutError. Only a task that is waiting here is ever interrupted."""
        if self._timer is None or self._deadline < self._timer_at:
            self._arm()
        task = self._waiter = asyncio.current_task(self._loop)
        try:
            return await awaitable
        except asyncio.CancelledError:
            if self._expired and task and not task.uncancel():
                raise TimeoutError from None
            raise
        finally:
            self._waiter = None

    def _disarm(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _arm(self) -> None:
        self._disarm()
        self._timer_at = self._deadline
        self._timer = self._loop.call_at(self._deadline, self._check)

    def _check(self) -> None:
        self._timer = None
        if self._waiter and self._deadline > self._timer_at:
            self._arm()
        elif self._waiter:
            self._expired = True
            self._waiter.cancel()
