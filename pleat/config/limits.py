"""What one process accepts. The defaults are well above what real chats bring."""

from pydantic import Field

from pleat.config.section import Section
from pleat.errors import PleatError, Reason

MAX_ID_BYTES = 512  # Three of them fit in one row of a PostgreSQL index.


class Limits(Section):
    max_request_bytes: int = Field(default=64 << 20, ge=1024, lt=1 << 30)
    """The largest request."""
    max_messages: int = Field(default=100_000, ge=1)
    """The most messages in one conversation."""
    max_calls: int = Field(default=4096, ge=1)
    """The most calls that are open at once, streams included."""
    max_bytes_in_flight: int = Field(default=256 << 20, ge=1024)
    """The most request bytes that the services hold at once, and the same for the gateway."""


class BytesInFlight:
    """Counts the request bytes that are held, and rejects a request that would hold too many."""

    def __init__(self, limits: Limits) -> None:
        self._most = limits.max_bytes_in_flight
        self.held = 0

    def take(self, size: int) -> None:
        """Hold `size` bytes until `release`, or raise `OVERLOADED`.

        A request may take half of what is free, so large ones never shut out small ones.
        A lone request is always admitted.
        """
        if self.held and 2 * size > self._most - self.held:
            message = "Too many bytes are in flight (limits.max_bytes_in_flight). Try again."
            raise PleatError(Reason.OVERLOADED, message, retry_after=1)
        self.held += size

    def release(self, size: int) -> None:
        self.held -= size
