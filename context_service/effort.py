"""Runs work on the event loop while it is quick, and in a thread once it proves not to be.

A thread keeps other streams flowing, but costs most turns more than their work does. Size alone
cannot tell which is which, since nearly all of a long chat is usually counted already.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")
_QUICK_SECONDS = 0.008
_QUICK_CHARACTERS = 32_000  # Counting this much takes a few milliseconds.
_QUICK_MESSAGES = 2500  # And so does a pass over this many.


class _Slow(Exception):
    pass


class _ThisThread(threading.local):
    deadline: float | None = None


_here = _ThisThread()


async def run(work: Callable[[], T]) -> T:
    """`work` may be started twice, so it must change nothing but caches."""
    _here.deadline = time.perf_counter() + _QUICK_SECONDS
    try:
        with suppress(_Slow):
            return work()
    finally:
        _here.deadline = None
    return await asyncio.to_thread(work)


def expect(*, characters: int = 0, messages: int = 0) -> None:
    """Call it before reading that much."""
    if _here.deadline and (
        characters > _QUICK_CHARACTERS
        or messages > _QUICK_MESSAGES
        or time.perf_counter() > _here.deadline
    ):
        raise _Slow
