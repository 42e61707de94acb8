"""One `fit` through each of Python's three clients: `python -m benchmarks clients`.

The services run in another process for `Client` and `SyncClient`, and in this one when embedded.
Each figure is the median time of a turn whose earlier messages the service has already seen.
"""

import asyncio
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks import processes
from benchmarks.chats import coding_agent
from benchmarks.results import figure, table, timed
from pleat.client import Client, SyncClient
from pleat_app.settings import Settings
from pleat_app.throwaway import throwaway

SIZES = {1: 500, 100: 200, 1000: 40}  # Messages, and how many calls of that size.
CALLERS, CALLS = 16, 2000


def timed_blocking(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1000


def fit(client: Client | SyncClient, size: int) -> Callable:
    messages = coding_agent(size, 0) if size > 1 else [{"role": "user", "content": "Hi"}]
    return partial(client.fit, messages, model="short", compact=False)


async def asynchronous(client: Client) -> list[float]:
    figures = []
    for size, repeats in SIZES.items():
        call = fit(client, size)
        figures.append(statistics.median([await timed(call) for _ in range(repeats)]))
    call = fit(client, 1)

    async def caller() -> None:
        for _ in range(CALLS // CALLERS):
            await call()

    took = await timed(lambda: asyncio.gather(*(caller() for _ in range(CALLERS))))
    return [*figures, CALLS * 1000 / took]


def blocking(client: SyncClient) -> list[float]:
    figures = []
    for size, repeats in SIZES.items():
        call = fit(client, size)
        figures.append(statistics.median([timed_blocking(call) for _ in range(repeats)]))
    call = fit(client, 1)
    with ThreadPoolExecutor(CALLERS) as pool:
        took = timed_blocking(lambda: list(pool.map(lambda _: call(), range(CALLS))))
    return [*figures, CALLS * 1000 / took]


async def main() -> None:
    results = {}
    async with processes.upstream() as upstream, processes.services(upstream) as services:
        async with Client(services.address) as client:
            results["`Client`"] = await asynchronous(client)
        with SyncClient(services.address) as sync_client:
            results["`SyncClient`"] = await asyncio.to_thread(blocking, sync_client)
        model = {"model": "openai/short", "api_base": f"http://{upstream.address}/v1"}
        settings = Settings(models={"short": model | {"window": processes.WINDOW}})
        async with throwaway(settings) as embedded:
            results["`embedded()`, logs off"] = await asynchronous(embedded)
    head = ["Client", *(f"ms for {size:,}" for size in SIZES), f"Calls a second, {CALLERS} callers"]
    print(table(head, ([name, *map(figure, figures)] for name, figures in results.items())))
