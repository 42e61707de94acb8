"""Pleat on free ports, in this process or as a real `pleat serve`. Fixtures are in conftest.py.

    pleat = await serve("context", models={"m": {"model": "openai/m", "api_base": url}})
    await pleat.context.Fit(request)                 # Raw stubs: .context and .distill
    await pleat.client.fit(messages, model="m")      # The Python client
    await pleat.metric("pleat_context_fits_total", outcome="folded")
    assert await reason_of(pleat.context.Fit(bad)) == "INVALID_REQUEST"

Name no service to get both, or name both and "gateway" to get that too, at `.url`.
Keywords are the settings, as in the TOML file. `spawn` takes the same, plus `env`, and
 its result also has `.logs()`, `.process`, `.stop()` and `.kill()`.
"""

import asyncio
import json
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import aiohttp
import grpc
import pytest
from google.rpc import error_details_pb2, status_pb2
from prometheus_client.parser import text_string_to_metric_families

from pleat.client import Client
from pleat.context.v1.context_pb2_grpc import ContextServiceStub
from pleat.distill.v1.distill_pb2_grpc import DistillServiceStub
from tests.support.event_loop import eventually

SERVICES = ("context", "distill")
_FREE = "127.0.0.1:0"
_OPTIONS = [("grpc.max_receive_message_length", -1), ("grpc.use_local_subchannel_pool", 1)]


class Running:
    """`addresses` and `channels` are by service. The first also has `metrics`."""

    async def connect(self, addresses: Mapping[str, str], stack: AsyncExitStack) -> None:
        self.addresses = addresses
        self.url = addresses.get("gateway")
        some = addresses.get("context") or addresses["distill"]
        where = {name: addresses.get(name, some) for name in SERVICES}
        self.channels = {
            name: await stack.enter_async_context(grpc.aio.insecure_channel(address, _OPTIONS))
            for name, address in where.items()
        }
        self.context = ContextServiceStub(self.channels["context"])
        self.distill = DistillServiceStub(self.channels["distill"])
        self.client = await stack.enter_async_context(Client(where["context"], where["distill"]))

    async def metrics(self) -> str:
        async with aiohttp.request("GET", f"http://{self.addresses['metrics']}/metrics") as reply:
            return await reply.text()

    async def metric(self, name: str, /, **labels: str) -> float:
        return sample(await self.metrics(), name, **labels)


class Spawned(Running):
    def __init__(self, process: asyncio.subprocess.Process, log: Path) -> None:
        self.process = process
        self.log = log

    def logs(self, event: str | None = None) -> list[dict[str, Any]]:
        whole_lines = self.log.read_text().split("\n")[:-1]
        lines = [json.loads(line) for line in whole_lines if line.startswith("{")]
        return [line for line in lines if event in (None, line["event"])]

    async def stop(self) -> int:
        self.process.terminate()
        return await self.process.wait()

    async def kill(self) -> None:
        if self.process.returncode is None:
            self.process.kill()
        await self.process.wait()


@asynccontextmanager
async def in_process(*names: str, **settings: Any) -> AsyncIterator[Running]:
    from pleat_app.serving import open_server
    from pleat_app.settings import Settings

    checked = Settings.model_validate(_on_free_ports(settings))
    async with open_server(checked, names or SERVICES) as server, AsyncExitStack() as stack:
        running = Running()
        await running.connect(server.addresses, stack)
        yield running


@asynccontextmanager
async def as_process(
    *names: str, env: Mapping[str, str] | None = None, **settings: Any
) -> AsyncIterator[Spawned]:
    """Raises `RuntimeError`, with the process's output, if it does not start."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PLEAT_")}
    for name, value in _on_free_ports(settings).items():
        variables[f"PLEAT_{name.upper()}"] = value if isinstance(value, str) else json.dumps(value)
    async with AsyncExitStack() as stack:
        path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pleat-")), "log")
        log = stack.enter_context(path.open("wb"))  # noqa: ASYNC230  Empty and local.
        command = [sys.executable, "-m", "pleat_cli", "serve"]
        command += ["--gateway"] if "gateway" in names else names
        process = await asyncio.create_subprocess_exec(
            *command, env={**variables, **(env or {})}, stdout=log, stderr=log
        )
        spawned = Spawned(process, path)
        stack.push_async_callback(spawned.kill)
        await eventually(lambda: spawned.logs("ready") or process.returncode is not None, 90)
        if process.returncode is not None:
            raise RuntimeError(spawned.log.read_text())
        await spawned.connect(spawned.logs("ready")[0], stack)
        yield spawned


def sample(metrics: str, name: str, /, **labels: str) -> float:
    """The sum of the series that have these labels. There must be one."""
    values = [
        each.value
        for family in text_string_to_metric_families(metrics)
        for each in family.samples
        if each.name == name and labels.items() <= each.labels.items()
    ]
    assert values, f"no series {name} with {labels}"
    return sum(values)


def error_status(error: grpc.aio.AioRpcError) -> status_pb2.Status:
    return status_pb2.Status.FromString(error.trailing_metadata()["grpc-status-details-bin"])


def error_reason(error: grpc.aio.AioRpcError) -> str:
    info = error_details_pb2.ErrorInfo()
    assert error_status(error).details[0].Unpack(info)
    assert info.domain == "pleat"
    return info.reason


async def failure_of(call: Awaitable[object] | AsyncIterator[object]) -> grpc.aio.AioRpcError:
    """How a raw stub's call, unary or streamed, fails."""
    with pytest.raises(grpc.aio.AioRpcError) as caught:
        _ = await call if isinstance(call, Awaitable) else [each async for each in call]
    return caught.value


async def reason_of(call: Awaitable[object] | AsyncIterator[object]) -> str:
    return error_reason(await failure_of(call))


def _on_free_ports(settings: Mapping[str, Any]) -> dict[str, Any]:
    listening = {
        name: {"listen": _FREE, **settings.get(name, {})} for name in (*SERVICES, "gateway")
    }
    return {"metrics_listen": _FREE, **settings, **listening}
