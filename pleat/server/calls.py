"""The life of one call, over gRPC or in process: admit it, run it, and record how it ended."""

import asyncio
import re
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from prometheus_client import CollectorRegistry

from pleat.config.limits import MAX_ID_BYTES, BytesInFlight, Limits
from pleat.errors import PleatError, Reason, invalid
from pleat.logs import Line, annotate, log
from pleat.server.access import Access
from pleat.server.metrics import MethodMetrics, RpcMetrics
from pleat.server.requests import RequestReader
from pleat.server.service import Service

if TYPE_CHECKING:
    from pleat.server.tracing import Tracing

REQUEST_ID = "x-request-id"
_SIZE = re.compile("[0-9]{1,12}")

Metadata = Mapping[str, Any]
Request = Message | Callable[[], Awaitable[bytes]]
"""The request itself, or a way to receive it once its caller has been admitted."""


class Calls:
    """The methods that a process serves, and what all their calls share."""

    def __init__(
        self,
        services: Mapping[str, Service],
        access: Access,
        limits: Limits,
        registry: CollectorRegistry,
        tracing: "Tracing | None",
    ) -> None:
        self.services = services
        self.registry = registry
        self.access = access
        self.limits = limits
        self.tracing = tracing
        self.open = 0
        self.bytes = BytesInFlight(limits)
        self.metrics = RpcMetrics(registry)
        self.metrics.open_calls.set_function(lambda: self.open)
        self.metrics.bytes_in_flight.set_function(lambda: self.bytes.held)
        self.methods = [
            Method(self, service, method)
            for service in services.values()
            for method in service.descriptor.methods
        ]

    async def ended(self, seconds: float) -> None:
        """Wait until no call is open, but no longer than `seconds`."""
        until = time.monotonic() + seconds
        while self.open and time.monotonic() < until:  # noqa: ASYNC110  Costs calls nothing.
            await asyncio.sleep(0.02)


class Method:
    """One RPC. `seconds` is the caller's deadline, which the transport enforces by cancelling."""

    def __init__(self, calls: Calls, service: Service, descriptor: MethodDescriptor) -> None:
        self.calls = calls
        self.descriptor = descriptor
        self.name = f"{service.descriptor.full_name}/{descriptor.name}"
        self.rights = service.rights_for(descriptor.name)
        self.reader = RequestReader(descriptor.input_type, calls.limits)
        self.metrics = MethodMetrics(calls.metrics, descriptor)
        self._servicer = service.servicer

    async def call(self, request: Request, metadata: Metadata, seconds: float | None) -> Any:
        with _Call(self, metadata, seconds) as call:
            run = getattr(self._servicer, self.descriptor.name)
            response = await run(await call.admit(request))
            call.sent = 1
            return response

    async def stream(
        self, request: Request, metadata: Metadata, seconds: float | None
    ) -> AsyncGenerator[Any, None]:
        with _Call(self, metadata, seconds) as call:
            run = getattr(self._servicer, self.descriptor.name)
            responses = run(await call.admit(request))
            try:
                async for response in responses:
                    call.sent += 1
                    yield response
                    annotate.set(call.annotate)  # The reader may have made other calls meanwhile.
            finally:
                await responses.aclose()


class _Call:
    """Leaving it records the call, and replaces an unexpected exception with `INTERNAL`."""

    def __init__(self, method: Method, metadata: Metadata, seconds: float | None) -> None:
        self.sent = 0
        self._method = method
        self._metadata = metadata
        self._seconds = seconds
        self._request_id = metadata.get(REQUEST_ID, "")
        self._fields: dict[str, Any] = {}
        self._is_open = False
        self._size = 0

    def __enter__(self) -> Self:
        method = self._method
        self._started = time.perf_counter()
        self._span = method.calls.tracing and method.calls.tracing.span(method.name, self._metadata)
        method.metrics.started.inc()
        annotate.set(self.annotate)
        return self

    async def admit(self, request: Request) -> Message:
        """Check the caller and the limits, and return the request."""
        method, calls = self._method, self._method.calls
        caller = calls.access.caller(self._metadata.get("authorization"))
        if caller.name:
            self._fields["caller"] = caller.name
        caller.require_right(method.rights)
        if len(self._request_id) > MAX_ID_BYTES:
            raise invalid(REQUEST_ID, f"is over the limit of {MAX_ID_BYTES} bytes")
        if calls.open >= calls.limits.max_calls:
            message = f"{calls.open} calls are open, the limit (limits.max_calls). Try again."
            raise PleatError(Reason.OVERLOADED, message, retry_after=1)
        calls.open += 1
        self._is_open = True
        if isinstance(request, Message):
            self._hold(request.ByteSize())
        else:
            # gRPC gives a size only with the whole request, so a caller may announce it.
            if _SIZE.fullmatch(announced := self._metadata.get("x-request-bytes", "")):
                self._hold(int(announced))
            data = await request()
            self._hold(len(data))
            request = method.reader.parse(data)
        ids = method.reader.check(request)
        method.metrics.received.inc()
        self._fields |= ids
        if "tenant" in ids:
            caller.require_tenant(ids["tenant"])
        return request

    def annotate(self, line: Line) -> None:
        if self._request_id:
            line["request_id"] = self._request_id[:MAX_ID_BYTES]
        if self._span:
            self._span.link(line)

    def __exit__(
        self, _kind: object, error: BaseException | None, _trace: TracebackType | None
    ) -> None:
        seconds = time.perf_counter() - self._started
        calls = self._method.calls
        calls.open -= self._is_open
        calls.bytes.release(self._size)
        match error:
            case None:
                self._record("OK", None, seconds)
            case PleatError():
                self._record(error.reason.status, error.reason, seconds)
            case asyncio.CancelledError() | GeneratorExit() | KeyboardInterrupt() | SystemExit():
                # A remote caller's clock runs out a moment before ours, and it then cancels.
                late = self._seconds is not None and self._seconds - seconds < 0.05
                self._record("DEADLINE_EXCEEDED" if late else "CANCELLED", None, seconds)
            case _:  # Includes a Rust library's panic, which is no `Exception`.
                self._fields["exc_info"] = error
                self._record("INTERNAL", Reason.INTERNAL, seconds)
                message = "A fault in Pleat. Its log has the trace."
                raise PleatError(Reason.INTERNAL, message) from None

    def _hold(self, size: int) -> None:
        """Count the request as at least `size` bytes."""
        calls = self._method.calls
        if size > (most := calls.limits.max_request_bytes):
            limit = f"over the limit of {most} (limits.max_request_bytes)"
            raise invalid("The request", f"has {size} bytes, {limit}")
        if size > self._size:
            calls.bytes.release(self._size)
            self._size = 0
            calls.bytes.take(size)
            self._size = size

    def _record(self, status: str, reason: Reason | None, seconds: float) -> None:
        method, fields = self._method, self._fields
        method.metrics.ended(status, reason, seconds, self.sent)
        if reason:
            fields["reason"] = reason.value
        annotate.set(self.annotate)
        write = log.error if status == "INTERNAL" else log.info
        write("call", method=method.name, status=status, ms=round(seconds * 1000, 2), **fields)
        annotate.set(None)
        fields.clear()  # Background work can outlive the call, and keeps this object.
        if self._span:
            self._span.end(status)
