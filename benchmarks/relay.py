"""What standing in front of a model costs: `pleat serve --gateway` beside LiteLLM's proxy."""

import asyncio
import statistics
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack

from benchmarks import costs, processes
from benchmarks.callers import HELLO, Caller, over_http
from benchmarks.chats import Message, coding_agent, joined_airline
from benchmarks.results import Row, percentile
from pleat.formats.openai import message_from_openai
from pleat.models.tokens import tokenizer_for

PEER = "LiteLLM proxy"
_LONG_CHATS = 200


async def measure() -> AsyncIterator[Row]:
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        upstream = await enter(processes.upstream())
        for start in processes.services, processes.litellm_proxy:
            async with start(upstream):  # The first start compiles and fills the disk's cache.
                pass
        pleat = await enter(processes.services(upstream, with_gateway=True))
        proxy = await enter(processes.litellm_proxy(upstream))
        direct, *sides = [await enter(over_http(each)) for each in (upstream, pleat, proxy)]
        firsts = [(await side.chat("short", HELLO))[-1] for side in sides]
        yield Row("Time to ready", "s", pleat.seconds_to_ready, proxy.seconds_to_ready, PEER, 5)
        yield Row("The first request", "ms", *firsts, PEER)

        short = await costs.in_turns(sides, costs.short_chat)
        yield Row("Memory", "MB", pleat.memory(), proxy.memory(), PEER, 2)
        yield Row("CPU for a short chat", "ms", *short, PEER, 10)
        for streams in 20, 200:
            chunk = [await costs.chunk(side, streams) for side in sides]
            yield Row(f"CPU for a chunk, at {streams} streams", "ms", *chunk, PEER, 5)

        for name, chat in ("agent", coding_agent(400, seed=7)), ("airline", joined_airline(1500)):
            added = await _added(_first_tokens(chat, 50_000), direct, *sides)
            for percent in 50, 99:
                work = f"Added before the first token, 50,000-token {name} chat, p{percent}"
                yield Row(work, "ms", *(percentile(each, percent) for each in added), PEER, 5)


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
