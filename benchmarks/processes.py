"""Starts what is measured, each as users run it, and reads its CPU time and memory."""

import asyncio
import json
import os
import secrets
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import aiohttp
import psutil

from benchmarks import peers
from benchmarks.upstream import FACTS, MODELS, SUMMARY
from demo.processes import free_port

KEY = f"sk-{secrets.token_hex(16)}"
WINDOW = 128_000
_TENSORZERO_SETTINGS = """
[gateway]
disable_pseudonymous_usage_analytics = true
observability.enabled = false
"""
_TENSORZERO_MODEL = """
[models.{name}]
routing = ["local"]
[models.{name}.providers.local]
type = "openai"
model_name = "{name}"
api_base = "http://{at}/v1"
api_key_location = "none"
"""
# Its Python package holds the whole gateway, which listens on a loopback port of its own choice.
_START_TENSORZERO = """
import signal, sys
from tensorzero.tensorzero import _start_http_gateway
gateway = _start_http_gateway(
    config_file=sys.argv[1], clickhouse_url=None, postgres_url=None, valkey_url=None,
    async_setup=False,
)
signal.pause()
"""


@dataclass(frozen=True)
class Process:
    address: str
    seconds_to_ready: float
    _root: psutil.Process
    distill_address: str = ""

    def cpu(self) -> float:
        """Milliseconds, its threads and children included."""
        return 1000 * sum(sum(each.cpu_times()[:2]) for each in self._family())

    def memory(self) -> float:
        """Resident megabytes."""
        return sum(each.memory_info().rss for each in self._family()) / 1e6

    def _family(self) -> list[psutil.Process]:
        return [self._root, *self._root.children(recursive=True)]


@asynccontextmanager
async def upstream() -> AsyncIterator[Process]:
    port = free_port()
    async with _run([sys.executable, "-m", "benchmarks.upstream", str(port)], port) as process:
        yield process


@asynccontextmanager
async def services(
    models: Process,
    database_url: str = "",
    *,
    python: str | Path = sys.executable,
    settings: Mapping[str, str] = {},
    with_gateway: bool = False,
) -> AsyncIterator[Process]:
    """Run both services in one process, with metrics, logs and SQLite on.

    `python` may be another release's. `settings` are environment variables that override these.
    """
    port, metrics, distill, front = (free_port() for _ in range(4))
    with tempfile.TemporaryDirectory() as folder:
        names = (*MODELS, SUMMARY, FACTS)
        variables = {
            "PLEAT_DATABASE_URL": database_url or f"sqlite:///{folder}/pleat.db",
            "PLEAT_METRICS_LISTEN": f"127.0.0.1:{metrics}",
            "PLEAT_CONTEXT": json.dumps({"listen": f"127.0.0.1:{port}", "compact_model": SUMMARY}),
            "PLEAT_DISTILL": json.dumps({"listen": f"127.0.0.1:{distill}"}),
            "PLEAT_GATEWAY": json.dumps({"listen": f"127.0.0.1:{front}"}),
            "PLEAT_MODELS": json.dumps(
                {name: _model(name, models) | {"window": WINDOW} for name in names}
            ),
            **settings,
        }
        # With -P, another release does not import this checkout's code.
        command = [str(python), *([] if python == sys.executable else ["-P"]), "-m", "pleat_cli"]
        command += ["serve", "--gateway"] if with_gateway else ["serve"]
        ready = f"{front}/v1/models" if with_gateway else f"{metrics}/healthz"
        async with _run(command, front if with_gateway else port, variables, ready) as process:
            yield replace(process, distill_address=f"127.0.0.1:{distill}")


@asynccontextmanager
async def gateway(behind: Process) -> AsyncIterator[Process]:
    port = free_port()
    section = {"listen": f"127.0.0.1:{port}", "context_address": behind.address}
    command = [sys.executable, "-m", "pleat_cli", "gateway"]
    async with _run(command, port, {"PLEAT_GATEWAY": json.dumps(section)}) as process:
        yield process


@asynccontextmanager
async def litellm_proxy(models: Process) -> AsyncIterator[Process]:
    """With no database and no callbacks, which is its fastest."""
    port = free_port()
    listed = [
        {"model_name": name, "litellm_params": _model(name, models) | {"api_key": "none"}}
        for name in MODELS
    ]
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as config:
        print(json.dumps({"model_list": listed}), file=config, flush=True)
        command = [str(peers.installed("litellm") / "litellm"), "--config", config.name]
        command += ["--host", "127.0.0.1", "--port", str(port), "--telemetry", "False"]
        variables = peers.variables() | {"LITELLM_MASTER_KEY": KEY}
        async with _run(command, port, variables, f"{port}/health/liveliness") as process:
            yield process


@asynccontextmanager
async def tensorzero(models: Process) -> AsyncIterator[Process]:
    """Run it with no database, observability or analytics."""
    sections = "".join(_TENSORZERO_MODEL.format(name=name, at=models.address) for name in MODELS)
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as config:
        print(_TENSORZERO_SETTINGS + sections, file=config, flush=True)
        python = str(peers.installed("tensorzero") / "python")
        async with _run([python, "-P", "-c", _START_TENSORZERO, config.name], 0) as process:
            yield process


@asynccontextmanager
async def smg(models: Process) -> AsyncIterator[Process]:
    """Run it with no history and no tokenizer."""
    port = free_port()
    command = [str(peers.installed("smg") / "smg"), "launch", "--backend", "openai"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    command += ["--prometheus-host", "127.0.0.1", "--prometheus-port", str(free_port())]
    command += ["--worker-urls", f"http://{models.address}", "--history-backend", "none"]
    command += ["--disable-tokenizer-autoload"]
    async with _run(command, port, peers.variables(), f"{port}/readiness") as process:
        yield process


def _model(name: str, models: Process) -> dict[str, object]:
    return {"model": f"openai/{name}", "api_base": f"http://{models.address}/v1"}


@asynccontextmanager
async def _run(
    command: Sequence[str], port: int, variables: Mapping[str, str] = {}, ready: str = ""
) -> AsyncIterator[Process]:
    """Start a server, and wait until `ready` (a port and path) gives a 200 or `port` any answer.

    With a `port` of 0, the server picks its own.
    """
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("PLEAT_")}
    inherited.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each start would compile every module.
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        child = await asyncio.create_subprocess_exec(
            *command, env={**inherited, **variables}, stdout=log, stderr=log
        )
        try:
            while not (port and await _answers(f"http://127.0.0.1:{ready or port}", bool(ready))):
                if child.returncode is not None:
                    log.seek(0)
                    sys.exit(f"{Path(command[0]).name} did not start:\n{log.read().decode()}")
                port = port or _listening_port(child.pid)
                await asyncio.sleep(0.02)
            seconds = time.perf_counter() - started
            yield Process(f"127.0.0.1:{port}", seconds, psutil.Process(child.pid))
        finally:
            with suppress(ProcessLookupError):
                child.kill()
            await child.wait()


def _listening_port(pid: int) -> int:
    sockets = psutil.Process(pid).net_connections()
    return next((each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN), 0)


async def _answers(url: str, strictly: bool) -> bool:
    with suppress(aiohttp.ClientError):
        async with aiohttp.request("GET", url) as response:
            return response.ok or not strictly
    return False
