"""Cutting a stream of bytes into lines."""

from pleat.models.providers.chunks import Broken

MAX_EVENT_BYTES = 16 << 20


class Lines:
    def __init__(self) -> None:
        self._partial = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        """The lines that `data` completes. Empty data ends the stream, and so its last line."""
        *lines, rest = (data or b"\n\n").split(b"\n")
        if lines and self._partial:
            lines[0] = bytes(self._partial) + lines[0]
            self._partial.clear()
        self._partial += rest
        if len(self._partial) > MAX_EVENT_BYTES:
            raise Broken("sent a line with no end")
        return lines
