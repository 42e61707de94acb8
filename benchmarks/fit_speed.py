"""`Fit`, over gRPC, beside the peers' `trim_messages` in their own process. `compact` is off."""

import statistics
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable
from contextlib import AsyncExitStack

from benchmarks import peers, processes
from benchmarks.callers import prompt, stub
from benchmarks.chats import Message, airline, coding_agent, turns_of, unseen
from benchmarks.results import Row
from pleat.client import Client
from pleat.context.v1 import context_pb2 as context
from pleat.context.v1.context_pb2_grpc import ContextServiceStub

GUESS, TOKENIZER = "LangChain, guessing", "LangChain, tokenizer"
_ANSWER = 1000  # Tokens of each window that are kept for the answer.
_SEEDS = range(100, 107)
_TURNS = 10


async def timed(call: Awaitable[object]) -> float:
    start = time.perf_counter()
    await call
    return (time.perf_counter() - start) * 1000


class Race:
    """Gives each side the same turns, one after another, and keeps the times by name."""

    def __init__(
        self, calls: ContextServiceStub, client: Client, langchain: peers.Trimmer, window: int
    ) -> None:
        self._calls, self._client, self._langchain = calls, client, langchain
        self._window = window
        self._times: defaultdict[str, list[float]] = defaultdict(list)

    async def replay(self, chat: list[Message], turns: int) -> None:
        """Its last `turns`. Pleat has not seen a word of it before the first of them."""
        ours = {"window": self._window, "max_output_tokens": _ANSWER, "compact": False}
        for_stub, for_client = unseen(chat), unseen(chat)
        for number, end in enumerate(turns_of(chat)[-turns:]):
            turn = "next" if number else "first"
            request = context.FitRequest(prompt=prompt(for_stub[:end], **ours))
            self._times[f"{turn} stub"].append(await timed(self._fit(request)))
            fit = self._client.fit(for_client[:end], model="short", **ours)
            self._times[f"{turn} client"].append(await timed(fit))
            for method in "guess", "tokenizer":
                trimmed = self._langchain.trim(method, for_stub[:end], self._window - _ANSWER)
                self._times[method].append(trimmed.ms)
                self._times[f"{method} cpu"].append(trimmed.cpu_ms)

    async def _fit(self, request: context.FitRequest) -> None:
        await self._calls.Fit(request)

    def __getitem__(self, name: str) -> float:
        return statistics.median(self._times[name])


async def measure() -> AsyncIterator[Row]:
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        services = await enter(processes.services(await enter(processes.upstream())))
        calls, client = await enter(stub(services)), await enter(Client(services.address))
        langchain = stack.enter_context(peers.trimmer("langchain"))
        await Race(calls, client, langchain, 8000).replay(coding_agent(100), _TURNS)  # Warms up.

        for window in 32_000, 128_000:
            race = Race(calls, client, langchain, window)
            for seed in _SEEDS:
                await race.replay(coding_agent(1000, seed), _TURNS)
            size = f"1,000 messages to {window // 1000}k"
            yield Row(f"Next `Fit`, {size}", "ms", race["next stub"], race["guess"], GUESS, 2)
            work = f"Next `Fit`, {size}, from dicts"
            yield Row(work, "ms", race["next client"], race["guess"], GUESS, 1)
            work = f"First `Fit`, {size}"
            yield Row(work, "ms", race["first stub"], race["tokenizer"], TOKENIZER, 2)

        race = Race(calls, client, langchain, 4000)
        for chat in [run[:32] for run in airline() if len(run) >= 32][:40]:
            await race.replay(chat, 3)
        work = "Next `Fit`, 30 airline messages to 4k"
        yield Row(work, "ms", race["next stub"], race["tokenizer"], TOKENIZER, 3)

        race = Race(calls, client, langchain, 8000)
        for seed in range(200, 240):
            await race.replay(coding_agent(34, seed), 4)
        work = "Next `Fit`, 30 agent messages to 8k"
        yield Row(work, "ms", race["next stub"], race["tokenizer"], TOKENIZER, 3)
