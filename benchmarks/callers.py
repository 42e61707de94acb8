"""One streamed chat, over gRPC or over an HTTP API, behind one interface."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import cycle, islice

import aiohttp
import grpc
from msgspec.json import decode, encode

from benchmarks.chats import Message
from benchmarks.processes import KEY, Process
from benchmarks.upstream import MODELS, WORDS
from pleat.context.v1 import context_pb2 as context
from pleat.context.v1.context_pb2_grpc import ContextServiceStub
from pleat.formats.openai import add_messages

HELLO = [{"role": "user", "content": "Say hello."}]
# From a model and messages to a stream of text. The request is built before the stream starts.
Ask = Callable[[str, list[Message]], AsyncIterator[str]]
COMPLETIONS = "/v1/chat/completions"
# For each API: where the messages go, what else a request needs, and the text in an event.
_APIS = {
    COMPLETIONS: (
        "messages",
        {"stream_options": {"include_usage": True}},
        lambda event: event["choices"] and event["choices"][0]["delta"].get("content"),
    ),
    "/v1/responses": ("input", {}, lambda event: event.get("delta")),
    "/v1/messages": (
        "messages",
        {"max_tokens": 1000},
        lambda event: event.get("delta", {}).get("text"),
    ),
}


@dataclass(frozen=True)
class Caller:
    ask: Ask
    processes: tuple[Process, ...]

    def cpu(self) -> float:
        return sum(process.cpu() for process in self.processes)

    async def chat(self, model: str, messages: list[Message]) -> list[float]:
        """When each piece came, in milliseconds from the start. Checks that all of them did."""
        pieces = self.ask(model, messages)
        start, times, text = time.perf_counter(), [], ""
        async for piece in pieces:
            times.append((time.perf_counter() - start) * 1000)
            text += piece
        assert text == "".join(islice(cycle(WORDS), MODELS[model][0])), text
        return times


def prompt(messages: list[Message], model: str = "short", **fields: object) -> context.Prompt:
    built = context.Prompt(model=model, **{"compact": False, **fields})
    add_messages(built.conversation, messages)
    return built


@asynccontextmanager
async def stub(services: Process) -> AsyncIterator[ContextServiceStub]:
    options = [("grpc.max_receive_message_length", -1), ("grpc.use_local_subchannel_pool", 1)]
    async with grpc.aio.insecure_channel(services.address, options) as channel:
        yield ContextServiceStub(channel)


@asynccontextmanager
async def over_grpc(services: Process) -> AsyncIterator[Caller]:
    async with stub(services) as calls:

        async def pieces(request: context.ChatRequest) -> AsyncIterator[str]:
            async for event in calls.Chat(request):
                if event.delta.text:
                    yield event.delta.text

        yield Caller(
            lambda m, said: pieces(context.ChatRequest(prompt=prompt(said, m))), (services,)
        )


@asynccontextmanager
async def over_http(
    front: Process,
    *behind: Process,
    root: str = "",
    path: str = COMPLETIONS,
    model_prefix: str = "",
) -> AsyncIterator[Caller]:
    url = f"http://{front.address}{root}{path}"
    field, options, text_in = _APIS[path]
    headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=2)
    async with aiohttp.ClientSession(connector=connector, headers=headers) as session:

        async def pieces(body: bytes) -> AsyncIterator[str]:
            async with session.post(url, data=body, raise_for_status=True) as response:
                async for line in response.content:
                    if line.startswith(b"data: {") and (text := text_in(decode(line[6:]))):
                        yield text

        def ask(model: str, messages: list[Message]) -> AsyncIterator[str]:
            body = {"model": model_prefix + model, field: messages, "stream": True, **options}
            return pieces(encode(body))

        yield Caller(ask, (front, *behind))
