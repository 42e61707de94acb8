"""`pleat serve`: wires the database, the models and the services into one process."""

import argparse
import asyncio
import contextlib
import gc
import importlib
import signal
from collections.abc import AsyncIterator, Sequence
from importlib.resources import files
from pathlib import Path

import msgspec
import prometheus_client as prometheus
import structlog
import uvloop

from pleat.config.database_url import without_password
from pleat.database import MIGRATIONS, Database
from pleat.models.registry import open_models
from pleat.server.server import Server
from pleat.server.service import Resources
from pleat.threads import Threads
from pleat_app.settings import Settings
from pleat_cli.process import prepare_process

SERVICES = ("context", "distill")

log = structlog.get_logger()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("service", nargs="?", choices=SERVICES, help="default: both")
    parser.add_argument(
        "--check",
        action="store_true",
        help="check the settings, tokens and certificates, print the settings and exit",
    )


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    names = (arguments.service,) if arguments.service else SERVICES
    server = make_server(settings, names)
    if arguments.check:
        print(_shown(settings))
        return 0
    prepare_process(settings)
    prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
    uvloop.run(_serve(server, settings, names))
    return 0


def make_server(settings: Settings, names: Sequence[str]) -> Server:
    listen = {name: getattr(settings, name).listen for name in names}
    metrics = settings.metrics_listen or f"127.0.0.1:{9464 if 'context' in names else 9465}"
    return Server(settings, {**listen, "metrics": metrics})


@contextlib.asynccontextmanager
async def open_services(
    server: Server, settings: Settings, names: Sequence[str]
) -> AsyncIterator[dict[str, str]]:
    """Serve until the block ends. Yields each service's address, and that of `metrics`."""
    registry = prometheus.CollectorRegistry()
    prometheus.ProcessCollector(registry=registry)
    async with contextlib.AsyncExitStack() as stack:
        database = Database(settings.database_url)
        stack.push_async_callback(asyncio.to_thread, database.close)
        # Any newer set of tables stops the start before another set is migrated.
        packages = {"models": "pleat.models"} | {name: f"{name}_service" for name in names}
        for name, package in packages.items():
            await database.check(Path(str(files(package))) / "migrations", name)
        await database.migrate(MIGRATIONS, "database")
        models = await stack.enter_async_context(open_models(settings.models, database, registry))
        resources = Resources(database, models, registry, Threads())
        services = {}
        for name in names:
            open_service = importlib.import_module(f"{name}_service.service").open_service
            opening = open_service(getattr(settings, name), resources)
            services[name] = await stack.enter_async_context(opening)
        yield await stack.enter_async_context(server.open(services, registry))


async def _serve(server: Server, settings: Settings, names: Sequence[str]) -> None:
    async with open_services(server, settings, names) as addresses:
        signals: asyncio.Queue[None] = asyncio.Queue()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, None)
        gc.freeze()  # A full collection would otherwise walk every module, and stall all streams.
        log.info("ready", **addresses)
        await signals.get()
        log.info("stopping")
        drained, hurried = asyncio.create_task(server.drain()), asyncio.create_task(signals.get())
        await asyncio.wait([drained, hurried], return_when=asyncio.FIRST_COMPLETED)
    log.info("stopped")


def _shown(settings: Settings) -> str:
    shown = settings.model_dump(mode="json")
    urls = [(shown, "database_url"), (shown, "otlp_endpoint")]
    for table, name in urls + [(model, "api_base") for model in shown["models"].values()]:
        table[name] = table[name] and without_password(table[name])
    return msgspec.json.format(msgspec.json.encode(shown)).decode()
