"""JSON that travels as text in a request."""

from typing import Any

import msgspec

from pleat.errors import invalid

MAX_NESTING = 64

JsonObject = dict[str, Any]
_decode_object = msgspec.json.Decoder(JsonObject).decode


def dump(value: object) -> str:
    return msgspec.json.encode(value).decode()


def load_object(text: str, field: str) -> JsonObject:
    """Read a request's JSON field, in which empty text stands for an empty object."""
    try:
        value = _decode_object(text) if text else {}
    except msgspec.DecodeError as error:
        raise invalid(field, f"must be a JSON object: {error}") from None
    except RecursionError:
        raise invalid(field, f"is nested over {MAX_NESTING} deep") from None
    if text.count("{") + text.count("[") > MAX_NESTING and _too_deep(value):
        raise invalid(field, f"is nested over {MAX_NESTING} deep")
    return value


def _too_deep(value: JsonObject) -> bool:
    level: list[Any] = [value]
    for _ in range(MAX_NESTING):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
    return bool(level)
