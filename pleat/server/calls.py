"""The life of one call: admit it, run it, and record how it ended."""

import asyncio
import contextlib
import time
from typing import TYPE_CHECKING, Any

import grpc
import structlog
from google.protobuf.descriptor import MethodDescriptor
from prometheus_client import CollectorRegistry

from pleat.config.limits import Limits
from pleat.errors import PleatError, Reason
from pleat.server.access import Access
from pleat.server.metrics import MethodMetrics, RpcMetrics
from pleat.server.requests import RequestReader
from pleat.server.service import Service
from pleat.server.status import status_details

if TYPE_CHECKING:
    from pleat.server.tracing import Tracing

Context = grpc.aio.ServicerContext[Any, Any]
_HUGE_BYTES = 4 << 20

log = structlog.get_logger()


class Calls:
    """What all the calls of a process share."""

    def __init__(
        self, access: Access, limits: Limits, registry: CollectorRegistry, tracing: "Tracing | None"
    ) -> None:
        self.access = access
        self.limits = limits
        self.tracing = tracing
        self.metrics = RpcMetrics(registry)
        self.metrics.open_calls.set_function(lambda: self.open)
        self.open = 0

    def handler(self, service: Service) -> grpc.GenericRpcHandler:
        """Each RPC is served as a stream of requests, which on the wire is the same thing.

        gRPC would otherwise take in the whole request before the caller could be refused.
        """
        handlers: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
            method.name: (
                grpc.stream_stream_rpc_method_handler
                if method.server_streaming
                else grpc.stream_unary_rpc_method_handler
            )(_Method(self, service, method).handle)
            for method in service.descriptor.methods
        }
        return grpc.method_handlers_generic_handler(service.descriptor.full_name, handlers)

    async def ended(self, seconds: float) -> None:
        """Wait until no call is open, but no longer than `seconds`."""
        until = time.monotonic() + seconds
        while self.open and time.monotonic() < until:  # noqa: ASYNC110  Costs calls nothing.
            await asyncio.sleep(0.02)


class _Method:
    def __init__(self, calls: Calls, service: Service, method: MethodDescriptor) -> None:
        self._calls = calls
        self._name = f"{service.descriptor.full_name}/{method.name}"
        self._streams = method.server_streaming
        self._run = getattr(service.servicer, method.name)
        self._rights = service.rights_for(method.name)
        self._reader = RequestReader(method.input_type, calls.limits)
        self._metrics = MethodMetrics(calls.metrics, method)

    async def handle(self, _requests: object, context: Context) -> bytes | None:
        metadata = dict(context.invocation_metadata() or ())
        tracing = self._calls.tracing
        with tracing.span(self._name, metadata) if tracing else contextlib.nullcontext():
            started = time.perf_counter()
            self._metrics.started.inc()
            fields: dict[str, Any] = {}
            status, reason = "OK", None
            try:
                return await self._serve(context, metadata.get("authorization"), fields)
            except asyncio.CancelledError:
                status = _why_gone(context)
                raise
            except (KeyboardInterrupt, SystemExit):
                raise
            except BaseException as error:  # A Rust library's panic is no `Exception`.
                if not isinstance(error, PleatError):
                    fields["exc_info"] = error
                    error = PleatError(Reason.INTERNAL, "A fault in Pleat. Its log has the trace.")
                status, reason = error.reason.status, error.reason
                fields["reason"] = reason.value
                context.set_code(grpc.StatusCode[status])
                context.set_details(error.message)
                context.set_trailing_metadata(status_details(error))
                return None
            finally:
                self._record(status, reason, time.perf_counter() - started, fields)

    async def _serve(
        self, context: Context, authorization: Any, fields: dict[str, Any]
    ) -> bytes | None:
        calls = self._calls
        caller = calls.access.caller(authorization)
        if caller.name:
            fields["caller"] = caller.name
        caller.require_right(self._rights)
        if calls.open >= calls.limits.max_calls:
            message = f"{calls.open} calls are open, the limit (limits.max_calls). Try again."
            raise PleatError(Reason.OVERLOADED, message, retry_after=1)
        calls.open += 1
        try:
            request, ids = self._reader.read(await _receive(context))
            self._metrics.received.inc()
            fields.update(ids)
            if "tenant" in ids:
                caller.require_tenant(ids["tenant"])
            if self._streams:
                await self._stream(request, context)
                return None
            response: bytes = (await self._run(request)).SerializeToString()
            self._metrics.sent.inc()
            return response
        finally:
            calls.open -= 1

    async def _stream(self, request: object, context: Context) -> None:
        """A write waits for the reader, so a slow one slows the model's stream, and no more."""
        async with contextlib.aclosing(self._run(request)) as responses:
            async for response in responses:
                try:
                    await context.write(response.SerializeToString())
                except grpc.aio.BaseError:
                    raise asyncio.CancelledError from None  # gRPC's own comes a moment later.
                self._metrics.sent.inc()

    def _record(
        self, status: str, reason: Reason | None, seconds: float, fields: dict[str, Any]
    ) -> None:
        self._metrics.ended(status, reason, seconds)
        if self._calls.tracing:
            self._calls.tracing.ended(status)
        write = log.error if status == "INTERNAL" else log.info
        write("call", method=self._name, status=status, ms=round(seconds * 1000, 2), **fields)


async def _receive(context: Context) -> bytes:
    data = await context.read()
    if not isinstance(data, bytes):
        # The caller left, or gRPC itself has refused the request for its size.
        raise PleatError(Reason.INVALID_REQUEST, "No request came.")
    if len(data) > _HUGE_BYTES:
        await asyncio.sleep(0.003)  # Taking it in held up all streams, and so will parsing it.
    return data


def _why_gone(context: Context) -> str:
    # The caller's clock runs out first, and it then cancels.
    left = context.time_remaining()
    return "DEADLINE_EXCEEDED" if left is not None and left < 0.05 else "CANCELLED"
