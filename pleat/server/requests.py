"""Reads a request, and checks what every request has in common: its scope, ids and size."""

from typing import Any

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from pleat.config.limits import MAX_ID_BYTES, Limits
from pleat.errors import invalid

_HOLDERS = ("prompt", "conversation", "scope")
_IDS = ("tenant", "user", "id", "conversation_id", "fact_id", "proposal_id", "model")


class RequestReader:
    """Finds the fields by name, so a new RPC is checked without being listed here."""

    def __init__(self, descriptor: Descriptor, limits: Limits, path: str = "") -> None:
        fields = descriptor.fields_by_name
        self._name = descriptor.name
        self.type = GetMessageClass(descriptor)
        self._path = path
        self._max_messages = limits.max_messages if "messages" in fields else None
        self._ids = [
            (name, "conversation_id" if (self._name, name) == ("Conversation", "id") else name)
            for name in _IDS
            if name in fields
        ]
        self._holders = [
            (name, RequestReader(inner, limits, f"{path}{name}."))
            for name in _HOLDERS
            if name in fields and (inner := fields[name].message_type)
        ]

    def parse(self, data: bytes) -> Message:
        try:
            return self.type.FromString(data)
        except DecodeError:
            raise invalid("The request", f"is not a {self._name} with UTF-8 text") from None

    def check(self, request: Message) -> dict[str, str]:
        """Return the request's ids. `tenant` is among them whenever the request has a scope."""
        ids: dict[str, str] = {}
        self._check(request, ids)
        return ids

    def _check(self, message: Any, ids: dict[str, str]) -> None:
        for name, key in self._ids:
            value = getattr(message, name)
            if len(value.encode()) > MAX_ID_BYTES:
                raise invalid(self._path + name, f"is over the limit of {MAX_ID_BYTES} bytes")
            if "\0" in value:
                raise invalid(self._path + name, "must not hold a NUL character")
            if value or name == "tenant":
                ids[key] = value
        if self._max_messages and len(message.messages) > self._max_messages:
            raise invalid(
                self._path + "messages",
                f"has {len(message.messages)}, over the limit of {self._max_messages} "
                "(limits.max_messages)",
            )
        for name, reader in self._holders:
            reader._check(getattr(message, name), ids)
