"""The model server that both sides call: `python -m benchmarks.upstream PORT`.

It does as little as it can, since it shares the machine with what is measured.
"""

import asyncio
import secrets
import sys

import msgspec
import uvloop
from aiohttp import web

# Each model's number of chunks, and the seconds between them.
MODELS = {"short": (5, 0), "paced": (250, 0.02), "slow": (60, 1)}
SUMMARY = "summary"  # It repeats words from all over the last message, as a summary would.
FACTS = "utility_model"  # It gives one new fact each time, and cites the second message.
WORDS = ("one ", "two ")  # LiteLLM ends a stream that repeats one chunk.


class _Request(msgspec.Struct):
    model: str


class _Chat(msgspec.Struct):
    messages: list[dict[str, object]]


def _event(**fields: object) -> bytes:
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return b"data: %b\n\n" % msgspec.json.encode(head | fields)


def _saying(text: str) -> bytes:
    return _event(choices=[{"index": 0, "delta": {"content": text}, "finish_reason": None}])


def _fact() -> bytes:
    fact = {"name": secrets.token_hex(4), "value": "fix it", "turns": [1]}
    return _saying(msgspec.json.encode([fact]).decode())


def _summary(body: bytes) -> bytes:
    words = str(msgspec.json.decode(body, type=_Chat).messages[-1]["content"]).split()
    return b"".join(_saying(f"{word[:20]} ") for word in words[:: len(words) // 150 + 1])


_CHUNKS = [_saying(word) for word in WORDS]
_STOP = _event(choices=[{"index": 0, "delta": {}, "finish_reason": "stop"}])


async def _complete(request: web.Request) -> web.StreamResponse:
    body = await request.read()
    model = msgspec.json.decode(body, type=_Request).model
    written = _fact() if model == FACTS else _summary(body) if model == SUMMARY else b""
    chunks, pause = (1, 0) if written else MODELS[model]
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    now = asyncio.get_running_loop().time
    start = now()
    for number in range(chunks):
        if pause:
            await asyncio.sleep(start + number * pause - now())
        await response.write(written or _CHUNKS[number % 2])
    read = len(body) // 4
    usage = {"prompt_tokens": read, "completion_tokens": chunks, "total_tokens": read + chunks}
    await response.write_eof(_STOP + _event(choices=[], usage=usage) + b"data: [DONE]\n\n")
    return response


async def _list_models(_: web.Request) -> web.Response:
    listed = [{"id": name, "object": "model"} for name in MODELS]
    return web.json_response({"object": "list", "data": listed})


if __name__ == "__main__":
    app = web.Application(client_max_size=1 << 28)
    app.router.add_post("/v1/chat/completions", _complete)
    app.router.add_get("/v1/models", _list_models)
    app.router.add_get("/health", _list_models)  # SMG asks for it.
    web.run_app(
        app,
        host="127.0.0.1",
        port=int(sys.argv[1]),
        backlog=4096,
        handler_cancellation=True,
        loop=uvloop.new_event_loop(),
    )
