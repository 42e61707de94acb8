"""Checking JSON against an SDK's TypedDicts, with no coercion and no unknown keys."""

import functools
from collections import abc
from types import NoneType, UnionType
from typing import Any, Literal, Required, Union, get_args, get_origin

from pydantic import BaseModel
from typing_extensions import get_type_hints, is_typeddict


def mismatches(value, kind, path="body"):
    """Return a line for each place where the value is not of the type."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind in (Any, object):
        return []
    if origin in (Union, UnionType):
        # The deepest fault belongs to the member that the sender meant.
        results = [mismatches(value, member, path) for member in arguments]
        return min(results, key=lambda found: (bool(found), any(map(_is_shallow(path), found))))
    if origin is Literal:
        return [] if value in arguments else [f"{path}: Input should be one of {arguments[:6]}"]
    if is_typeddict(kind) and isinstance(value, dict):
        fields, required = _fields(kind)
        return [
            *(f"{path}.{key}: Field required" for key in required - value.keys()),
            *(f"{path}.{key}: Extra inputs are not permitted" for key in value.keys() - fields),
            *_each((value[key], fields[key], f"{path}.{key}") for key in value if key in fields),
        ]
    if origin in (dict, abc.Mapping) and isinstance(value, dict):
        return _each((item, arguments[1], f"{path}.{key}") for key, item in value.items())
    if origin and origin not in (dict, abc.Mapping) and isinstance(value, list):
        return _each((item, arguments[0], f"{path}.{i}") for i, item in enumerate(value))
    plain = {float: (int, float)}.get(kind, (kind,)) if kind is not None else (NoneType,)
    is_model = isinstance(kind, type) and issubclass(kind, BaseModel)  # Not JSON.
    return [] if not is_model and type(value) in plain else [f"{path}: Input has the wrong type"]


def _each(checks):
    return [line for check in checks for line in mismatches(*check)]


def _is_shallow(path):
    return lambda line: line.partition(":")[0] in (path, f"{path}.type", f"{path}.role")


@functools.cache
def _fields(kind):
    marked = get_type_hints(kind, include_extras=True)
    required = {key for key, hint in marked.items() if get_origin(hint) is Required}
    return get_type_hints(kind), required
