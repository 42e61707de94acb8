"""A stream's deadline, which moves with every chunk."""

import asyncio
from types import TracebackType


class Deadline:
    """Raises `TimeoutError` from a `with` block that is still waiting when the time `at` comes.

    `asyncio.timeout` sets and cancels a timer for each wait, which is a sixth of a chunk's cost.
    This keeps one timer for all the waits, and reads `at` again when that timer fires.
    """

    def __init__(self, at: float) -> None:
        self.at = at
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = at
        self._waiting: asyncio.Task[object] | None = None
        self._cancelled: asyncio.Task[object] | None = None

    def __enter__(self) -> None:
        if self._timer is None or self.at < self._timer_at:
            self._set_timer()
        self._waiting = asyncio.current_task(self._loop)

    def __exit__(
        self, kind: type[BaseException] | None, _error: object, _trace: TracebackType | None
    ) -> None:
        task, self._cancelled, self._waiting = self._cancelled, None, None
        if task and not task.uncancel() and kind is asyncio.CancelledError:
            raise TimeoutError

    async def aclose(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _set_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._timer_at = self._loop.call_at(self.at, self._check), self.at

    def _check(self) -> None:
        self._timer = None
        if self._waiting and self.at > self._timer_at:
            self._set_timer()
        elif self._waiting:
            self._cancelled = self._waiting
            self._cancelled.cancel()
