"""Measures the CPU, in milliseconds, that a gateway spends on a request or a chunk."""

import asyncio
import itertools
import statistics
import time
from collections.abc import Awaitable, Callable, Sequence

from benchmarks.callers import HELLO, Caller
from benchmarks.chats import Message, airline, turns_of, unseen
from benchmarks.upstream import MODELS

_ROUNDS = 3
_SECONDS = 1.5  # Of each measurement, since the kernel counts CPU time in steps of 10 ms.
_CHATS = 20
_TURNS = 20


def long_chat() -> list[Message]:
    """Return 600 messages and about 220 KB: airline runs in a row, with long texts cut short."""
    runs = airline()
    chat = [runs[0][0]]
    for run in runs:
        answers = [n for n in turns_of(run) if not run[n].get("tool_calls")]
        chat += [
            m | {"content": m["content"] and m["content"][:520]} for m in run[1 : answers[-1] + 1]
        ]
    return chat[:600]


async def in_turns(
    sides: Sequence[Caller], cost: Callable[[Caller], Awaitable[float]]
) -> list[float]:
    """Return each side's median. The sides take turns, so a noisy minute costs them all alike."""
    rounds = [[await cost(side) for side in sides] for _ in range(_ROUNDS)]
    return [statistics.median(each) for each in zip(*rounds, strict=True)]


async def short_chat(side: Caller) -> float:
    """Measure one message and a reply of five chunks, one request at a time."""
    before, end, count = side.cpu(), time.perf_counter() + _SECONDS, 0
    while time.perf_counter() < end:
        await side.chat("short", HELLO)
        count += 1
    return (side.cpu() - before) / count


async def next_turn(side: Caller, chat: list[Message]) -> float:
    """Measure the last turns of some copies of a chat. The side has seen each turn's start."""
    chats = [unseen(chat) for _ in range(_CHATS)]
    first, *later = turns_of(chat)[-_TURNS - 1 :]
    for each in chats:
        await side.chat("short", each[:first])
    before = side.cpu()
    for end, each in itertools.product(later, chats):
        await side.chat("short", each[:end])
    return (side.cpu() - before) / (_CHATS * _TURNS)


async def first_turn(side: Caller, chat: list[Message]) -> float:
    """Measure a chat of which the side has seen no message."""
    chats = [unseen(chat[: turns_of(chat)[-1]]) for _ in range(_CHATS)]
    before = side.cpu()
    for each in chats:
        await side.chat("short", each)
    return (side.cpu() - before) / len(chats)


async def chunk(side: Caller, streams: int = 20) -> float:
    """Measure streams of 250 chunks, with the cost of each request spread over its chunks.

    The streams start apart, as real ones do. In step, one wake-up would serve many.
    """

    async def stream(number: int) -> None:
        await asyncio.sleep(number * 0.511 / streams)
        await side.chat("paced", HELLO)

    before = side.cpu()
    await asyncio.gather(*map(stream, range(streams)))
    return (side.cpu() - before) / streams / MODELS["paced"][0]
