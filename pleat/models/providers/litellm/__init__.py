"""Every other provider, through LiteLLM, which runs in a child process.

LiteLLM is set up through the environment and its own globals, which belong to the program that
embeds Pleat. It also takes seconds to import, and blocks while it signs requests. One child
serves the whole process, and ends when the process does. Each call gets a socket pair of its own,
so closing the socket cancels the call, and nothing listens on an address.
"""

import asyncio
import json
import os
import socket
import subprocess
import sys
from collections.abc import AsyncGenerator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import msgspec

from pleat.errors import PleatError, Reason
from pleat.formats.json_fields import JsonObject
from pleat.models.endpoint import Endpoint
from pleat.models.interface import Request
from pleat.models.providers.body import openai_body
from pleat.models.providers.chunks import Broken, Chunk, Declined
from pleat.models.providers.lines import Lines

# All other streams wait while LiteLLM translates a request. A longer chat is fitted again.
MAX_PIECES = 20_000


class Call(msgspec.Struct):
    """How to reach the model. The child reads it after the environment, and before the body."""

    provider: str
    model: str
    options: JsonObject  # LiteLLM's own keyword arguments.
    keyless: bool  # Whether the server must be sent no credentials.
    timeout: float


class Line(msgspec.Struct, omit_defaults=True):
    """One line of the child's answer: a chunk, or the fault that ends it."""

    chunk: Chunk | None = None
    declined: tuple[int, str, float | None] | None = None
    broken: str | None = None
    failed: tuple[str, str] | None = None  # The reason and the message of a `PleatError`.


_decode = msgspec.json.Decoder(Line).decode


@dataclass
class LiteLLMWire:
    endpoint: Endpoint
    responses: bool = False  # Whether to use OpenAI's Responses API whatever LiteLLM would choose.

    def encode(self, request: Request) -> bytes:
        if sum(max(1, len(m.parts)) + len(m.tool_calls) for m in request.messages) > MAX_PIECES:
            problem = f"Payload too large: LiteLLM takes {MAX_PIECES} parts and calls at most."
            raise Declined(413, problem)
        # The environment goes with each call, so that a key that was changed since is used.
        environment = json.dumps(dict(os.environ)).encode()
        call = msgspec.json.encode(_call(self.endpoint, self.responses))
        return b"\n".join((environment, call, msgspec.json.encode(openai_body(request)), b""))

    async def stream(self, body: bytes) -> AsyncGenerator[list[Chunk], None]:
        try:
            reader, writer = await asyncio.open_connection(sock=await _child.connect())
            try:
                writer.write(body)
                lines = Lines()
                while data := await reader.read(1 << 16):
                    if arrived := [_decode(line) for line in lines.feed(data)]:
                        yield [line.chunk for line in arrived if line.chunk]
                        _raise_fault(arrived[-1])
            finally:
                writer.transport.abort()
        except OSError as error:
            raise Broken(f"was not reached, as LiteLLM's process ended ({error})") from None


async def start() -> None:
    """Start the child now, so that no request waits for it. Raises `OSError`."""
    (await _child.connect()).close()


def _call(endpoint: Endpoint, responses: bool) -> Call:
    settings, provider = endpoint.settings, endpoint.provider
    # LiteLLM has its own default addresses, but both ways to OpenAI must use the same one.
    base = endpoint.base if provider == "openai" else settings.api_base
    keyless = bool(base and not endpoint.key and not endpoint.is_cloud)
    options = {
        "api_base": base,
        # Given no key, LiteLLM would look for the provider's own.
        "api_key": "no-key" if keyless else endpoint.key,
        "api_version": settings.api_version,
        "base_model": settings.base_model,
        "aws_region_name" if provider != "vertex_ai" else "vertex_location": settings.region,
        "vertex_project": settings.project,
    }
    model = endpoint.model
    return Call(
        provider,
        f"responses/{model.removeprefix('responses/')}" if responses else model,
        {name: value for name, value in options.items() if value},
        keyless,
        settings.first_token_timeout + settings.stall_timeout,
    )


def _raise_fault(line: Line) -> None:
    if line.declined:
        raise Declined(*line.declined)
    if line.broken:
        raise Broken(line.broken)
    if line.failed:
        raise PleatError(Reason[line.failed[0]], line.failed[1])


class _Child:
    """The process, which is started on first use and again if it has ended."""

    def __init__(self) -> None:
        # One thread does all the blocking work, in turn, for any number of event loops.
        self._thread = ThreadPoolExecutor(1, "litellm")
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    async def connect(self) -> socket.socket:
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._connect)

    def _connect(self) -> socket.socket:
        if self._running and self._running[0].poll() is not None:
            self._running[1].close()
            self._running = None
        self._running = self._running or _spawn()
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._running[1], [b"."], [theirs.fileno()])
        return ours


def _spawn() -> tuple[subprocess.Popen[bytes], socket.socket]:
    control, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__name__}.child"],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,  # Ctrl-C must not cut the streams that Pleat lets finish.
        )
    if not control.recv(1):  # It writes one byte when it is ready.
        control.close()
        raise OSError(f"exit status {process.wait()}")
    return process, control


_child = _Child()
