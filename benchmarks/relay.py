"""What standing in front of a model costs: the service, the gateway and LiteLLM's proxy."""

import asyncio
import statistics
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack

from benchmarks import processes
from benchmarks.callers import HELLO, Caller, over_grpc, over_http
from benchmarks.chats import Message, coding_agent, joined_airline
from benchmarks.results import Row, percentile
from benchmarks.upstream import MODELS
from pleat.formats.openai import message_from_openai
from pleat.models.tokens import tokenizer_for

PEER = "LiteLLM proxy"
_ROUNDS = 3  # The sides take turns, so that a noisy minute costs all of them alike.
_LONG_CHATS = 300


async def measure() -> AsyncIterator[Row]:
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        upstream = await enter(processes.upstream())
        for start in processes.services, processes.litellm_proxy:
            async with start(upstream):  # The first start compiles and fills the disk's cache.
                pass
        services = await enter(processes.services(upstream))
        proxy = await enter(processes.litellm_proxy(upstream))
        gateway = await enter(processes.gateway(services))
        direct = await enter(over_http(upstream))
        sides = [
            await enter(over_grpc(services)),
            await enter(over_http(gateway, services)),
            await enter(over_http(proxy)),
        ]
        firsts = [(await side.chat("short", HELLO))[-1] for side in sides]
        yield Row("Time to ready", "s", services.seconds_to_ready, proxy.seconds_to_ready, PEER, 5)
        yield Row("The first request", "ms", firsts[0], firsts[2], PEER)

        rounds = [[await _short(side) for side in sides] for _ in range(_ROUNDS)]
        short = [statistics.median(each) for each in zip(*rounds, strict=True)]
        yield Row("Memory", "MB", services.memory(), proxy.memory(), PEER, 2)
        yield Row("CPU per short `Chat`", "ms", short[0], short[2], PEER, 10)
        yield Row("CPU per short chat, gateway and service", "ms", short[1], short[2], PEER, 2)

        for streams, repeats in (20, _ROUNDS), (200, 1):
            rounds = [
                [await _chunk(side, streams, each) for side, each in zip(sides, short, strict=True)]
                for _ in range(repeats)
            ]
            ours, both, theirs = map(statistics.median, zip(*rounds, strict=True))
            work = f"CPU per chunk, {streams} streams"
            yield Row(work, "ms", ours, theirs, PEER, 5)
            yield Row(f"{work}, gateway and service", "ms", both, theirs, PEER, 2)

        for name, chat in ("agent", coding_agent(400, seed=7)), ("airline", joined_airline(1500)):
            ours, theirs = await _added(_first_tokens(chat, 50_000), direct, sides[0], sides[2])
            for percent in 50, 99:
                work = f"Added before the first token, 50,000-token {name} chat, p{percent}"
                yield Row(work, "ms", *(percentile(t, percent) for t in (ours, theirs)), PEER, 5)


async def _short(side: Caller, count: int = 200) -> float:
    before = side.cpu()
    for _ in range(count):
        await side.chat("short", HELLO)
    return (side.cpu() - before) / count


async def _chunk(side: Caller, streams: int, per_request: float) -> float:
    """The streams start apart, as real ones do. In step, one wake-up would serve many."""

    async def stream(number: int) -> None:
        await asyncio.sleep(number * 0.511 / streams)
        await side.chat("paced", HELLO)

    before = side.cpu()
    await asyncio.gather(*map(stream, range(streams)))
    return ((side.cpu() - before) / streams - per_request) / MODELS["paced"][0]


async def _added(chat: list[Message], direct: Caller, *sides: Caller) -> list[list[float]]:
    """The next turn of a chat, one at a time, less the median of calling the model directly."""
    times: list[list[float]] = [[] for _ in (direct, *sides)]
    for turn in range(_LONG_CHATS + 1):
        messages = [*chat, {"role": "user", "content": f"And what about step {turn}?"}]
        for side, taken in zip((direct, *sides), times, strict=True):
            taken.append((await side.chat("short", messages))[0])
            await asyncio.sleep(0.03)  # The proxy goes on working after it has answered.
    floor = statistics.median(times[0])
    return [[each - floor for each in taken[1:]] for taken in times[1:]]


def _first_tokens(chat: list[Message], tokens: int) -> list[Message]:
    """The chat up to the first answer that ends past that many tokens."""
    size = tokenizer_for("").message_size
    for end, message in enumerate(chat, 1):
        tokens -= size(message_from_openai(message)).tokens
        if tokens <= 0 and message["role"] == "assistant" and not message.get("tool_calls"):
            return chat[:end]
    raise ValueError("the chat is too short")
