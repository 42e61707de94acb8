"""Encodes a prompt's messages as JSON, reusing the work of the chat's last turn."""

from collections.abc import Callable, Sequence

import msgspec

from pleat.chat.v1 import chat_pb2 as chat
from pleat.formats.json_fields import JsonObject
from pleat.formats.prefixes import Prefixes

_END = b"\0"  # Ends a serialised message unmistakably, since no field has the number 0.


class MessageCache:
    """Holds up to `max_bytes` of JSON, each for one tenant and user. Threads may share it."""

    def __init__(self, convert: Callable[[chat.Message], JsonObject], max_bytes: int) -> None:
        self._convert = convert
        self._encoded = Prefixes[tuple[bytes, int]](max_bytes)  # And how many messages it holds.

    def encode(self, scope: chat.Scope, messages: Sequence[chat.Message]) -> msgspec.Raw:
        """Return the JSON array of the converted messages."""
        # The last message stays out of the cache: it holds what was recalled for this turn alone.
        earlier, last = messages[:-1], messages[-1:]
        pieces = list(map(chat.Message.SerializeToString, earlier))
        owner, data = (scope.tenant, scope.user), _END.join([*pieces, b""])
        _, (encoded, count) = self._encoded.get(owner, data) or (0, (b"", 0))
        if count < len(earlier):
            encoded += self._join(earlier[count:]) + b","
            self._encoded.put(owner, data, (encoded, len(earlier)), len(encoded) + 500)
        return msgspec.Raw(b"[%b%b]" % (encoded, self._join(last)))

    def _join(self, messages: Sequence[chat.Message]) -> bytes:
        return b",".join([msgspec.json.encode(self._convert(each)) for each in messages])
