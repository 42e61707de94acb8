"""Serves the gateway, under the same access rules as the services."""

import contextlib
import ssl
from collections.abc import AsyncIterator

from aiohttp import web

from pleat import client
from pleat.config.addresses import dialable, join, split
from pleat.errors import cannot_listen
from pleat.server.access import Access
from pleat.server.tls import Tls
from pleat_app.process import Running
from pleat_app.settings import Settings
from pleat_gateway.app import make_app
from pleat_gateway.settings import ServiceTlsSettings


@contextlib.asynccontextmanager
async def serve_gateway(
    settings: Settings, embedded: client.Client | None = None
) -> AsyncIterator[Running]:
    """Serve until the block ends, which cuts the requests that are still open.

    The gateway calls the services through `embedded`, or else over gRPC.
    """
    listen = settings.gateway.listen
    access = Access(settings)
    access.check_address("gateway.listen", listen)
    secure = _https(settings)
    host, port = split(listen)
    async with embedded or _remote_client(settings) as services:
        hosts = (host, *settings.gateway.allowed_hosts)
        runner = web.AppRunner(
            make_app(
                services, settings.limits, hosts, access.caller, embedded=embedded is not None
            ),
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
            url = f"https://{address}" if secure else f"http://{address}"
            yield Running({"gateway": url}, runner.cleanup)
        finally:
            if runner.server:  # It has not drained.
                for connection in runner.server.connections:
                    connection.force_close()
                await runner.cleanup()


def _https(settings: Settings) -> ssl.SSLContext | None:
    if settings.tls is None:
        return None
    tls = Tls(settings.tls)
    if tls.mutual:  # Or the gateway would be a way around it.
        tls.http.verify_mode = ssl.CERT_REQUIRED
    return tls.http


def _remote_client(settings: Settings) -> client.Client:
    gateway = settings.gateway
    files = gateway.service_tls or (settings.tls and ServiceTlsSettings())
    return client.Client(
        gateway.context_address or dialable(settings.context.listen),
        gateway.distill_address or dialable(settings.distill.listen),
        tls=client.Tls(files.ca_file, files.cert_file, files.key_file) if files else None,
    )
