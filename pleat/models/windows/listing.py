"""Asking a server what its window is, and whether it is Ollama. No other host is contacted."""

import asyncio
import re
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from pleat.models.endpoint import Endpoint
from pleat.models.limits import plausible
from pleat.models.providers.http import read_body

_TIMEOUT = aiohttp.ClientTimeout(total=3)
_MAX_BYTES = 16 << 20
_FRESH_SECONDS = 60
_UNSETTLED_SECONDS = 1
_SMALLEST_OLLAMA_WINDOW = 2048
_DOWN = object()


@dataclass(frozen=True, slots=True)
class Listing:
    window: int | None = None
    ollama: bool = False
    down: bool = False

    @property
    def settled(self) -> bool:
        """False when the answer may change at any moment. Ollama lists only loaded models."""
        return self.window is not None or not (self.down or self.ollama)


class Discovery:
    """One model's listing. Misses are cached too, and callers share one round of questions."""

    def __init__(self, endpoint: Endpoint, session: aiohttp.ClientSession) -> None:
        self._endpoint = endpoint
        self._session = session
        self._listing = Listing(ollama=endpoint.wire == "ollama", down=endpoint.has_listing)
        self._fresh_until = 0.0 if endpoint.has_listing else float("inf")
        self._asking: asyncio.Task[Listing] | None = None

    async def listing(self) -> Listing:
        if time.monotonic() > self._fresh_until:
            if not self._listing.settled:
                return await self.refresh()
            self._start()  # The last answer serves meanwhile.
        return self._listing

    async def is_ollama(self) -> bool:
        """Asked before each call, since a server that was down may have come up as Ollama."""
        if self._listing.down and not self._listing.ollama:
            await self.refresh()
        return self._listing.ollama

    async def refresh(self) -> Listing:
        return await asyncio.shield(self._start()) if self._endpoint.has_listing else self._listing

    def _start(self) -> asyncio.Task[Listing]:
        if self._asking is None or self._asking.done():
            self._asking = asyncio.create_task(self._renew())
        return self._asking

    async def _renew(self) -> Listing:
        listing = await self._ask()
        if not listing.settled:  # A restart or an unloaded model does not change the window.
            ollama = listing.ollama or self._listing.ollama
            listing = replace(listing, window=self._listing.window, ollama=ollama)
        self._listing = listing
        lifetime = _FRESH_SECONDS if listing.settled else _UNSETTLED_SECONDS
        self._fresh_until = time.monotonic() + lifetime
        return listing

    async def _ask(self) -> Listing:
        endpoint, model = self._endpoint, self._endpoint.model
        urls = {"ollama": endpoint.at_root("api/ps")}
        if endpoint.provider == "anthropic":
            urls = {"models": endpoint.at_root("v1/models").update_query(limit=1000)}
        elif endpoint.is_openrouter or endpoint.wire == "litellm":
            urls = {"models": endpoint.at("models")}
        elif endpoint.wire == "openai":
            urls |= {
                "models": endpoint.at("models"),
                "llama.cpp": endpoint.at_root("props"),
                "lm studio": endpoint.at_root("api/v1/models"),
                "tgi": endpoint.at_root("info"),
            }
        pages = dict(zip(urls, await asyncio.gather(*map(self._get, urls.values())), strict=True))
        window = next((n for n in _windows(pages, model) if plausible(n)), None)
        loaded = _at(pages, "ollama", "models")
        # A server that answers every path with its model list is not Ollama.
        ollama = isinstance(loaded, list) and pages["ollama"] != pages.get("models")
        if ollama and window is None and await self._cuts_silently():
            window = _SMALLEST_OLLAMA_WINDOW
        down = next(iter(pages.values())) is _DOWN
        return Listing(window, ollama or endpoint.wire == "ollama", down)

    async def _cuts_silently(self) -> bool:
        """Tell whether Ollama is too old to reject a long prompt, so that a guess must be low."""
        page = await self._get(self._endpoint.at_root("api/version"))
        version = tuple(map(int, re.findall(r"\d{1,9}", str(_at(page, "version")))[:3]))
        return (0, 0, 0) < version < (0, 12, 6)  # A build from source is 0.0.0.

    async def _get(self, url: URL) -> Any:
        """A page's JSON, None when there is no such page, or `_DOWN`."""
        if self._session.closed:
            return None
        try:
            async with self._session.get(
                url,
                headers=self._endpoint.headers,
                proxy=self._endpoint.proxy,
                allow_redirects=False,
                timeout=_TIMEOUT,
            ) as response:
                body = await read_body(response.content.iter_any(), _MAX_BYTES)
        except aiohttp.ClientConnectorError:
            return _DOWN
        except (aiohttp.ClientError, TimeoutError):
            return None
        if response.status == 200:
            with suppress(ValueError, RecursionError):
                return msgspec.json.decode(body)
        return _DOWN if response.status in (502, 503, 504) else None


def _windows(pages: dict[str, Any], model: str) -> list[Any]:
    """Each place where a server tells the window that it serves, never the trained size."""
    names = (model.lower(), f"{model.lower()}:latest")
    running = [m for m in _items(pages, "ollama", "models") if str(_at(m, "name")).lower() in names]
    instances = [
        _at(instance, "config", "context_length")
        for entry in _items(pages, "lm studio", "models")
        for instance in _items(entry, "loaded_instances")
        if model in (_at(entry, "key"), _at(instance, "id"))
    ]
    served = _items(pages, "models", "data")
    # OpenRouter lists no entry for a routing suffix such as `:nitro`.
    ids = (model, model.rpartition(":")[0])
    listed = next((m for name in ids for m in served if _at(m, "id") == name), None)
    only = served[0] if len(served) == 1 else None  # llama.cpp answers to any name.
    tgi = [_at(pages, "tgi", key) for key in ("max_input_tokens", "max_total_tokens")]
    return [
        *(_at(entry, "context_length") for entry in running),
        min(filter(plausible, instances), default=None),
        _at(pages, "llama.cpp", "default_generation_settings", "n_ctx"),
        _at(pages, "llama.cpp", "n_ctx"),
        _at(listed or only, "meta", "n_ctx"),
        _at(listed, "max_model_len"),
        _at(listed, "context_length"),
        _at(listed, "context_window"),
        _at(listed, "max_input_tokens"),
        min(filter(plausible, tgi), default=None),
    ]


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _items(value: Any, *keys: str) -> list[Any]:
    found = _at(value, *keys)
    return found if isinstance(found, list) else []
