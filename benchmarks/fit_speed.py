"""`Fit`, over gRPC, beside LangChain's `trim_messages` in its own process and beside Pleat 0.1.

`compact` is off and recall is on.
"""

import statistics
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import AsyncExitStack
from functools import partial

from benchmarks import peers, processes
from benchmarks.callers import prompt, stub
from benchmarks.chats import Message, airline, airline_with_reads, coding_agent, turns_of, unseen
from benchmarks.results import Row, timed
from pleat.client import Client
from pleat.context.v1 import context_pb2 as context
from pleat.context.v1.context_pb2_grpc import ContextServiceStub

_STUB, _CLIENT, _RELEASED = "Pleat", "Pleat, from dicts", "Pleat 0.1"
_FASTEST, _GUESS = "LangChain, guessing, fewest options", "LangChain, guessing"
_TOKENIZER = "LangChain, tokenizer"
_ANSWER = 1000  # Tokens of each window that are kept for the answer.
_TURNS = 10

# Fits some histories to a window. Gives the milliseconds of each, and the CPU of all.
Timer = Callable[[list[list[Message]], int], Awaitable[tuple[list[float], float]]]


class Race:
    """Gives some sides the same turns, and keeps milliseconds by side, turn and clock."""

    def __init__(self, timers: Mapping[str, Timer], names: tuple[str, ...], window: int) -> None:
        self._timers = {name: timers[name] for name in names}
        self._window = window
        self._times: defaultdict[tuple[str, str, str], list[float]] = defaultdict(list)

    async def replay(self, chat: list[Message], turns: int = _TURNS) -> None:
        """Fit the chat's last `turns`. No side has seen a word of it before the first of them."""
        for side, timer in self._timers.items():
            fresh = unseen(chat)
            histories = [fresh[:end] for end in turns_of(chat)[-turns:]]
            for turn, chosen in ("first", histories[:1]), ("next", histories[1:]):
                times, cpu = await timer(chosen, self._window)
                self._times[side, turn, "time"] += times
                self._times[side, turn, "CPU"].append(cpu / len(chosen))

    def rows(self, work: str, turn: str, ours: str, theirs: str, target: float) -> Iterator[Row]:
        for clock, average in ("time", statistics.median), ("CPU", statistics.mean):
            figures = (average(self._times[side, turn, clock]) for side in (ours, theirs))
            yield Row(
                f"{work}: {clock}", "ms", *figures, theirs, target if clock == "time" else None
            )


def at_stub(services: processes.Process, calls: ContextServiceStub, **options: object) -> Timer:
    """Time requests that are already protobuf, as a caller that keeps its chats so would send."""

    async def timer(histories: list[list[Message]], window: int) -> tuple[list[float], float]:
        built = [prompt(each, **_sizes(window), **options) for each in histories]
        requests = [context.FitRequest(prompt=each) for each in built]
        return await _timed(services, [partial(calls.Fit, each) for each in requests])

    return timer


def _from_dicts(services: processes.Process, client: Client) -> Timer:
    async def timer(histories: list[list[Message]], window: int) -> tuple[list[float], float]:
        fit = partial(client.fit, model="short", compact=False, **_sizes(window))
        return await _timed(services, [partial(fit, each) for each in histories])

    return timer


def _in_peer(trimmer: peers.Trimmer, method: str) -> Timer:
    async def timer(histories: list[list[Message]], window: int) -> tuple[list[float], float]:
        done = [trimmer.trim(method, each, window - _ANSWER) for each in histories]
        return [each.ms for each in done], sum(each.cpu_ms for each in done)

    return timer


def _sizes(window: int) -> dict[str, int]:
    return {"window": window, "max_output_tokens": _ANSWER}


async def _timed(
    services: processes.Process, calls: list[Callable[[], Awaitable[object]]]
) -> tuple[list[float], float]:
    """The CPU is the service's and the caller's together."""
    before = services.cpu() + time.process_time() * 1000
    times = [await timed(call) for call in calls]
    return times, time.process_time() * 1000 + services.cpu() - before


async def _races(timers: Mapping[str, Timer]) -> list[Row]:
    await Race(timers, tuple(timers), 8000).replay(coding_agent(100))  # Warms up.
    rows: list[Row] = []
    for window in 32_000, 128_000:
        race = Race(timers, (_STUB, _CLIENT, _GUESS, _TOKENIZER), window)
        for seed in range(100, 104):
            await race.replay(coding_agent(1000, seed))
        work = f"`Fit`, 1,000 agent messages to {window // 1000}k"
        rows += race.rows(f"Next {work}", "next", _STUB, _GUESS, 2)
        rows += race.rows(f"Next {work}, from dicts", "next", _CLIENT, _GUESS, 1)
        rows += race.rows(f"First {work}", "first", _STUB, _TOKENIZER, 2)

    for count, peer, chats in (1000, _FASTEST, 6), (10_000, _RELEASED, 2):
        race = Race(timers, (_STUB, _CLIENT, peer), 64_000)
        for seed in range(chats):
            await race.replay(airline_with_reads(count, seed))
        work = f"Next `Fit`, {count:,} airline messages with file reads to 64k"
        rows += race.rows(work, "next", _STUB, peer, 2)
        if peer == _FASTEST:
            rows += race.rows(f"{work}, from dicts", "next", _CLIENT, peer, 1)

    airline_runs = [run[:32] for run in airline() if len(run) >= 32][:40]
    agent_runs = [coding_agent(34, seed) for seed in range(200, 240)]
    for name, window, runs in ("airline", 4000, airline_runs), ("agent", 8000, agent_runs):
        race = Race(timers, (_STUB, _TOKENIZER), window)
        for chat in runs:
            await race.replay(chat, 4)
        work = f"Next `Fit`, 30 {name} messages to {window // 1000}k"
        rows += race.rows(work, "next", _STUB, _TOKENIZER, 3)
    return rows


async def measure() -> AsyncIterator[Row]:
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        models = await enter(processes.upstream())
        services = await enter(processes.services(models))
        released = await enter(processes.services(models, python=peers.released() / "python"))
        langchain = stack.enter_context(peers.trimmer("langchain"))
        rows = await _races(
            {
                _STUB: at_stub(services, await enter(stub(services))),
                _CLIENT: _from_dicts(services, await enter(Client(services.address))),
                _RELEASED: at_stub(released, await enter(stub(released))),
                _FASTEST: _in_peer(langchain, "fastest"),
                _GUESS: _in_peer(langchain, "guess"),
                _TOKENIZER: _in_peer(langchain, "tokenizer"),
            }
        )
    for row in rows:
        yield row
