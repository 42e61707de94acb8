"""LiteLLM's list of windows and prices, read from its file without importing it."""

import functools
import re
from dataclasses import dataclass

import msgspec

from pleat.chat.v1 import chat_pb2 as chat
from pleat.formats.json_fields import JsonObject
from pleat.models.tokens import litellm_folder

_LONG_PROMPT_PRICE = re.compile(r"(\w+)_above_(\d+)k_tokens")
# A start of a model's name that picks one of the provider's APIs.
_ROUTES = {"bedrock": ("converse", "invoke"), "openai": ("responses",), "azure": ("responses",)}
# Where the catalogue's word for a provider is not the prefix of its model strings.
_PREFIXES = {"bedrock_converse": "bedrock", "cohere": "cohere_chat"}


@dataclass(frozen=True)
class Entry:
    """What the catalogue says of one model. Empty for a model that it lacks."""

    fields: JsonObject
    name: str = ""

    @property
    def window(self) -> int | None:
        return int(self.fields.get("max_input_tokens") or 0) or None

    @property
    def max_output(self) -> int | None:
        return int(self.fields.get("max_output_tokens") or 0) or None

    @property
    def reasons(self) -> bool:
        """Whether the model reasons unless it is told otherwise."""
        fields = self.fields
        if "claude" in self.name:  # Older ones can reason, and do so only when asked.
            return bool(fields.get("thinking_on_by_default") or fields.get("thinking_always_on"))
        off = fields.get("default_reasoning_effort") == "none"
        return bool(fields.get("supports_reasoning")) and not off

    @property
    def takes_sampling(self) -> bool:
        """Whether the model takes `temperature` and the like."""
        return bool(self.fields.get("supports_sampling_params", True))

    def dollars(self, usage: chat.Usage) -> float | None:
        prices, cache_written = self.fields, usage.cache_write_tokens
        for threshold, dearer in self._tiers:
            if usage.input_tokens > threshold:
                prices = prices | dearer
        if "input_cost_per_token" not in prices or "output_cost_per_token" not in prices:
            return None
        fresh: float = prices["input_cost_per_token"]
        return float(
            max(0, usage.input_tokens - usage.cached_tokens - cache_written) * fresh
            + usage.cached_tokens * float(prices.get("cache_read_input_token_cost", fresh))
            + cache_written * (prices.get("cache_creation_input_token_cost") or fresh)
            + usage.output_tokens * prices["output_cost_per_token"]
        )

    @functools.cached_property
    def _tiers(self) -> list[tuple[float, JsonObject]]:
        """The prices that hold for prompts over a size, smallest size first."""
        ranges = (tier for tier in self.fields.get("tiered_pricing", ()) if "range" in tier)
        tiers = {tier["range"][0]: dict(tier) for tier in ranges}
        for key, price in self.fields.items():
            if match := _LONG_PROMPT_PRICE.fullmatch(key):
                tiers.setdefault(int(match[2]) * 1000, {})[match[1]] = price
        return sorted(tiers.items())


class _Heading(msgspec.Struct):
    litellm_provider: str = ""
    mode: str | None = None


class Catalogue:
    def __init__(self) -> None:
        file = litellm_folder() / "model_prices_and_context_window_backup.json"
        self._entries = msgspec.json.decode(file.read_bytes(), type=dict[str, msgspec.Raw])
        self._provider_of: dict[str, str] = {}
        for name, entry in self._entries.items():
            heading = msgspec.json.decode(entry, type=_Heading)
            if heading.mode in ("chat", "responses"):
                provider = heading.litellm_provider.partition("-")[0]
                self._provider_of[name] = _PREFIXES.get(provider, provider)
        self.providers = frozenset(self._provider_of.values())

    def split(self, model: str) -> tuple[str, str]:
        """A model string's provider and model. The provider is empty when it cannot be told."""
        provider, slash, rest = model.partition("/")
        if slash:
            return _PREFIXES.get(provider, provider), rest
        return self._provider_of.get(model, ""), model

    def entry(self, provider: str, model: str, base_model: str | None = None) -> Entry:
        """Look a model up. `base_model` is a model string, with or without a provider."""
        if base_model:
            entry = self.entry(provider, base_model)
            return entry if entry.fields else self.entry(*self.split(base_model))
        route, _, rest = model.partition("/")
        model = rest if route in _ROUTES.get(provider, ()) else model
        if not model.startswith("ft:"):
            return self._find(provider, model)
        base = model.split(":")[1]
        if (tuned := self._find(provider, f"ft:{base}")).fields:
            return tuned
        fields = self._find(provider, base).fields  # Its limits hold, but not its prices.
        return Entry({key: value for key, value in fields.items() if "cost" not in key}, base)

    def _find(self, provider: str, model: str) -> Entry:
        for name in f"{provider}/{model}", model:
            if self._provider_of.get(name) == provider:
                return Entry(msgspec.json.decode(self._entries[name]), name)
        return Entry({})


load_catalogue = functools.cache(Catalogue)
