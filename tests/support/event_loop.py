"""Waiting and watching that a loaded machine does not upset."""

import asyncio
import inspect
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any


async def eventually(condition: Callable[[], Any], seconds: float = 30) -> Any:
    """Wait until `condition()`, which may be async, gives something true, and return that."""
    async with asyncio.timeout(seconds):
        while True:
            result = condition()
            if result := await result if inspect.isawaitable(result) else result:
                return result
            await asyncio.sleep(0.02)


@asynccontextmanager
async def never_blocking(seconds: float = 0.25) -> AsyncIterator[None]:
    """Fail if the loop works that long without a turn. Counts its CPU time, not the clock's."""
    last, longest = time.thread_time(), 0.0

    def tick() -> None:
        nonlocal last, longest, timer
        now = time.thread_time()
        last, longest = now, max(longest, now - last)
        timer = asyncio.get_running_loop().call_later(0.005, tick)

    timer = asyncio.get_running_loop().call_soon(tick)
    try:
        yield
    finally:
        timer.cancel()
    longest = max(longest, time.thread_time() - last)
    assert longest < seconds, f"the event loop was blocked for {longest:.2f} s"
