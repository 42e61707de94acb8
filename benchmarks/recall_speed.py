"""What recall adds to `Fit`, by the size of the chat, at the gRPC stub. `compact` is off."""

import json
import statistics
from collections.abc import Iterator
from contextlib import AsyncExitStack

from benchmarks import processes
from benchmarks.callers import stub
from benchmarks.chats import Message, airline_with_reads, turns_of, unseen
from benchmarks.fit_speed import at_stub
from benchmarks.results import figure, table

_TURNS = 10
_HUGE = 30_000_000


def _with_huge_result(result: str) -> list[Message]:
    call = {"id": "call_1", "type": "function", "function": {"name": "dump", "arguments": "{}"}}
    chat: list[Message] = [
        {"role": "user", "content": "Which order failed?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_1", "content": result},
    ]
    for turn in range(_TURNS):
        chat.append({"role": "assistant", "content": "I have read it."})
        chat.append({"role": "user", "content": f"What happened to order {1000 + turn * 7919}?"})
    return chat


def _chats() -> Iterator[tuple[str, list[Message], int]]:
    yield "30 messages that fit", airline_with_reads(40), 64_000
    yield "30 messages to 3k", airline_with_reads(40), 3000
    yield "1,000 messages to 64k", airline_with_reads(1000), 64_000
    yield "10,000 messages to 64k", airline_with_reads(10_000), 64_000
    lines = (
        f"12:00:{n % 60:02} INFO order {n:06} shipped from depot {n % 9}" for n in range(625_000)
    )
    yield "A 30 MB log to 64k", _with_huge_result("\n".join(lines)[:_HUGE]), 64_000
    rows = [{"order": n, "status": "shipped", "depot": n % 9} for n in range(_HUGE // 52)]
    yield "30 MB of JSON to 64k", _with_huge_result(json.dumps(rows)), 64_000


async def main() -> None:
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        services = await enter(processes.services(await enter(processes.upstream())))
        calls, lines = await enter(stub(services)), []
        await at_stub(services, calls)([airline_with_reads(100)], 4000)  # Warms up.
        for name, chat, window in _chats():
            line = [name]
            for recall in True, False:
                fresh = unseen(chat)
                histories = [fresh[:end] for end in turns_of(chat)[-_TURNS:]]
                (first, *later), _ = await at_stub(services, calls, recall=recall)(
                    histories, window
                )
                line += map(figure, (first, statistics.median(later), max(later)))
            lines.append([*line, figure(services.memory())])
    turns = "first turn", "next, median", "next, worst"
    head = [f"Recall {state}: {turn}" for state in ("on", "off") for turn in turns]
    print(table(["Milliseconds", *head, "The service's MB afterwards"], lines))
