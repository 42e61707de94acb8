"""A `PleatError` as gRPC sends it."""

from datetime import timedelta

import grpc
from google.rpc import error_details_pb2, status_pb2

from pleat.errors import PleatError

DOMAIN = "pleat"


def status_details(error: PleatError) -> tuple[tuple[str, bytes]]:
    """The trailing metadata that carries the error's reason."""
    code, _ = grpc.StatusCode[error.reason.status].value
    status = status_pb2.Status(code=code, message=error.message)
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=error.reason, domain=DOMAIN))
    if error.retry_after is not None:
        retry = error_details_pb2.RetryInfo()
        # It is a model server's number, so it may be anything.
        retry.retry_delay.FromTimedelta(timedelta(seconds=min(max(0, error.retry_after), 1e8)))
        status.details.add().Pack(retry)
    return (("grpc-status-details-bin", status.SerializeToString()),)
