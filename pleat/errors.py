"""Every way in which a call can fail. The server turns these into statuses, the client back."""

import os
from enum import StrEnum

MAX_MESSAGE_BYTES = 1024


class Reason(StrEnum):
    """The reasons of `errors.proto`, each with the name of its gRPC status."""

    status: str

    def __new__(cls, name: str, status: str = "") -> "Reason":
        reason = str.__new__(cls, name)
        reason._value_ = name
        reason.status = status
        return reason

    INVALID_REQUEST = "INVALID_REQUEST", "INVALID_ARGUMENT"
    UNKNOWN_MODEL = "UNKNOWN_MODEL", "NOT_FOUND"
    CONTEXT_FULL = "CONTEXT_FULL", "FAILED_PRECONDITION"
    TOOLS_UNSUPPORTED = "TOOLS_UNSUPPORTED", "FAILED_PRECONDITION"
    MODEL_REJECTED = "MODEL_REJECTED", "INVALID_ARGUMENT"
    RATE_LIMITED = "RATE_LIMITED", "RESOURCE_EXHAUSTED"
    MODEL_AUTH = "MODEL_AUTH", "FAILED_PRECONDITION"
    MODEL_UNAVAILABLE = "MODEL_UNAVAILABLE", "UNAVAILABLE"
    STORE_UNAVAILABLE = "STORE_UNAVAILABLE", "UNAVAILABLE"
    OVERLOADED = "OVERLOADED", "UNAVAILABLE"
    STREAM_INTERRUPTED = "STREAM_INTERRUPTED", "ABORTED"
    UNUSABLE_ANSWER = "UNUSABLE_ANSWER", "ABORTED"
    NOT_FOUND = "NOT_FOUND", "NOT_FOUND"
    ALREADY_DECIDED = "ALREADY_DECIDED", "FAILED_PRECONDITION"
    SUPERSEDED = "SUPERSEDED", "ABORTED"
    UNAUTHENTICATED = "UNAUTHENTICATED", "UNAUTHENTICATED"
    PERMISSION_DENIED = "PERMISSION_DENIED", "PERMISSION_DENIED"
    INTERNAL = "INTERNAL", "INTERNAL"
    # Raised by the Python client when no service answered, so not in the proto.
    UNREACHABLE = "UNREACHABLE", "UNAVAILABLE"
    TIMED_OUT = "TIMED_OUT", "DEADLINE_EXCEEDED"


class PleatError(Exception):
    """A failure whose message tells the caller what to do.

    The message may quote a model server, so it goes to the caller and never to a log.
    `retry_after` is in seconds.
    """

    def __init__(self, reason: Reason, message: str, *, retry_after: float | None = None) -> None:
        self.reason = reason
        self.message = message.encode(errors="replace")[:MAX_MESSAGE_BYTES].decode(errors="ignore")
        # It may be a model server's number, so it may be anything.
        self.retry_after = None if retry_after is None else min(max(0, retry_after), 1e8)
        super().__init__(self.message)

    def __reduce__(self) -> tuple[object, ...]:
        """Let it be pickled, as a worker process does to hand it to its parent."""
        return PleatError, (self.reason, self.message), {"retry_after": self.retry_after}


def invalid(field: str, problem: str) -> PleatError:
    return PleatError(Reason.INVALID_REQUEST, f"{field} {problem}")


class StartError(Exception):
    """A fault in the set-up. The message, shown without a trace, says how to mend it."""


def cannot_listen(setting: str, address: str, error: OSError) -> StartError:
    cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
    return StartError(f"{setting}: cannot listen on {address}: {cause}. Choose another address.")
