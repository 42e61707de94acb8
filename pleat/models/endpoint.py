"""Where a model is served, over which wire, and with which key."""

import os
import urllib.request
from functools import cached_property
from typing import Literal, NamedTuple

from yarl import URL

from pleat.errors import PleatError, Reason
from pleat.models import families
from pleat.models.catalogue import Catalogue, Entry
from pleat.models.settings import ModelSettings


class _Provider(NamedTuple):
    """`variables` is the stem of its usual variables: STEM_API_KEY and STEM_API_BASE."""

    variables: str
    base: str | None = None


_OLLAMA = _Provider("OLLAMA", "http://localhost:11434")
# These take OpenAI's format as it is, or are Ollama. LiteLLM translates for all others.
DIRECT_PROVIDERS = {
    "openai": _Provider("OPENAI", "https://api.openai.com/v1"),
    "deepseek": _Provider("DEEPSEEK", "https://api.deepseek.com"),
    "openrouter": _Provider("OPENROUTER", "https://openrouter.ai/api/v1"),
    "hosted_vllm": _Provider("HOSTED_VLLM"),
    "litellm_proxy": _Provider("LITELLM_PROXY"),
    "llamafile": _Provider("LLAMAFILE", "http://127.0.0.1:8080/v1"),
    "lm_studio": _Provider("LM_STUDIO"),
    "openai_like": _Provider("OPENAI_LIKE"),
    "custom_openai": _Provider("OPENAI"),
    "ollama": _OLLAMA,
    "ollama_chat": _OLLAMA,
}
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Endpoint:
    def __init__(self, settings: ModelSettings, catalogue: Catalogue) -> None:
        self.settings = settings
        provider, self.model = catalogue.split(settings.model)
        self.provider = provider or ("openai" if settings.api_base else "")
        direct = DIRECT_PROVIDERS.get(self.provider)
        self._key_variable = settings.api_key_env
        self.base = settings.api_base
        if direct and not self.base:
            stem = direct.variables
            self._key_variable = self._key_variable or f"{stem}_API_KEY"
            self.base = _read(f"{stem}_BASE_URL") or _read(f"{stem}_API_BASE") or direct.base
        self.url = URL(self.base or "")
        # The catalogue has Ollama's trained sizes, which are not what it serves.
        self.entry = Entry({}) if direct is _OLLAMA else catalogue.entry(self.provider, self.model)
        self.wire: Literal["openai", "ollama", "litellm"] = "openai"
        if direct is _OLLAMA:
            self.wire = "ollama"
        elif not direct or (self.is_openai and self.entry.fields.get("mode") == "responses"):
            self.wire = "litellm"
        self.family = None if direct is _OLLAMA else self._family()

    def _family(self) -> families.Family | None:
        if named := families.family_by_name(self.settings.base_model or self.model):
            return named
        if self.provider == "deepseek":
            return families.DEEPSEEK
        if self.is_openai or self.provider == "azure":
            return families.OPENAI
        return families.OTHER if self.wire == "litellm" else None

    @property
    def is_openai(self) -> bool:
        return (self.url.host or "").endswith("api.openai.com")

    @property
    def is_openrouter(self) -> bool:
        return self.provider == "openrouter" or (self.url.host or "").endswith("openrouter.ai")

    @property
    def has_listing(self) -> bool:
        """Whether the server may tell its window. The catalogue speaks for the large providers."""
        catalogued = self.wire == "litellm" or self.is_openai or self.url.host == "api.deepseek.com"
        return bool(self.base) and not catalogued

    @cached_property
    def address(self) -> str:
        """Names the server, without any credentials that its URL holds."""
        return f"{self.url.origin()}{self.url.path}".rstrip("/") if self.base else self.provider

    def at(self, path: str) -> URL:
        return self.url.joinpath(path).with_query(self.url.query)

    def at_root(self, path: str) -> URL:
        """A path beside `/v1`, where servers keep their own API."""
        root = self.url.path.rstrip("/").removesuffix("/v1")
        return self.url.with_path(f"{root}/{path}", keep_query=True)

    @cached_property
    def proxy(self) -> str | None:
        """The operator's proxy. aiohttp's own look-up takes a thread for every request."""
        if self.url.host in _LOOPBACK or urllib.request.proxy_bypass(self.url.host or ""):
            return None
        return urllib.request.getproxies().get(self.url.scheme)

    @property
    def key(self) -> str | None:
        return _read(self._key_variable) if self._key_variable else None

    @property
    def headers(self) -> dict[str, str]:
        key = self.key
        return {"Authorization": f"Bearer {key}"} if key and not self.url.user else {}

    def check(self) -> None:
        """Refuse a call that cannot succeed. Fitting needs none of this, so it waits for a call."""
        hosted = self.url.scheme == "https" and self.base == _default_base(self.provider)
        if not self.key and self._key_variable and (self.settings.api_key_env or hosted):
            raise PleatError(
                Reason.MODEL_AUTH,
                f"Set {self._key_variable} in Pleat's environment to the key for "
                f"{self.settings.model}.",
            )
        if self.wire != "litellm" and not self.url.host:
            raise PleatError(
                Reason.UNKNOWN_MODEL, f"{self.settings.model} needs an api_base in the settings."
            )


def _default_base(provider: str) -> str | None:
    return DIRECT_PROVIDERS[provider].base if provider in DIRECT_PROVIDERS else None


def _read(variable: str) -> str | None:
    """A key or an address has no white space, but the file that it came from often does."""
    return "".join(os.environ.get(variable, "").split()) or None
