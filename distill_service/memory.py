"""Importing and searching a user's facts, which each take more than one transaction."""

from functools import partial
from typing import Any

from cachetools import TTLCache

from distill_service.core import requests
from distill_service.core.matching import Search
from distill_service.ledger import facts, listing
from pleat.chat.v1 import chat_pb2 as chat
from pleat.database.forgetting import read_fence
from pleat.distill.v1 import distill_pb2 as pb
from pleat.server.service import Resources

_FACTS_PER_WRITE = 250  # Other tenants' writes go between.
_CACHED_BYTES, _CACHED_SECONDS = 64 << 20, 600
_BYTES_PER_FACT = 200
_FEW = 100  # Facts that are quick to index on the event loop.


class Memory:
    def __init__(self, resources: Resources) -> None:
        self._database = resources.database
        self._threads = resources.threads
        self._searches: TTLCache[tuple[str, str], Search[bytes]] = TTLCache(
            _CACHED_BYTES, _CACHED_SECONDS, getsizeof=_size
        )

    async def add(self, request: pb.AddFactsRequest) -> pb.AddFactsResponse:
        fence = await self._database.peek(read_fence)
        new, withheld = await self._threads.run(request.scope, partial(requests.check_add, request))
        response = pb.AddFactsResponse(withheld=withheld)
        for start in range(0, len(new), _FACTS_PER_WRITE):
            some = new[start : start + _FACTS_PER_WRITE]
            adding = partial(facts.add, request.scope, some, request.reviewer, fence)
            stored = await self._database.write(adding)
            response.facts.extend(stored.facts)
            response.added += stored.added
        return response

    async def search(self, request: pb.ListFactsRequest) -> pb.ListFactsResponse:
        # Any replica may have changed the facts, so the database says which keys are current.
        current = await self._database.read(partial(listing.fact_keys, request.scope))
        search = await self._search(request.scope, current)
        ranked = [key for key in search.best(request.query) if key in current]
        return await self._database.read(partial(listing.list_ranked, request, ranked))

    def forget(self, target: tuple[str, ...]) -> None:
        """Drop the indexes of a tenant, or of one of its users."""
        for key in [key for key in self._searches if key[: len(target)] == target]:
            self._searches.pop(key, None)

    async def _search(self, scope: chat.Scope, current: set[bytes]) -> Search[bytes]:
        """Return an index that has these keys. A few new ones are added to the cached one."""
        whose, read = (scope.tenant, scope.user), self._database.read
        search = self._searches.get(whose)
        if search and len(new := current - search.keys) <= _FEW:
            search.add(await read(partial(listing.fact_texts, scope, new)) if new else [])
            return search
        texts = await read(partial(listing.fact_texts, scope, None))
        search = await self._threads.run(scope, partial(Search[bytes], texts))
        if _size(search) < _CACHED_BYTES // 2:
            self._searches[whose] = search
        return search


def _size(search: Search[Any]) -> int:
    return _BYTES_PER_FACT * (len(search.keys) + _FEW) + search.size
