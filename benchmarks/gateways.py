"""CPU from a client to the model and back: `pleat serve --gateway` beside two Rust gateways.

Pleat fits each prompt, with recall, metrics, logs and SQLite on. The others do no fitting.
"""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from functools import partial

from benchmarks import costs, processes
from benchmarks.callers import over_http
from benchmarks.results import Row


async def measure() -> AsyncIterator[Row]:
    chat = costs.long_chat()
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        upstream = await enter(processes.upstream())
        pleat = await enter(processes.services(upstream, with_gateway=True))
        tensorzero = await enter(processes.tensorzero(upstream))
        sides = [
            await enter(over_http(pleat)),
            await enter(
                over_http(tensorzero, root="/openai", model_prefix="tensorzero::model_name::")
            ),
            await enter(over_http(await enter(processes.smg(upstream)))),
        ]
        for work, cost, target in [
            ("a short chat", costs.short_chat, 1),
            ("the next turn of 600 messages", partial(costs.next_turn, chat=chat), 2),
            ("600 messages not seen before", partial(costs.first_turn, chat=chat), None),
            ("a chunk, at 20 streams", costs.chunk, 0.8),
        ]:
            ours, first, second = await costs.in_turns(sides, cost)
            yield Row(f"CPU for {work}", "ms", ours, first, "TensorZero, no fitting", target)
            yield Row(f"CPU for {work}", "ms", ours, second, "SMG, no fitting")
