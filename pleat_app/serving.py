"""Puts the services on their ports, and the gateway beside them when asked."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from functools import partial

import prometheus_client as prometheus

from pleat.client import Client
from pleat.server.access import Access
from pleat.server.in_process import InProcess
from pleat.server.server import Server
from pleat_app.gateway import serve_gateway
from pleat_app.process import Running
from pleat_app.services import open_services
from pleat_app.settings import SERVICES, Settings


def check(settings: Settings, names: Collection[str]) -> None:
    """Raise `StartError` for a token, certificate or address that would stop the start."""
    _make_server(settings, Access(settings), names)


def _make_server(settings: Settings, access: Access, names: Collection[str]) -> Server:
    listen = {name: getattr(settings, name).listen for name in names}
    metrics = settings.metrics_listen or f"127.0.0.1:{9464 if 'context' in names else 9465}"
    return Server(settings, access, {**listen, "metrics": metrics})


@asynccontextmanager
async def open_server(settings: Settings, names: Collection[str]) -> AsyncIterator[Running]:
    """Serve until the block ends. `names` are from `context`, `distill` and `gateway`."""
    access = Access(settings)
    server = _make_server(settings, access, names)
    registry = prometheus.CollectorRegistry()
    prometheus.ProcessCollector(registry=registry)
    services = [name for name in SERVICES if name in names]
    async with (
        open_services(settings, access, services, registry) as calls,
        server.open(calls) as addresses,
    ):
        if "gateway" not in names:
            yield Running(addresses, server.drain)
            return
        async with serve_gateway(settings, Client(transport=InProcess(calls))) as gateway:
            yield Running(addresses | gateway.addresses, partial(server.drain, gateway.drain))
