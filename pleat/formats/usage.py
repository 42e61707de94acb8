"""Reading a provider's token counts, in each spelling that providers and their SDKs use."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from pleat.chat.v1 import chat_pb2 as chat

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**29)] | None


class _Details(msgspec.Struct, frozen=True):
    cached_tokens: _Count = None
    reasoning_tokens: _Count = None
    cache_write_tokens: _Count = None
    cache_creation_tokens: _Count = None  # LiteLLM's name for the same.


class _Reported(msgspec.Struct):
    total_tokens: _Count = None
    # OpenAI's chat completions
    prompt_tokens: _Count = None
    completion_tokens: _Count = None
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None
    prompt_cache_hit_tokens: _Count = None  # DeepSeek's name for the cached ones.
    # OpenAI's Responses API, and Anthropic's, whose input leaves out what the cache handled
    input_tokens: _Count = None
    output_tokens: _Count = None
    input_tokens_details: _Details | None = None
    output_tokens_details: _Details | None = None
    cache_read_input_tokens: _Count = None
    cache_creation_input_tokens: _Count = None


_NO_DETAILS = _Details()


def read_usage(fields: Mapping[str, Any]) -> chat.Usage | None:
    """Return the counts in a reply's `usage`, or None if it has none or they are malformed."""
    try:
        said = msgspec.convert(fields, _Reported, strict=False)
    except msgspec.ValidationError:
        return None
    prompt = said.prompt_tokens_details or said.input_tokens_details or _NO_DETAILS
    answer = said.completion_tokens_details or said.output_tokens_details or _NO_DETAILS
    read, written = said.cache_read_input_tokens or 0, said.cache_creation_input_tokens or 0
    input_tokens = said.prompt_tokens or (said.input_tokens or 0) + read + written
    output_tokens = said.completion_tokens or said.output_tokens or 0
    reasoning = answer.reasoning_tokens or 0
    if said.total_tokens == input_tokens + output_tokens + reasoning:
        output_tokens += reasoning  # xAI counts them apart.
    if not input_tokens + output_tokens:
        return None
    return chat.Usage(
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cached_tokens=prompt.cached_tokens or said.prompt_cache_hit_tokens or read,
        cache_write_tokens=prompt.cache_write_tokens or prompt.cache_creation_tokens or written,
        reasoning_tokens=reasoning,
    )
