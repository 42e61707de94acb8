"""What a request's tool schemas cost. A gateway sends the same ones on every turn."""

from collections.abc import Sequence

from context_service import effort
from context_service.cache import Cache
from context_service.notes import content_key
from pleat.chat.v1 import chat_pb2 as chat
from pleat.formats.json_fields import dump
from pleat.formats.openai import tool_to_openai
from pleat.models.tokens import Size, Tokenizer

_PREAMBLE = 40  # A chat template's words on how to call a tool.
_sizes: Cache[tuple[bytes, str], Size] = Cache(generation=2000)


def tools_size(tools: Sequence[chat.Tool], tokenizer: Tokenizer) -> Size:
    """Raises INVALID_REQUEST for a malformed tool."""
    if not tools:
        return Size(0)
    data = b"\0".join([tool.SerializeToString() for tool in tools])
    key = content_key(data), tokenizer.name
    if size := _sizes.get(key):
        return size
    effort.expect(characters=len(data))
    schemas = [tool_to_openai(tool, f"prompt.tools[{index}]") for index, tool in enumerate(tools)]
    size = tokenizer.size(dump(schemas))
    return _sizes.put(key, size._replace(tokens=size.tokens + _PREAMBLE))
