"""Connections to a service, and its failures as `PleatError`."""

from dataclasses import dataclass
from pathlib import Path

import grpc
from google.rpc.error_details_pb2 import ErrorInfo, RetryInfo
from google.rpc.status_pb2 import Status

from pleat.errors import PleatError, Reason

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


def open_channel(address: str, tls: Tls | None) -> grpc.aio.Channel:
    """It connects on the first call."""
    if tls:
        return grpc.aio.secure_channel(address, tls.credentials(), _OPTIONS)
    return grpc.aio.insecure_channel(address, _OPTIONS)


def read_failure(error: grpc.aio.AioRpcError) -> PleatError:
    info, retry = ErrorInfo(), RetryInfo()
    for key, value in error.trailing_metadata() or ():
        if key == "grpc-status-details-bin" and isinstance(value, bytes):
            for detail in Status.FromString(value).details:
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
