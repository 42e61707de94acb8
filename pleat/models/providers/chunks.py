"""What every wire yields: the parts of OpenAI's stream chunk that Pleat reads, and its faults."""

from typing import Any

import msgspec

from pleat.formats.json_fields import JsonObject


class Declined(Exception):
    """The server answered with an error. Its body may hold a key or a user's text."""

    def __init__(self, status: int, body: str, retry_after: float | None = None) -> None:
        super().__init__(status)
        self.status = status
        self.body = body
        self.retry_after = retry_after


class Broken(Exception):
    """The server gave no usable answer. The message ends the sentence "The server…"."""


class Function(msgspec.Struct, gc=False):
    name: str | None = None
    arguments: str | JsonObject | None = None


class CallPiece(msgspec.Struct, gc=False):
    index: int | None = None
    id: str | None = None
    function: Function | None = None
    # Where Gemini's own OpenAI wire, and LiteLLM, carry a thought signature.
    extra_content: JsonObject | None = None
    provider_specific_fields: JsonObject | None = None


class Piece(msgspec.Struct, gc=False):
    content: str | list[JsonObject] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[CallPiece] | None = None
    thinking_blocks: list[JsonObject] | None = None
    reasoning_details: list[JsonObject] | None = None
    reasoning_items: list[JsonObject] | None = None
    annotations: list[JsonObject] | None = None
    extra_content: JsonObject | None = None
    provider_specific_fields: JsonObject | None = None


class Choice(msgspec.Struct, gc=False):
    index: int | None = None
    delta: Piece | None = None
    message: Piece | None = None  # From a server that ignores `stream`.
    finish_reason: str | None = None


class Chunk(msgspec.Struct, gc=False):
    choices: list[Choice] | None = None
    usage: JsonObject | None = None
    system_fingerprint: str | None = None
    error: Any = None
