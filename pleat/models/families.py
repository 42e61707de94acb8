"""What each family of hosted models requires of a prompt, as data. `adapt` applies it."""

import re
from dataclasses import dataclass, replace

from pleat.models.reasoning import REASONING_FIELDS

CACHE_MARKER = "cache_control"
# The fields that one provider writes or wants, and that another may reject.
PARTICULAR_FIELDS = REASONING_FIELDS | {CACHE_MARKER, "annotations"}


@dataclass(frozen=True)
class Family:
    """The rules of one maker's models."""

    call_id: re.Pattern[str] | None
    """The ids that it takes for a tool call, each once. None leaves all ids alone."""
    takes: frozenset[str] = frozenset()
    """Which of `PARTICULAR_FIELDS` it takes."""
    binds_reasoning: bool = False
    """Whether it rejects reasoning that was written after a different prefix."""
    needs_reasoning: bool = False
    """Whether, with tools, every assistant message needs `reasoning_content`."""
    needs_cache_marker: bool = False
    """Whether it caches only up to a marker."""
    media_in_results: bool = True
    """Whether a tool result may hold images and files."""

    def behind_a_framework(self) -> "Family":
        """Keep only the rules that Pleat's own changes can break. The framework meets the rest."""
        return replace(
            self,
            call_id=None,
            takes=PARTICULAR_FIELDS,
            needs_cache_marker=False,
            media_in_results=True,
        )


CLAUDE = Family(
    re.compile(r"[\w-]{1,64}", re.ASCII),
    frozenset({"thinking_blocks", "reasoning_details", CACHE_MARKER}),
    binds_reasoning=True,
    needs_cache_marker=True,
)
GEMINI = Family(
    re.compile(r".+"),  # LiteLLM keeps a call's signature in its id.
    frozenset({"provider_specific_fields", "extra_content", "reasoning_details"}),
)
OPENAI = Family(re.compile(r".{1,40}"), frozenset({"reasoning_items"}), media_in_results=False)
DEEPSEEK = Family(
    OPENAI.call_id, frozenset({"reasoning_content"}), needs_reasoning=True, media_in_results=False
)
MISTRAL = Family(re.compile(r"[a-zA-Z0-9]{9}"))
OTHER = Family(
    re.compile(r"[\w.:-]{1,64}", re.ASCII),
    frozenset({"reasoning_content", "reasoning", "reasoning_details", CACHE_MARKER}),
)

# These are known by name, since their rules follow the model to any host or proxy.
_BY_NAME = {
    re.compile(r"claude"): CLAUDE,
    re.compile(r"gemini"): GEMINI,
    re.compile(r"(mis|mix|minis|codes|devs|magis|pix)tral"): MISTRAL,
    re.compile(r"(^|[/:])(gpt-\d|o\d\b)"): OPENAI,
}


def family_by_name(model: str) -> Family | None:
    return next((family for name, family in _BY_NAME.items() if name.search(model.lower())), None)


def without_signatures(family: Family | None) -> Family:
    """Return the rules for the retry after a rejected signature. A proxy can hide any family."""
    if family is None:
        return replace(OTHER, takes=PARTICULAR_FIELDS)
    # An id that is long enough to hold a signature is replaced.
    return replace(family, call_id=OTHER.call_id) if family.call_id is GEMINI.call_id else family
