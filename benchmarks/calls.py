"""Every RPC that takes a conversation, by its size: `python -m benchmarks.calls`."""

import statistics
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any

import uvloop

from benchmarks import processes
from benchmarks.callers import over_grpc
from benchmarks.chats import Message, coding_agent, turns_of, unseen
from benchmarks.results import figure, table
from pleat.client import Client

SIZES = {30: 9, 1000: 5, 10_000: 3}  # Messages, and how many chats of that size.


class Timer(Client):
    """Times each call through the client, and the part of it that is spent in the raw stub."""

    def __init__(self, services: processes.Process) -> None:
        super().__init__(services.address, services.distill_address)
        self._services = services
        self.at_stub: list[float] = []
        self._times: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)

    def using(self, **changes: Any) -> "Timer":
        other = super().using(**changes)
        other.at_stub = self.at_stub
        return other

    async def time(self, name: str, call: Awaitable[Any]) -> Any:
        start = time.perf_counter()
        result = await call
        self._times[name].append((sum(self.at_stub), (time.perf_counter() - start) * 1000))
        self.at_stub.clear()
        return result

    def column(self) -> dict[str, str]:
        medians = {
            name: " / ".join(figure(statistics.median(each)) for each in zip(*times, strict=True))
            for name, times in self._times.items()
        }
        return medians | {"The service's memory afterwards, MB": figure(self._services.memory())}

    async def call(self, request: Any) -> Any:
        start = time.perf_counter()
        response = await super().call(request)
        self.at_stub.append((time.perf_counter() - start) * 1000)
        return response


def columns(results: dict[str, dict[str, str]]) -> str:
    names = next(iter(results.values()))
    lines = ([name, *(column[name] for column in results.values())] for name in names)
    return table(["Milliseconds at the stub / through the client", *results], lines)


async def one_chat(timer: Timer, chat: list[Message], raw_chat: Callable, user: str) -> None:
    client, time_ = timer.using(user=user), timer.time
    earlier, later = (chat[:end] for end in turns_of(chat)[-2:])
    named = {"conversation_id": "c"}
    prompt = {"model": "short", "compact": False, **named}
    await time_("`Fit`, first", client.fit(earlier, **prompt))
    fitted = await time_("`Fit`, next turn", client.fit(later, **prompt))
    await raw_chat("short", earlier)
    timer.at_stub.append((await raw_chat("short", later))[-1])
    await time_("`Chat`, next turn", client.reply(later, **prompt))
    usage = {"prompt_tokens": fitted.report.tokens_after}
    await time_("`ReportUsage`", client.report_usage(fitted, usage))
    await time_("`ListModels`", client.list_models())
    await time_("`Compact`", client.compact(later, **prompt | {"compact": True}))
    await time_("`GetSummary`", client.get_summary(later, **named))
    await time_("`Clear`", client.clear(later, **named))
    await time_("`Forget`, context", client.forget_context(whole_user=True))
    said = "\n".join(message["content"] for message in later if message["role"] == "user")
    await time_("`Distill`", client.distill(said, len(later)))
    await time_("`Propose`, first", client.propose(later, **named))
    await time_("`Propose`, nothing new", client.propose(later, **named))


async def main() -> None:
    results = {}
    async with processes.upstream() as upstream:
        for size, repeats in SIZES.items():
            async with (
                processes.services(upstream) as services,
                over_grpc(services) as raw,
                Timer(services) as timer,
            ):
                for seed in range(repeats):
                    await one_chat(timer, unseen(coding_agent(size, seed)), raw.chat, str(seed))
                results[f"{size:,} messages"] = timer.column()
    print(columns(results))


if __name__ == "__main__":
    uvloop.run(main())
