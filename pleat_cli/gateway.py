"""`pleat gateway`: serves the reference gateway under the same access rules as the services."""

import argparse
import asyncio
import contextlib
import gc
import signal
import ssl
from collections.abc import AsyncIterator

import structlog
import uvloop
from aiohttp import web

from pleat import client
from pleat.config.addresses import dialable, join, split
from pleat.errors import cannot_listen
from pleat.server.access import Access
from pleat.server.tls import Tls
from pleat_app.settings import Settings
from pleat_cli.process import prepare_process
from pleat_gateway.app import make_app
from pleat_gateway.settings import ServiceTlsSettings

log = structlog.get_logger()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has only the settings."""


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    prepare_process(settings)
    uvloop.run(_serve(settings))
    return 0


@contextlib.asynccontextmanager
async def open_gateway(settings: Settings) -> AsyncIterator[str]:
    """Yields its URL. Leaving gives open streams `shutdown_seconds` to finish."""
    listen = settings.gateway.listen
    access = Access(settings)
    access.check_address("gateway.listen", listen)
    secure = _https(settings)
    host, port = split(listen)
    async with _client(settings) as services:
        hosts = (host, *settings.gateway.allowed_hosts)
        runner = web.AppRunner(
            make_app(services, settings.limits, hosts, access.caller),
            access_log=None,  # The services log each call.
            handler_cancellation=True,  # A caller that leaves stops the model.
            shutdown_timeout=settings.shutdown_seconds,
        )
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, host, port, ssl_context=secure, backlog=4096).start()
            except OSError as error:
                raise cannot_listen("gateway.listen", listen, error) from None
            address = dialable(join(host, runner.addresses[0][1]))
            yield f"https://{address}" if secure else f"http://{address}"
        finally:
            await runner.cleanup()


async def _serve(settings: Settings) -> None:
    loop, stopped = asyncio.get_running_loop(), asyncio.Event()
    signals = (signal.SIGTERM, signal.SIGINT)
    async with open_gateway(settings) as url:
        for number in signals:
            loop.add_signal_handler(number, stopped.set)
        gc.freeze()  # Or a full collection would stall every stream.
        log.info("ready", gateway=url)
        await stopped.wait()
        for number in signals:  # A second signal does not wait for open streams.
            signal.signal(number, signal.SIG_DFL)
        log.info("stopping")


def _https(settings: Settings) -> ssl.SSLContext | None:
    if settings.tls is None:
        return None
    tls = Tls(settings.tls)
    if tls.mutual:  # Or the gateway would lend its own certificate to anyone.
        tls.http.verify_mode = ssl.CERT_REQUIRED
    return tls.http


def _client(settings: Settings) -> client.Client:
    gateway = settings.gateway
    files = gateway.service_tls or (settings.tls and ServiceTlsSettings())
    return client.Client(
        gateway.context_address or dialable(settings.context.listen),
        gateway.distill_address or dialable(settings.distill.listen),
        tls=client.Tls(files.ca_file, files.cert_file, files.key_file) if files else None,
    )
