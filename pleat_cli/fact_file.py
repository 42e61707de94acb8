"""Reads the facts to import: Pleat's own, with a `name` and a `value`, or mem0's memories.

A file is JSON or JSON Lines. Each value in it is a record, a list of records, or an object with
such a list under `facts`, `results` or `memories`.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from distill_service.distiller import MAX_NAME, MAX_VALUE
from pleat.client import NewFact
from pleat.errors import invalid
from pleat.formats.json_fields import JsonObject
from pleat_cli.chat_file import read_json

_LISTS = ("facts", "results", "memories")


class Record(NamedTuple):
    place: str  # Such as `facts.json, item 3`.
    tenant: str | None  # None if the record names none.
    user: str | None
    fact: NewFact


def read_facts(path: str) -> list[Record]:
    """Return every record, or raise an error that names the first bad one. `-` is stdin."""
    return [
        _record(place, fields)
        for where, value in read_json(path).items()
        for place, fields in _objects(where, value)
    ]


def _objects(place: str, value: Any) -> Iterator[tuple[str, JsonObject]]:
    if isinstance(value, dict):
        fields = _with_plain_keys(value)
        value = next((fields[key] for key in _LISTS if key in fields), [value])
    if not isinstance(value, list):
        raise invalid(place, "is neither a fact nor a list of facts")
    for number, each in enumerate(value, 1):
        item = f"{place}, item {number}" if len(value) > 1 else place
        if not isinstance(each, dict):
            raise invalid(item, "must be an object with a `name` and a `value`, or a `memory`")
        yield item, _with_plain_keys(each)


def _with_plain_keys(fields: JsonObject) -> JsonObject:
    """Make `user_id`, `userId` and `User ID` one key. mem0's two SDKs spell them differently."""
    return {re.sub(r"[\s_-]", "", key).lower(): value for key, value in fields.items()}


def _record(place: str, fields: JsonObject) -> Record:
    def text(key: str, limit: int | None = None) -> str | None:
        value = fields.get(key.replace("_", ""))
        if type(value) is int:
            value = str(value)
        if not isinstance(value, str | None):
            raise invalid(f"{place}:", f"`{key}` must be a string")
        if limit and not (value and value.strip()):
            raise invalid(f"{place}:", f"`{key}` is missing or blank")
        if limit and value and (len(value.strip()) > limit or "\0" in value):
            raise invalid(f"{place}:", f"`{key}` must have at most {limit} characters, and no NUL")
        return value.strip() if limit and value else value

    def time(key: str, later: timedelta = timedelta()) -> datetime | None:
        if not (value := (text(key) or "").strip()):
            return None
        try:
            moment = datetime.fromisoformat(value)
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).astimezone(UTC) + later
        except (ValueError, OverflowError):
            problem = f"`{key}` is {value[:40]!r}. Write it as 2030-01-31 or 2030-01-31T09:00:00Z."
            raise invalid(f"{place}:", problem) from None

    if "memory" in fields and "value" not in fields:
        # A memory has no name, though mem0's hosted service gives it categories.
        categories = fields.get("categories")
        fields["name"] = categories[0] if isinstance(categories, list) and categories else "memory"
        value, said_at = text("memory", MAX_VALUE), time("updated_at") or time("created_at")
        expires_at = time("expiration_date", later=timedelta(days=1))  # It holds through that day.
    else:
        value, said_at, expires_at = text("value", MAX_VALUE), time("said_at"), time("expires_at")
    name = text("name", MAX_NAME)
    fact = NewFact(name=name or "", value=value or "", said_at=said_at, expires_at=expires_at)
    return Record(place, text("tenant"), text("user_id" if "userid" in fields else "user"), fact)
