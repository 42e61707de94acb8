"""Where a message carries a model's reasoning."""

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
_PROSE = ("reasoning_content", "reasoning", "thinking", "text", "summary")
_SEALED = ("signature", "data", "encrypted_content", "thought_signature", "thought_signatures")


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


def reasoning_in(value: object) -> tuple[str, int]:
    """Return the readable reasoning in a JSON value, and the length of its signatures."""
    prose: list[str] = []
    sealed: set[str] = set()
    waiting = [("", value)]
    while waiting:
        key, value = waiting.pop()
        if isinstance(value, dict):
            waiting += value.items()
        elif isinstance(value, list):
            waiting += ((key, item) for item in value)
        elif isinstance(value, str) and key in _PROSE:
            prose.append(value)
        elif isinstance(value, str) and key in _SEALED:
            sealed.add(value)
    return "".join(prose), sum(map(len, sealed))
