"""Where a message carries a model's reasoning, and how much of it the provider will count."""

import msgspec

from pleat.chat.v1 import chat_pb2 as chat

REASONING_FIELDS = frozenset(
    {
        "reasoning_content",  # DeepSeek and most open servers
        "reasoning",
        "thinking_blocks",  # Claude, through LiteLLM
        "reasoning_items",  # OpenAI's Responses API, through LiteLLM
        "reasoning_details",  # OpenRouter
        "provider_specific_fields",  # Gemini's signatures, through LiteLLM
        "extra_content",  # Gemini's signatures, on its own OpenAI wire
    }
)


class _Typed(msgspec.Struct):
    type: str = ""


def is_reasoning(part: chat.ContentPart) -> bool:
    """Tell whether a content part is one of Claude's thinking blocks."""
    if not part.other_json:
        return False
    try:
        kind = msgspec.json.decode(part.other_json, type=_Typed).type
    except (msgspec.DecodeError, RecursionError):
        return False
    return kind in ("thinking", "redacted_thinking")
