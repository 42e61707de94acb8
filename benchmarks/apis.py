"""What each of the gateway's APIs costs, and what a gateway in its own process adds."""

from contextlib import AsyncExitStack
from functools import partial
from itertools import cycle

from benchmarks import costs, processes
from benchmarks.callers import over_http
from benchmarks.results import figure, table


async def main() -> None:
    # Plain text is written alike in all three APIs, so each gets the same messages.
    said = cycle(message["content"] for message in costs.long_chat()[1:] if message["content"])
    roles = ("user", "assistant") * 300
    chat = [{"role": role, "content": text} for role, text in zip(roles, said, strict=False)]
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        upstream = await enter(processes.upstream())
        pleat = await enter(processes.services(upstream, with_gateway=True))
        behind = await enter(processes.services(upstream))
        paths = ("/v1/chat/completions", "/v1/responses", "/v1/messages")
        sides = {f"`{path}`": await enter(over_http(pleat, path=path)) for path in paths}
        apart = over_http(await enter(processes.gateway(behind)), behind)
        sides[f"`{paths[0]}`, over gRPC"] = await enter(apart)
        measures = {
            "A short chat": costs.short_chat,
            "The next turn of 600 messages": partial(costs.next_turn, chat=chat),
            "600 not seen before": partial(costs.first_turn, chat=chat),
            "A chunk, at 20 streams": costs.chunk,
        }
        lines = [
            [name, *[figure(await cost(side)) for cost in measures.values()]]
            for name, side in sides.items()
        ]
    print(table(["CPU, ms", *measures], lines))
