"""`Fit`, over gRPC, beside the peers' `trim_messages` in their own process. `compact` is off."""

import statistics
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack
from functools import partial
from itertools import product
from typing import NamedTuple

from benchmarks import peers, processes
from benchmarks.callers import prompt, stub
from benchmarks.chats import Message, airline, coding_agent, turns_of, unseen
from benchmarks.results import Row, timed
from pleat.client import Client
from pleat.context.v1 import context_pb2 as context
from pleat.context.v1.context_pb2_grpc import ContextServiceStub

_PEERS = {"guess": "LangChain, guessing", "tokenizer": "LangChain, tokenizer"}
_ANSWER = 1000  # Tokens of each window that are kept for the answer.
_SEEDS = range(100, 107)
_TURNS = 10


class Race:
    """Gives each side the same turns, and keeps milliseconds by side, turn and clock."""

    def __init__(self, sides: "Sides", window: int) -> None:
        self._sides = sides
        self._window = window
        self._options = {"window": window, "max_output_tokens": _ANSWER, "compact": False}
        self._times: defaultdict[tuple[str, str, str], list[float]] = defaultdict(list)

    async def replay(self, chat: list[Message], turns: int) -> None:
        """Its last `turns`. Pleat has not seen a word of it before the first of them."""
        ends, sides = turns_of(chat)[-turns:], self._sides
        for_stub, for_client = unseen(chat), unseen(chat)
        requests = [context.FitRequest(prompt=prompt(for_stub[:n], **self._options)) for n in ends]
        fit = partial(sides.client.fit, model="short", **self._options)
        for turn, chosen in ("first", slice(1)), ("next", slice(1, None)):
            await self._ours("stub", turn, sides.stub.Fit, requests[chosen])
            await self._ours("client", turn, fit, [for_client[:n] for n in ends[chosen]])
            for side, end in product(("guess", "tokenizer"), ends[chosen]):
                trimmed = sides.langchain.trim(side, for_stub[:end], self._window - _ANSWER)
                self._times[side, turn, "time"].append(trimmed.ms)
                self._times[side, turn, "CPU"].append(trimmed.cpu_ms)

    def rows(self, work: str, turn: str, ours: str, theirs: str, target: float) -> Iterator[Row]:
        for clock, average in ("time", statistics.median), ("CPU", statistics.mean):
            figures = (average(self._times[side, turn, clock]) for side in (ours, theirs))
            goal = target if clock == "time" else None
            yield Row(f"{work}: {clock}", "ms", *figures, _PEERS[theirs], goal)

    async def _ours(self, side: str, turn: str, call: Callable, arguments: list) -> None:
        """The CPU is the service's and the caller's together."""
        services = self._sides.services
        before = services.cpu() + time.process_time() * 1000
        for argument in arguments:
            self._times[side, turn, "time"].append(await timed(partial(call, argument)))
        used = time.process_time() * 1000 + services.cpu() - before
        self._times[side, turn, "CPU"].append(used / len(arguments))


class Sides(NamedTuple):
    services: processes.Process
    stub: ContextServiceStub
    client: Client
    langchain: peers.Trimmer


async def measure() -> AsyncIterator[Row]:
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        services = await enter(processes.services(await enter(processes.upstream())))
        calls, client = await enter(stub(services)), await enter(Client(services.address))
        sides = Sides(services, calls, client, stack.enter_context(peers.trimmer("langchain")))
        await Race(sides, 8000).replay(coding_agent(100), _TURNS)  # Warms up.

        rows: list[Row] = []
        for window in 32_000, 128_000:
            race = Race(sides, window)
            for seed in _SEEDS:
                await race.replay(coding_agent(1000, seed), _TURNS)
            work = f"`Fit`, 1,000 messages to {window // 1000}k"
            rows += race.rows(f"Next {work}", "next", "stub", "guess", 2)
            rows += race.rows(f"Next {work}, from dicts", "next", "client", "guess", 1)
            rows += race.rows(f"First {work}", "first", "stub", "tokenizer", 2)

        airline_runs = [run[:32] for run in airline() if len(run) >= 32][:40]
        agent_runs = [coding_agent(34, seed) for seed in range(200, 240)]
        for name, window, chats in ("airline", 4000, airline_runs), ("agent", 8000, agent_runs):
            race = Race(sides, window)
            for chat in chats:
                await race.replay(chat, 4)
            work = f"Next `Fit`, 30 {name} messages to {window // 1000}k"
            rows += race.rows(work, "next", "stub", "tokenizer", 3)
    for row in rows:
        yield row
