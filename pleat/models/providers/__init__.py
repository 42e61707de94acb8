"""One adapter for each wire. Each only translates: a request out, and OpenAI's chunks back."""

from collections.abc import AsyncGenerator
from typing import Protocol

from pleat.models.interface import Request
from pleat.models.providers.chunks import Chunk


class Wire(Protocol):
    def encode(self, request: Request) -> bytes:
        """Return the body to send. It does no I/O, so a large request can go to a thread."""

    def stream(self, body: bytes) -> AsyncGenerator[list[Chunk], None]:
        """Yield the chunks that have arrived, in order. Raises `Declined` or `Broken`."""
