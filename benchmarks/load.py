"""Streams beside a huge chat, and a thousand at once: `python -m benchmarks.load`."""

import asyncio
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from multiprocessing import get_context

import uvloop

from benchmarks import processes
from benchmarks.callers import HELLO, Caller, over_grpc
from benchmarks.chats import coding_agent, unseen
from benchmarks.results import figure, table, timed
from pleat.client import Client


def fit_a_huge_chat(address: str, seed: int) -> float:
    """In a process of its own, so that the gaps are the service's and not this caller's."""

    async def fit() -> float:
        chat = unseen(coding_agent(10_000, seed))
        async with Client(address) as client:
            return await timed(lambda: client.fit(chat, model="short", compact=False))

    return uvloop.run(fit())


async def longest_gap(caller: Caller, beside: asyncio.Future) -> float:
    """Between the chunks of ten streams, which the model sends every 20 ms."""
    gaps = []
    while not beside.done():
        for times in await asyncio.gather(*(caller.chat("paced", HELLO) for _ in range(10))):
            gaps += [later - earlier for earlier, later in pairwise(times)]
    return max(gaps)


async def memory_of_streams(caller: Caller, services: processes.Process) -> list[float]:
    """A thousand streams of a chunk a second, for a minute."""
    streams = asyncio.gather(*(caller.chat("slow", HELLO) for _ in range(1000)))
    sizes = []
    for _ in range(3):
        await asyncio.sleep(18)
        sizes.append(services.memory())
    await streams
    return sizes


async def main() -> None:
    async with processes.upstream() as upstream:
        async with processes.services(upstream) as services, over_grpc(services) as caller:
            idle = await longest_gap(caller, asyncio.ensure_future(asyncio.sleep(1)))
            lines = [["Nothing", "", figure(idle)]]
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                for seed in range(5):
                    fit = asyncio.wrap_future(pool.submit(fit_a_huge_chat, services.address, seed))
                    gap = await longest_gap(caller, fit)
                    lines.append(["A new 17 MB chat", figure(fit.result()), figure(gap)])
            print(table(["Beside ten streams", "Its `Fit`, ms", "Their longest gap, ms"], lines))

        async with processes.services(upstream) as services, over_grpc(services) as caller:
            lines = [["Idle", figure(services.memory()), "", ""]]
            for name in "1,000 streams", "1,000 more":
                lines.append([name, *map(figure, await memory_of_streams(caller, services))])
            print(table(["MB", "After 18 s", "36 s", "54 s"], lines))


if __name__ == "__main__":
    uvloop.run(main())
