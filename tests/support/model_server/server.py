"""The server itself."""

import asyncio
import inspect
import threading
from concurrent.futures import Future
from typing import Any, Literal, Self

from aiohttp import web

from tests.support.model_server.dialects import Anthropic, Ollama, OpenAI
from tests.support.model_server.rules import broken_rules
from tests.support.model_server.script import (
    Call,
    Gate,
    Json,
    Raw,
    Refuse,
    Say,
    ScriptedModel,
    count,
    tokens_in,
)


class ModelServer:
    def __init__(self, *, ollama: bool = False, port: int = 0) -> None:
        self.ollama = ollama
        self.port = port
        self.models: dict[str, ScriptedModel] = {}
        self.pages: dict[str, Any] = {}  # What a GET of each path gives: JSON, `Raw` or a `Gate`.
        self.gets: list[str] = []

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def model(self, name: str = "m", **options: Any) -> ScriptedModel:
        """The model of that name, made on first use. `options` are `ScriptedModel`'s fields."""
        model = self.models.setdefault(name, ScriptedModel())
        for option, value in options.items():
            assert hasattr(model, option), option
            setattr(model, option, value)
        return model

    def settings(
        self,
        name: str = "m",
        wire: Literal["openai", "ollama_chat", "anthropic"] = "openai",
        **more: Any,
    ) -> Json:
        base = f"{self.url}/v1" if wire == "openai" else self.url
        return {"model": f"{wire}/{name}", "api_base": base, **more}

    def __enter__(self) -> Self:
        started: Future[None] = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run(started)), daemon=True)
        self._thread.start()
        started.result(30)
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    async def _run(self, started: Future[None]) -> None:
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        app = web.Application(client_max_size=1 << 28)
        app.add_routes([web.get("/{_:.*}", self._get), web.post("/{_:.*}", self._post)])
        runner = web.AppRunner(
            app, handler_cancellation=True, shutdown_timeout=0.01, access_log=None
        )
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", self.port, backlog=4096).start()
        self.port = runner.addresses[0][1]
        started.set_result(None)
        await self._stop.wait()
        await runner.cleanup()

    async def _get(self, request: web.Request) -> web.Response:
        self.gets.append(request.path)
        listed = {name: model.window for name, model in self.models.items() if model.listed}
        pages: Json = {}
        if self.ollama:  # It lists a model once a call has loaded it.
            listed |= {name: model.window for name, model in self.models.items() if model.calls}
            running = [{"name": name, "context_length": n} for name, n in listed.items()]
            pages["/api/ps"] = {"models": running}
        else:
            served = [{"id": name, "max_model_len": n} for name, n in listed.items()]
            pages["/v1/models"] = {"data": served}
        page = (pages | self.pages).get(request.path, Raw(status=404))
        if isinstance(page, Gate):
            await page.wait()
            page = Raw(status=404)
        return _raw(page) if isinstance(page, Raw) else web.json_response(page)

    async def _read(self, request: web.Request) -> tuple[ScriptedModel, OpenAI]:
        """Find the model that a request names, and the dialect in which to answer its call."""
        body = await request.json()
        model = self.model(body.get("model", "m"))
        tokens = count(body.get("messages", ()), body.get("tools", ()), model.ratio)
        call = Call(request.path, request.headers, body, tokens)
        dialects = {"/api/chat": Ollama(call), "/v1/messages": Anthropic(call)}
        return model, dialects.get(request.path, OpenAI(call, "fp_ollama" if self.ollama else None))

    async def _post(self, request: web.Request) -> web.StreamResponse:
        model, dialect = await self._read(request)
        model.calls.append(call := dialect.call)
        try:
            step: Any = self._objection(model, call, dialect)
            call.refused = step is not None
            step = step or (model.steps.popleft() if model.steps else model.default)
            if callable(step):
                step = step(call)
                step = await step if inspect.isawaitable(step) else step
            if isinstance(step, Raw):
                return _raw(step)
            if isinstance(step, Refuse):
                error = dialect.error(step)
                return web.json_response(error, status=step.status, headers=step.headers)
            say = Say(step) if isinstance(step, str) else step
            read = say.input_tokens or min(call.tokens, model.window or call.tokens)
            return await _stream(request, dialect, say, read)
        finally:
            call.closed = True

    def _objection(self, model: ScriptedModel, call: Call, dialect: OpenAI) -> Refuse | None:
        checked = model.strict and not isinstance(dialect, Anthropic)
        if checked and (problems := broken_rules(call.messages)):
            return Refuse(400, "; ".join(problems))
        native = isinstance(dialect, Ollama)
        truncates = (self.ollama or native) and not (native and call.body.get("truncate") is False)
        needed = call.tokens + (0 if native else call.max_tokens or 0)
        if model.window is None or needed <= model.window or model.truncates or truncates:
            return None
        unnamed = "The input is longer than the context length."
        return Refuse(400, dialect.overflow(model.window) if model.names_window else unnamed)


def _raw(raw: Raw) -> web.Response:
    return web.Response(body=_bytes(raw.body), status=raw.status, headers=raw.headers)


def _bytes(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else data


async def _stream(request: web.Request, dialect: OpenAI, say: Say, read: int) -> web.StreamResponse:
    if say.gate:
        await say.gate.wait()
    await asyncio.sleep(say.delay)
    response = web.StreamResponse(headers={"Content-Type": dialect.content_type})
    await response.prepare(request)
    await response.write(_bytes(dialect.start(say, read)))
    for piece in say.pieces:
        if isinstance(piece, str):
            await response.write(_bytes(dialect.text(piece)))
        else:
            await (piece.wait() if isinstance(piece, Gate) else asyncio.sleep(piece))
    match say.fault:
        case None:
            written = tokens_in("".join(p for p in say.pieces if isinstance(p, str))) + 1
            await response.write_eof(_bytes(dialect.end(say, read, written)))
        case Refuse():
            await response.write_eof(_bytes(dialect.error_event(say.fault)))
        case "garbage":
            await response.write_eof(b"data: \xff{<html>\n\n")
        case "reset" if request.transport:
            await asyncio.sleep(0.05)  # Lets the text before it be read.
            request.transport.abort()
        case "stall":
            await asyncio.Event().wait()
    return response
