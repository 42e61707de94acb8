"""The HTTP port: /metrics for Prometheus, and /healthz for probes that cannot speak TLS to gRPC."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest

from pleat.config.addresses import is_loopback, join, split
from pleat.errors import PleatError, cannot_listen
from pleat.server.access import Access
from pleat.server.tls import Tls


@asynccontextmanager
async def open_monitoring(
    address: str,
    registry: CollectorRegistry,
    access: Access,
    tls: Tls | None,
    is_serving: Callable[[], bool],
) -> AsyncIterator[str]:
    """Yields the address. Off loopback, the metrics are guarded as the services are."""
    guarded = not is_loopback(address)

    async def metrics(request: web.Request) -> web.Response:
        if guarded:
            if tls and tls.mutual and not request.get_extra_info("peercert"):
                return web.Response(status=403, text="Send a client certificate.\n")
            try:
                access.caller(request.headers.get("Authorization"))
            except PleatError as error:
                challenge = {"WWW-Authenticate": "Bearer"}
                return web.Response(status=401, text=f"{error.message}\n", headers=challenge)
        body = await asyncio.to_thread(generate_latest, registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def health(_: web.Request) -> web.Response:
        if is_serving():
            return web.Response(text="SERVING\n")
        return web.Response(status=503, text="NOT_SERVING\n")

    application = web.Application()
    application.add_routes([web.get("/metrics", metrics), web.get("/healthz", health)])
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        host, port = split(address)
        secure = tls.http if tls and guarded else None
        try:
            await web.TCPSite(runner, host, port, ssl_context=secure).start()
        except OSError as error:
            raise cannot_listen("metrics_listen", address, error) from None
        yield join(host, runner.addresses[0][1])
    finally:
        await runner.cleanup()
