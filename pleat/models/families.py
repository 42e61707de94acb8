"""What each family of hosted models requires of a prompt, as data. `adapt` applies it."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Family:
    call_id: re.Pattern[str] = re.compile(r"[\w-]{1,40}", re.ASCII)
    """The ids that it takes for a tool call."""
    reads: frozenset[str] = frozenset()
    """The fields in which it takes its own reasoning back."""
    binds_reasoning: bool = False
    """Whether it rejects reasoning that was written after a different prefix."""
    needs_reasoning: bool = False
    """Whether, with tools, every assistant message needs `reasoning_content`."""
    cache_markers: bool = False
    """Whether it caches only up to a `cache_control` marker."""
    media_in_results: bool = True
    """Whether a tool result may hold images and files."""


CLAUDE = Family(
    call_id=re.compile(r"[\w-]{1,64}", re.ASCII),
    reads=frozenset({"thinking_blocks", "reasoning_details"}),
    binds_reasoning=True,
    cache_markers=True,
)
GEMINI = Family(
    call_id=re.compile(r".+"),  # LiteLLM keeps a call's signature in its id.
    reads=frozenset({"provider_specific_fields", "extra_content", "reasoning_details"}),
)
OPENAI = Family(reads=frozenset({"reasoning_items"}), media_in_results=False)
DEEPSEEK = Family(
    reads=frozenset({"reasoning_content"}), needs_reasoning=True, media_in_results=False
)
MISTRAL = Family(call_id=re.compile(r"[a-zA-Z0-9]{9}"))
OTHER = Family(
    call_id=re.compile(r"[\w.:-]{1,64}", re.ASCII),
    reads=frozenset({"reasoning_content", "reasoning", "reasoning_details"}),
)

# These are known by name, since the rules follow the model to any host or proxy.
_BY_NAME = {
    re.compile(r"claude"): CLAUDE,
    re.compile(r"gemini"): GEMINI,
    re.compile(r"(mis|mix|minis|codes|devs|magis|pix)tral"): MISTRAL,
}


def family_by_name(model: str) -> Family | None:
    return next((family for name, family in _BY_NAME.items() if name.search(model.lower())), None)
