"""What one process accepts. The defaults are well above what real chats bring."""

from pydantic import Field

from pleat.config.section import Section

MAX_ID_BYTES = 512  # Three of them fit in one row of a PostgreSQL index.


class Limits(Section):
    max_request_bytes: int = Field(default=64 << 20, ge=1024, lt=1 << 30)
    """The largest request."""
    max_messages: int = Field(default=100_000, ge=1)
    """The most messages in one conversation."""
    max_calls: int = Field(default=4096, ge=1)
    """The most calls that are open at once, streams included."""
