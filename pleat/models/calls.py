"""Gathering tool calls from their pieces, whatever indexes and ids a server gives them."""

import secrets
from dataclasses import dataclass, field

import msgspec

from pleat.chat.v1 import chat_pb2 as chat
from pleat.formats.json_fields import JsonObject, dump
from pleat.models.interface import ToolCallDelta
from pleat.models.providers.chunks import CallPiece, Function


@dataclass
class _Call:
    index: int
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: JsonObject = field(default_factory=dict)

    def is_whole(self) -> bool:
        if not self.arguments or not self.arguments[-1].rstrip().endswith("}"):
            return False
        try:
            msgspec.json.decode("".join(self.arguments), type=msgspec.Raw)
        except (ValueError, RecursionError):
            return False
        return True


class Calls:
    def __init__(self) -> None:
        self._calls: list[_Call] = []
        self._by_index: dict[int | None, _Call] = {}
        self._by_id: dict[str | None, _Call] = {}

    def add(self, piece: CallPiece) -> ToolCallDelta:
        function = piece.function or Function()
        name = function.name or ""
        arguments = function.arguments
        arguments = dump(arguments) if isinstance(arguments, dict) else arguments or ""
        delta = ToolCallDelta(arguments=arguments)
        call = self._continued(piece, name, arguments)
        if call is None:
            call = _Call(len(self._calls), piece.id or f"call_{secrets.token_hex(12)}")
            self._calls.append(call)
            self._by_id[call.id] = call
            delta.id = call.id
        self._by_index[piece.index] = self._by_index[None] = call
        delta.index = call.index
        if name != call.name:  # Some servers repeat it on every piece.
            delta.name = name
            call.name += name
        if arguments:
            call.arguments.append(arguments)
        for key in "extra_content", "provider_specific_fields":
            if signed := getattr(piece, key):
                call.extra[key] = signed
        return delta

    def finished(self) -> list[chat.ToolCall]:
        return [
            chat.ToolCall(
                id=call.id,
                name=call.name,
                arguments="".join(call.arguments),
                extra_json=dump(call.extra) if call.extra else "",
            )
            for call in self._calls
        ]

    def _continued(self, piece: CallPiece, name: str, arguments: str) -> _Call | None:
        """The call that a piece belongs to, or None when it starts one."""
        call = self._by_index.get(piece.index)
        if call and piece.id and piece.id != call.id:
            # A new id starts a call, unless it comes with nothing but more arguments.
            call = self._by_id.get(piece.id, call if arguments and not name else None)
        if call and name and (arguments or not piece.id) and call.is_whole():
            return None
        return call
