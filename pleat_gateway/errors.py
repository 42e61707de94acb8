"""Every failure in the shape of the caller's API, with the status that its SDKs expect."""

import math

import msgspec
from aiohttp import web

from pleat.errors import PleatError, Reason, invalid
from pleat.formats.json_fields import JsonObject
from pleat_gateway.exchange import json_response, speaks_anthropic

_STATUSES = {
    Reason.INVALID_REQUEST: 400,
    Reason.CONTEXT_FULL: 400,
    Reason.TOOLS_UNSUPPORTED: 400,
    Reason.MODEL_REJECTED: 400,
    Reason.UNAUTHENTICATED: 401,
    Reason.PERMISSION_DENIED: 403,
    Reason.UNKNOWN_MODEL: 404,
    Reason.NOT_FOUND: 404,
    Reason.ALREADY_DECIDED: 409,
    Reason.SUPERSEDED: 409,
    Reason.RATE_LIMITED: 429,
    Reason.INTERNAL: 500,
    Reason.MODEL_AUTH: 502,  # The key is the operator's. A 401 would blame the caller's.
    Reason.STREAM_INTERRUPTED: 502,
    Reason.UNUSABLE_ANSWER: 502,
    Reason.MODEL_UNAVAILABLE: 503,
    Reason.STORE_UNAVAILABLE: 503,
    Reason.OVERLOADED: 503,
    Reason.UNREACHABLE: 503,
    Reason.TIMED_OUT: 504,
}
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
# Clients look for these three by OpenAI's names.
_CODES = {
    Reason.CONTEXT_FULL: "context_length_exceeded",
    Reason.UNKNOWN_MODEL: "model_not_found",
    Reason.RATE_LIMITED: "rate_limit_exceeded",
}
_ANTHROPIC_TYPES = {
    **_TYPES,
    404: "not_found_error",
    413: "request_too_large",
    504: "timeout_error",
    529: "overloaded_error",
}

FAILURES = (PleatError, web.HTTPClientError, msgspec.DecodeError, RecursionError, UnicodeError)


class ThreadsUnsupported(PleatError):
    """Rejects Anthropic's `thread` with the code on which its SDKs send whole transcripts."""

    def __init__(self) -> None:
        problem = "thread is not supported: the gateway keeps no transcripts, so send all messages"
        super().__init__(Reason.INVALID_REQUEST, problem)


def error_response(request: web.Request, failure: Exception) -> web.Response:
    """Answer a request that raised one of `FAILURES`."""
    error = _as_pleat_error(request, failure)
    status = failure.status if isinstance(failure, web.HTTPException) else _STATUSES[error.reason]
    headers = {}
    if error.retry_after is not None:
        headers["Retry-After"] = str(math.ceil(error.retry_after))
    if error.reason is Reason.UNAUTHENTICATED:
        headers["WWW-Authenticate"] = "Bearer"
    if error.reason is Reason.MODEL_AUTH:
        headers["X-Should-Retry"] = "false"  # The SDKs would retry any 5xx.
    if not speaks_anthropic(request):
        return json_response(error_body(error), status, headers)
    status = 529 if error.reason is Reason.OVERLOADED else status
    return json_response(anthropic_error_body(error, status), status, headers)


def error_body(error: PleatError) -> JsonObject:
    status = _STATUSES[error.reason]
    return {
        "error": {
            "message": error.message,
            "type": _TYPES.get(status, "invalid_request_error" if status < 500 else "server_error"),
            "param": None,
            "code": _CODES.get(error.reason, error.reason.lower()),
        }
    }


def anthropic_error_body(error: PleatError, status: int | None = None) -> JsonObject:
    status = status or _STATUSES[error.reason]
    kind = _ANTHROPIC_TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
    # This API's clients know an overflow by these words.
    opening = "prompt is too long: " if error.reason is Reason.CONTEXT_FULL else ""
    fields: JsonObject = {"type": kind, "message": opening + error.message}
    if isinstance(error, ThreadsUnsupported):
        fields["details"] = {"error_code": "thread_unsupported_request"}
    return {"type": "error", "error": fields}


def _as_pleat_error(request: web.Request, failure: Exception) -> PleatError:
    match failure:
        case PleatError():
            return failure
        case web.HTTPException():
            reason = Reason.NOT_FOUND if failure.status == 404 else Reason.INVALID_REQUEST
            return PleatError(reason, f"{request.method} {request.path}: {failure.text}")
        case UnicodeError():
            return invalid("the body", "must be UTF-8")
        case _:
            return invalid("the body", f"is not the JSON that this path takes: {failure}")
