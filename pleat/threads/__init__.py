"""Threads for slow work, shared fairly between tenants and between a tenant's users."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from weakref import WeakValueDictionary

from pleat.chat.v1 import chat_pb2 as chat

T = TypeVar("T")
_THREADS = 64
_PER_TENANT = 3
_PER_USER = 2


class Threads:
    """A tenant's extra work waits in the tenant's own queue, so others always find a thread."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_THREADS, "pleat-work")
        self._turns: WeakValueDictionary[tuple[str, ...], asyncio.Semaphore] = WeakValueDictionary()

    async def run(self, scope: chat.Scope, work: Callable[[], T]) -> T:
        """Run `work` in a thread once it is the scope's turn."""
        user = self._turns.setdefault((scope.tenant, scope.user), asyncio.Semaphore(_PER_USER))
        tenant = self._turns.setdefault((scope.tenant,), asyncio.Semaphore(_PER_TENANT))
        async with user, tenant:
            running = asyncio.get_running_loop().run_in_executor(self._pool, work)
            try:
                return await asyncio.shield(running)
            except asyncio.CancelledError:
                # A thread cannot be stopped, so a caller that leaves keeps its turn until then.
                await asyncio.gather(running, return_exceptions=True)
                raise
