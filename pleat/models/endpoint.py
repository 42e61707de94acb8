"""Where a model is served, on which wire, and with which key."""

import importlib.util
import os
import urllib.request
from functools import cached_property
from typing import Literal, NamedTuple

from yarl import URL

from pleat.errors import PleatError, Reason
from pleat.models import families
from pleat.models.catalogue import Catalogue, Entry
from pleat.models.settings import ModelSettings


class _Defaults(NamedTuple):
    """`variables` is the stem of a provider's usual variables: STEM_API_KEY and STEM_API_BASE."""

    variables: str
    base: str | None = None


class _Package(NamedTuple):
    module: str
    name: str


_OLLAMA = _Defaults("OLLAMA", "http://localhost:11434")
# These take OpenAI's format as it is, or are Ollama. LiteLLM translates for all others.
DIRECT_PROVIDERS = {
    "openai": _Defaults("OPENAI", "https://api.openai.com/v1"),
    "deepseek": _Defaults("DEEPSEEK", "https://api.deepseek.com"),
    "openrouter": _Defaults("OPENROUTER", "https://openrouter.ai/api/v1"),
    "hosted_vllm": _Defaults("HOSTED_VLLM"),
    "litellm_proxy": _Defaults("LITELLM_PROXY"),
    "llamafile": _Defaults("LLAMAFILE", "http://127.0.0.1:8080/v1"),
    "lm_studio": _Defaults("LM_STUDIO"),
    "openai_like": _Defaults("OPENAI_LIKE"),
    "custom_openai": _Defaults("OPENAI"),
    "ollama": _OLLAMA,
    "ollama_chat": _OLLAMA,
}
# These sign in with the cloud's own credentials, through a package, whatever their address.
_CLOUDS = {
    "bedrock": _Package("boto3", "boto3"),
    "sagemaker_chat": _Package("boto3", "boto3"),
    "vertex_ai": _Package("google.auth", "google-auth"),
}
# LiteLLM calls these. Pleat asks their model lists for a window that the catalogue lacks.
_LISTED = {
    "anthropic": _Defaults("ANTHROPIC", "https://api.anthropic.com"),
    "groq": _Defaults("GROQ", "https://api.groq.com/openai/v1"),
}
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Endpoint:
    """What the settings, the environment and the catalogue say of one model."""

    external = False

    def __init__(self, settings: ModelSettings, catalogue: Catalogue) -> None:
        self.settings = settings
        provider, self.model = catalogue.split(settings.model)
        self.provider = provider or ("openai" if settings.api_base else "")
        direct = DIRECT_PROVIDERS.get(self.provider)
        self._key_variable = settings.api_key_env
        self.base = settings.api_base
        if not self.base and (usual := direct or _LISTED.get(self.provider)):
            stem = usual.variables
            self._key_variable = self._key_variable or f"{stem}_API_KEY"
            self.base = _read(f"{stem}_BASE_URL") or _read(f"{stem}_API_BASE") or usual.base
        self.url = URL(self.base or "")
        self.is_openai = _within(self.url, "api.openai.com")
        self.is_openrouter = self.provider == "openrouter" or _within(self.url, "openrouter.ai")
        self.is_cloud = self.provider in _CLOUDS
        self.entry = catalogue.entry(self.provider, self.model, settings.base_model)
        self.wire: Literal["openai", "ollama", "litellm"] = "openai" if direct else "litellm"
        if direct is _OLLAMA:
            self.wire = "ollama"
            self.entry = Entry({})  # The catalogue has trained sizes, which Ollama does not serve.
        elif self.provider == "openai" and self._has_only_responses():
            self.wire = "litellm"
        self.family = None if direct is _OLLAMA else self._family()

    @property
    def real_model(self) -> str:
        """The model's name at its maker, as far as the settings tell it."""
        return self.settings.base_model or self.model

    @property
    def may_need_responses(self) -> bool:
        """Whether some requests to this model work only on OpenAI's Responses API."""
        known = self.entry.fields
        return self.provider == "openai" and bool(
            known.get("supports_reasoning") if known else self.is_openai
        )

    @property
    def wants_max_completion_tokens(self) -> bool:
        """Whether the model is known to reject `max_tokens`."""
        return self.is_openai or self.may_need_responses

    @property
    def has_listing(self) -> bool:
        """Whether to ask the server for its window. The catalogue speaks for large providers."""
        if self.wire == "litellm":
            reachable = bool(self.settings.api_base or self.key)
            return self.provider in _LISTED and reachable and not self.entry.window
        return bool(self.base) and not (self.is_openai or _within(self.url, "api.deepseek.com"))

    @cached_property
    def address(self) -> str:
        """The server's name, without any credentials that its URL holds."""
        if self.base and (self.settings.api_base or self.provider in DIRECT_PROVIDERS):
            return f"{self.url.origin()}{self.url.path}".rstrip("/")
        return self.provider

    def at(self, path: str) -> URL:
        return self.url.joinpath(path).with_query(self.url.query)

    def at_root(self, path: str) -> URL:
        """Return a path beside `/v1`, where servers keep their own API."""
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
        if self.provider == "anthropic":
            return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})
        return {"Authorization": f"Bearer {key}"} if key and not self.url.user else {}

    @cached_property
    def missing_package(self) -> str | None:
        """The package that the provider needs to sign in, if it is not installed."""
        package = _CLOUDS.get(self.provider)
        return package.name if package and not importlib.util.find_spec(package.module) else None

    def check(self) -> None:
        """Fail a call that cannot succeed. Fitting needs none of this, so it waits for a call."""
        model = self.settings.model
        direct = DIRECT_PROVIDERS.get(self.provider)
        hosted = self.url.scheme == "https" and direct and self.base == direct.base
        if self._key_variable and (self.settings.api_key_env or hosted) and not self.key:
            raise PleatError(
                Reason.MODEL_AUTH,
                f"Set {self._key_variable} in Pleat's environment to the key for {model}.",
            )
        if self.wire != "litellm" and not self.url.host:
            raise PleatError(Reason.UNKNOWN_MODEL, f"{model} needs an api_base in the settings.")
        if self.missing_package:
            raise PleatError(
                Reason.UNKNOWN_MODEL, f"{model} needs {self.missing_package} installed with Pleat."
            )

    def _has_only_responses(self) -> bool:
        return self.model.startswith("responses/") or self.entry.fields.get("mode") == "responses"

    def _family(self) -> families.Family | None:
        """Return None for a server of open models, which takes a prompt as it is."""
        if named := families.family_by_name(self.real_model):
            return named
        if self.provider == "deepseek" or _within(self.url, "api.deepseek.com"):
            return families.DEEPSEEK
        if self.provider == "anthropic":
            return families.CLAUDE
        if self.is_openai or self.provider == "azure":
            return families.OPENAI
        return families.OTHER if self.wire == "litellm" else None


class ExternalEndpoint(Endpoint):
    """A model that only the caller can call. Pleat fits prompts to it, and contacts nothing."""

    PREFIX = "external/"
    external = True

    def __init__(self, name: str, catalogue: Catalogue) -> None:
        """`name` is the prefix, a LiteLLM model string, and perhaps `#` and a label."""
        model = name.removeprefix(self.PREFIX).partition("#")[0]
        super().__init__(ModelSettings(model=model or name), catalogue)
        self.address = name
        self.family = self.family and self.family.behind_a_framework()

    @property
    def has_listing(self) -> bool:
        return False

    def check(self) -> None:
        message = f"Pleat cannot call {self.address[:80]!r}: an external model is only for Fit."
        raise PleatError(Reason.UNKNOWN_MODEL, message)


def _within(url: URL, domain: str) -> bool:
    return f".{url.host}".endswith(f".{domain}")


def _read(variable: str) -> str | None:
    """A key or an address has no white space, but the file that it came from often does."""
    return "".join(os.environ.get(variable, "").split()) or None
