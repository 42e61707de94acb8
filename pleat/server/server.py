"""Serves services on their addresses, and stops without cutting a call short."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from pleat.config.addresses import join, split
from pleat.errors import cannot_listen
from pleat.server.access import Access
from pleat.server.calls import Calls
from pleat.server.handlers import service_handler
from pleat.server.monitoring import open_monitoring
from pleat.server.service import Service
from pleat.server.settings import ServerSettings
from pleat.server.tls import Tls

# How long a busy server still takes calls after saying NOT_SERVING, while balancers catch up.
_NOTICE_SECONDS = 5


class Server:
    """Making one reads the certificates and checks the addresses, but opens nothing.

    `listen` has each service's address by its name, and that of `metrics`.
    """

    def __init__(self, settings: ServerSettings, access: Access, listen: Mapping[str, str]) -> None:
        self._settings = settings
        self._metrics_listen = listen["metrics"]
        self._tls = Tls(settings.tls) if settings.tls else None
        for name, address in listen.items():
            setting = "metrics_listen" if name == "metrics" else f"{name}.listen"
            access.check_address(setting, address)
        self._health = health.aio.HealthServicer()
        self._servers: list[grpc.aio.Server] = []
        self._serving = False

    @asynccontextmanager
    async def open(self, calls: Calls) -> AsyncIterator[dict[str, str]]:
        """Yield the addresses, with any port 0 filled in. Leaving cuts the calls still open."""
        self._calls = calls
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._stop)
            monitoring = open_monitoring(
                self._metrics_listen, calls.registry, calls.access, self._tls, lambda: self._serving
            )
            addresses = {"metrics": await stack.enter_async_context(monitoring)}
            for name, service in calls.services.items():
                addresses[name] = await self._start(name, service)
            self._serving = True
            yield addresses

    async def drain(self, *others: Callable[[], Awaitable[object]]) -> None:
        """Say NOT_SERVING, then take no new call, and give the open ones time to finish.

        `others` drain the process's other listeners. They start when new calls stop.
        """
        until = time.monotonic() + self._settings.shutdown_seconds
        self._serving = False
        await self._health.enter_graceful_shutdown()
        await self._calls.ended(min(_NOTICE_SECONDS, self._settings.shutdown_seconds))
        # gRPC would also wait for every watcher of health, so its wait is cut short.
        left = max(0, until - time.monotonic())
        stopped = asyncio.gather(*(server.stop(left) for server in self._servers))
        with suppress(TimeoutError):
            async with asyncio.timeout(left):
                await asyncio.gather(self._calls.ended(left), *(drain() for drain in others))
        await asyncio.wait([stopped], timeout=min(2, left))  # For the last replies to be read.

    async def _start(self, name: str, service: Service) -> str:
        full_name = service.descriptor.full_name
        server = grpc.aio.server(
            handlers=[service_handler(full_name, self._calls.methods)],
            options=[
                ("grpc.so_reuseport", 0),  # Or a second server would silently share the port.
                # gRPC's own rejection gives no reason, so it is only a backstop behind ours.
                ("grpc.max_receive_message_length", 2 * self._settings.limits.max_request_bytes),
                # A burst waits its turn, and `limits.max_calls` gives the rejection a reason.
                ("grpc.server.max_pending_requests", 100_000),
                ("grpc.server.max_pending_requests_hard_limit", 100_000),
                # Open calls go on to their end on the old connection, however long they take.
                ("grpc.max_connection_age_ms", int(self._settings.max_connection_seconds * 1000)),
                ("grpc.keepalive_time_ms", 60_000),  # Finds a caller that vanished.
                ("grpc.keepalive_permit_without_calls", 1),
                ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
            ],
        )
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        reflection.enable_server_reflection(
            [full_name, health.SERVICE_NAME, reflection.SERVICE_NAME], server
        )
        await self._health.set(full_name, health_pb2.HealthCheckResponse.SERVING)
        host, port = split(service.listen)
        try:  # gRPC does not say why it cannot listen, and is content with half of `localhost`.
            (await asyncio.get_running_loop().create_server(asyncio.Protocol, host, port)).close()
        except OSError as error:
            raise cannot_listen(f"{name}.listen", service.listen, error) from None
        if self._tls:
            port = server.add_secure_port(service.listen, self._tls.grpc)
        else:
            port = server.add_insecure_port(service.listen)
        await server.start()
        self._servers.append(server)
        return join(host, port)

    async def _stop(self) -> None:
        await asyncio.gather(*(server.stop(None) for server in self._servers))
        await self._calls.ended(5)  # They are cancelled, and still need the models to tidy up.
