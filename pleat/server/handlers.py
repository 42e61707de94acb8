"""Serves a method over gRPC: bytes in, bytes out, and a `PleatError` as a status."""

import asyncio
import contextlib
from collections.abc import Iterable
from datetime import timedelta
from functools import partial
from typing import Any

import grpc
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from pleat.config.limits import MAX_ID_BYTES
from pleat.errors import PleatError, Reason
from pleat.server.calls import REQUEST_ID, Method

_Context = grpc.aio.ServicerContext[Any, Any]
_HUGE_BYTES = 4 << 20


def service_handler(full_name: str, methods: Iterable[Method]) -> grpc.GenericRpcHandler:
    """Serve each of the service's RPCs as a stream of requests, which on the wire is the same.

    gRPC would otherwise take in the whole request before the caller could be rejected.
    """
    handlers: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
        method.descriptor.name: (
            grpc.stream_stream_rpc_method_handler
            if method.descriptor.server_streaming
            else grpc.stream_unary_rpc_method_handler
        )(partial(_handle, method))
        for method in methods
        if method.descriptor.containing_service.full_name == full_name
    }
    return grpc.method_handlers_generic_handler(full_name, handlers)


async def _handle(method: Method, _requests: object, context: _Context) -> bytes | None:
    metadata = dict(context.invocation_metadata() or ())
    # The echo is a trailer: once headers have been sent, gRPC's clients no longer retry.
    echo = ((REQUEST_ID, metadata[REQUEST_ID][:MAX_ID_BYTES]),) if REQUEST_ID in metadata else ()
    context.set_trailing_metadata(echo)
    arguments = (partial(_receive, context), metadata, context.time_remaining())
    try:
        if not method.descriptor.server_streaming:
            data: bytes = (await method.call(*arguments)).SerializeToString()
            return data
        async with contextlib.aclosing(method.stream(*arguments)) as responses:
            async for response in responses:
                # A write waits for the reader, so a slow one slows its model's stream, and no more.
                await context.write(response.SerializeToString())
    except grpc.aio.BaseError:
        raise asyncio.CancelledError from None  # The caller left. gRPC's own comes a moment later.
    except PleatError as error:
        status = rpc_status.to_status(_status(error))
        context.set_code(status.code)
        context.set_details(status.details)
        context.set_trailing_metadata((*status.trailing_metadata, *echo))
    return None


async def _receive(context: _Context) -> bytes:
    data = await context.read()
    if not isinstance(data, bytes):
        # The caller left, or gRPC itself has rejected the request for its size.
        raise PleatError(Reason.INVALID_REQUEST, "No request came.")
    if len(data) > _HUGE_BYTES:
        await asyncio.sleep(0.003)  # Taking it in held up all streams, and so will parsing it.
    return data


def _status(error: PleatError) -> status_pb2.Status:
    code, _ = grpc.StatusCode[error.reason.status].value
    status = status_pb2.Status(code=code, message=error.message)
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=error.reason, domain="pleat"))
    if error.retry_after is not None:
        retry = error_details_pb2.RetryInfo()
        retry.retry_delay.FromTimedelta(timedelta(seconds=error.retry_after))
        status.details.add().Pack(retry)
    return status
