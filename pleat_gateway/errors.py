"""Every failure in OpenAI's shape, with the status that makes its SDKs do the right thing."""

import math

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from pleat.errors import PleatError, Reason, invalid
from pleat.formats.json_fields import JsonObject
from pleat_gateway.exchange import json_response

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


@web.middleware
async def shape_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except PleatError as error:
        return _response(error)
    except (msgspec.DecodeError, RecursionError) as error:
        return _response(invalid("the body", f"is not the JSON that this path takes: {error}"))
    except web.HTTPClientError as error:
        reason = Reason.NOT_FOUND if error.status == 404 else Reason.INVALID_REQUEST
        message = f"{request.method} {request.path}: {error.text}"
        return json_response(error_body(PleatError(reason, message)), error.status)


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


def _response(error: PleatError) -> web.Response:
    headers = {}
    if error.retry_after is not None:
        headers["Retry-After"] = str(math.ceil(error.retry_after))
    if error.reason is Reason.UNAUTHENTICATED:
        headers["WWW-Authenticate"] = "Bearer"
    if error.reason is Reason.MODEL_AUTH:
        headers["X-Should-Retry"] = "false"  # OpenAI's SDKs would retry any 5xx.
    return json_response(error_body(error), _STATUSES[error.reason], headers)
