"""The models that requests may name."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import aiohttp
from cachetools import LRUCache
from prometheus_client import CollectorRegistry

from pleat.database import Database
from pleat.errors import PleatError, Reason, StartError, invalid
from pleat.models.catalogue import Catalogue, load_catalogue
from pleat.models.cost import Account, token_counter
from pleat.models.endpoint import DIRECT_PROVIDERS, Endpoint, ExternalEndpoint
from pleat.models.model import Model
from pleat.models.providers import litellm
from pleat.models.providers.http import open_session
from pleat.models.settings import ModelSettings
from pleat.models.tokens import tokenizer_for
from pleat.models.windows.learned import MIGRATIONS, LearnedLimits
from pleat.threads import Threads

UTILITY_MODEL = "utility_model"
# Some providers put the model in a URL, so a request's may hold nothing that could steer one.
_MODEL_STRING = re.compile(r"(?!.*(//|\.\.))\w[\w.:@/+-]{0,199}", re.ASCII)
# These sign in through a browser, or call a server that the model string picks.
_ONLY_WHEN_CONFIGURED = {"chatgpt", "github_copilot", "microsoft_365_copilot", "huggingface"}
_CLOUD_CREDENTIALS = ("AWS_REGION_NAME", "AWS_BEARER_TOKEN_BEDROCK", "VERTEXAI_PROJECT")


class Models:
    def __init__(
        self,
        catalogue: Catalogue,
        session: aiohttp.ClientSession,
        database: Database,
        registry: CollectorRegistry,
        threads: Threads,
    ) -> None:
        self._threads = threads
        self._catalogue = catalogue
        self._session = session
        self._learned = LearnedLimits(database)
        self._tokens = token_counter(registry)
        self._configured: dict[str, Model] = {}
        self._requested: LRUCache[str, Model] = LRUCache(256)

    @property
    def names(self) -> list[str]:
        return list(self._configured)

    async def get(self, name: str) -> Model:
        if model := self._configured.get(name) or self._requested.get(name):
            return model
        if not name:
            raise invalid("model", "must be set")
        endpoint = self._endpoint(name)
        # A metric's labels come from a closed set, and a fine-tuned model's name is the caller's.
        listed = endpoint.entry.fields and not (endpoint.external or "ft:" in name)
        model = await self._build(name, name if listed else "other", endpoint)
        return self._requested.setdefault(name, model)

    async def require(self, name: str | None, setting: str) -> None:
        """Stop the start if a setting names a model that cannot be used."""
        if name:
            try:
                await self.get(name)
            except PleatError as error:
                raise StartError(f"{setting}: {error.message}") from None

    async def forget(self, tenant: str) -> None:
        await self._learned.forget(tenant)
        for model in *self._configured.values(), *self._requested.values():
            model.forget(tenant)

    def _endpoint(self, name: str) -> Endpoint:
        """Return the endpoint of a model that the settings do not name, if a request may."""
        if name.startswith(ExternalEndpoint.PREFIX) and len(name) <= 300 and name.isprintable():
            return ExternalEndpoint(name, self._catalogue)
        if self._configured or name == UTILITY_MODEL or not _MODEL_STRING.fullmatch(name):
            raise self._unknown(name)
        endpoint = Endpoint(ModelSettings(model=name), self._catalogue)
        if endpoint.provider in _ONLY_WHEN_CONFIGURED:
            raise self._unknown(name)
        return endpoint

    async def _configure(self, settings: Mapping[str, ModelSettings]) -> None:
        """Load now whatever a request would otherwise wait for."""
        endpoints = {name: Endpoint(each, self._catalogue) for name, each in settings.items()}
        for name, endpoint in endpoints.items():
            if package := endpoint.missing_package:
                raise StartError(f"models.{name} needs {package}. Run: pip install {package}")
            self._configured[name] = await self._build(name, name, endpoint)
        if endpoints:
            needs_litellm = any(endpoint.wire == "litellm" for endpoint in endpoints.values())
        else:  # Any model may be named, but only one whose provider has a key can be called.
            await asyncio.to_thread(tokenizer_for, "")
            providers = self._catalogue.providers - DIRECT_PROVIDERS.keys()
            keys = (f"{provider.upper()}_API_KEY" for provider in providers)
            needs_litellm = any(map(os.environ.get, (*keys, *_CLOUD_CREDENTIALS)))
        if needs_litellm:
            try:
                await litellm.start()
            except OSError as error:
                raise StartError(f"LiteLLM's process did not start: {error}") from None

    async def _build(self, name: str, label: str, endpoint: Endpoint) -> Model:
        tokenizer = await asyncio.to_thread(tokenizer_for, endpoint.real_model)
        account = Account(name, label, endpoint, self._tokens)
        return Model(
            name, endpoint, tokenizer, self._session, self._learned, account, self._threads
        )

    def _unknown(self, name: str) -> PleatError:
        section = name if re.fullmatch(r"[\w-]{1,80}", name) else "NAME"
        choice = f" Use one of: {', '.join(self.names)[:500]}. Or add" if self.names else " Add"
        return PleatError(
            Reason.UNKNOWN_MODEL,
            f"No model is named {name[:80]!r}.{choice} these lines to Pleat's settings:\n\n"
            f'[models.{section}]\nmodel = "openai/gpt-6-luna"  # or any LiteLLM model string',
        )


@asynccontextmanager
async def open_models(
    settings: Mapping[str, ModelSettings],
    database: Database,
    registry: CollectorRegistry,
    threads: Threads,
) -> AsyncIterator[Models]:
    await database.migrate(MIGRATIONS, "models")
    catalogue = await asyncio.to_thread(load_catalogue)
    async with open_session() as session:
        models = Models(catalogue, session, database, registry, threads)
        await models._configure(settings)
        yield models
