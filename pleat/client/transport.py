"""How a request reaches a service: the interface, and its form over gRPC."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from google.rpc.error_details_pb2 import ErrorInfo, RetryInfo
from grpc_status import rpc_status

from pleat.context.v1 import context_pb2
from pleat.distill.v1 import distill_pb2
from pleat.errors import PleatError, Reason

Metadata = dict[str, str]

_SERVICES = (
    context_pb2.DESCRIPTOR.services_by_name["ContextService"],
    distill_pb2.DESCRIPTOR.services_by_name["DistillService"],
)
_LARGE_BYTES = 1 << 20
_OPTIONS = (
    ("grpc.max_receive_message_length", -1),  # The server sets the limit.
    ("grpc.enable_http_proxy", 0),  # A proxy that is meant for the internet would see every chat.
    ("grpc.use_local_subchannel_pool", 1),  # So that closing a client closes its connections.
    ("grpc.lb_policy_name", "round_robin"),  # A name may stand for several replicas.
    ("grpc.max_reconnect_backoff_ms", 1000),  # gRPC would shun a restarted service for minutes.
)


@dataclass(frozen=True)
class Tls:
    """PEM files. `ca` defaults to the public authorities; `cert` and `key` make TLS mutual."""

    ca: str | Path | None = None
    cert: str | Path | None = None
    key: str | Path | None = None

    def credentials(self) -> grpc.ChannelCredentials:
        if bool(self.cert) != bool(self.key):
            raise ValueError("mutual TLS needs both cert and key")
        files = (self.ca, self.key, self.cert)
        return grpc.ssl_channel_credentials(*(Path(f).read_bytes() if f else None for f in files))


class Transport(Protocol):
    """Carries requests. Each RPC has its own request type, so the request names the method."""

    async def call(self, request: Message, metadata: Metadata, seconds: float | None) -> Any:
        """Return the response, or raise `PleatError`. `seconds` is the deadline."""

    def stream(
        self, request: Message, metadata: Metadata, seconds: float | None
    ) -> AsyncGenerator[Any, None]:
        """Yield the responses. Closing the generator cancels the call."""

    async def offload(self, work: Callable[[], object]) -> None:
        """Do slow work without holding up other calls."""
        await asyncio.to_thread(work)

    async def close(self) -> None:
        """Release the connections."""


class Grpc(Transport):
    """Calls the services through `grpc.aio`. It connects on the first call."""

    _library: Any = grpc.aio
    # A channel works only where it was opened, so another event loop gets new ones.
    _place: Callable[[], object] = staticmethod(asyncio.get_running_loop)

    def __init__(self, context: str, distill: str, tls: Tls | None) -> None:
        self._addresses = (context, distill)
        self._credentials = tls.credentials() if tls else None
        self._open = _Connection(None, [], {})

    async def call(self, request: Message, metadata: Metadata, seconds: float | None) -> Any:
        try:
            return await self._start(request, metadata, seconds)
        except grpc.RpcError as error:
            raise read_failure(error) from None

    async def stream(
        self, request: Message, metadata: Metadata, seconds: float | None
    ) -> AsyncGenerator[Any, None]:
        call = self._start(request, metadata, seconds)
        try:
            async for response in call:
                yield response
        except grpc.RpcError as error:
            raise read_failure(error) from None
        finally:
            call.cancel()

    async def close(self) -> None:
        for channel in self._detach():
            await channel.close()

    def _start(self, request: Message, metadata: Metadata, seconds: float | None) -> Any:
        method = self._connection().methods[type(request)]
        data = request.SerializeToString()
        # With the size, a service can reject a large request before it has arrived.
        size = [("x-request-bytes", str(len(data)))] if len(data) > _LARGE_BYTES else []
        return method(data, metadata=(*metadata.items(), *size), timeout=seconds)

    def _connection(self) -> "_Connection":
        connection = self._open
        if connection.place != self._place():
            channels = [self._channel(address) for address in self._addresses]
            methods = {
                GetMessageClass(method.input_type): _method(channel, method)
                for channel, service in zip(channels, _SERVICES, strict=True)
                for method in service.methods
            }
            connection = self._open = _Connection(self._place(), channels, methods)
        return connection

    def _channel(self, address: str) -> Any:
        if self._credentials:
            return self._library.secure_channel(address, self._credentials, _OPTIONS)
        return self._library.insecure_channel(address, _OPTIONS)

    def _detach(self) -> list[Any]:
        """Let go of the channels, and return those that can be closed from here."""
        connection, self._open = self._open, _Connection(None, [], {})
        return connection.channels if connection.place == self._place() else []


@dataclass(frozen=True, slots=True)
class _Connection:
    place: object
    channels: list[Any]
    methods: dict[type[Message], Callable[..., Any]]


def _method(channel: Any, method: MethodDescriptor) -> Any:
    return (channel.unary_stream if method.server_streaming else channel.unary_unary)(
        f"/{method.containing_service.full_name}/{method.name}",
        response_deserializer=GetMessageClass(method.output_type).FromString,
    )


def read_failure(error: Any) -> PleatError:
    """Turn a failed gRPC call into the error that the service raised."""
    info, retry = ErrorInfo(), RetryInfo()
    with contextlib.suppress(ValueError):  # A proxy replaced the status but kept its details.
        status = rpc_status.from_call(error)
        for detail in status.details if status else ():
            detail.Unpack(info)
            detail.Unpack(retry)
    said = error.details() or error.code().name
    if info.reason in Reason.__members__:
        wait = retry.retry_delay.ToMilliseconds() / 1000 if retry.HasField("retry_delay") else None
        return PleatError(Reason(info.reason), said, retry_after=wait)
    # The rest come from gRPC itself, or from a proxy on the way.
    match error.code():
        case grpc.StatusCode.UNAVAILABLE | grpc.StatusCode.CANCELLED:
            return PleatError(Reason.UNREACHABLE, f"is `pleat serve` running? gRPC says: {said}")
        case grpc.StatusCode.UNIMPLEMENTED:
            return PleatError(Reason.UNREACHABLE, f"another service is at that address: {said}")
        case grpc.StatusCode.DEADLINE_EXCEEDED:
            return PleatError(Reason.TIMED_OUT, "the call's deadline passed")
        case grpc.StatusCode.RESOURCE_EXHAUSTED if "larger than max" in said:
            return PleatError(Reason.INVALID_REQUEST, f"the request has too many bytes: {said}")
        case grpc.StatusCode.RESOURCE_EXHAUSTED:
            return PleatError(Reason.OVERLOADED, said)
        case _:
            return PleatError(Reason.INTERNAL, f"{error.code().name}: {said}")
