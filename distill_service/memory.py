"""Importing and searching a user's facts, which each take more than one transaction."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from cachetools import TTLCache

from distill_service.core import requests
from distill_service.core.matching import Search
from distill_service.ledger import facts, listing
from distill_service.ledger.tables import now
from pleat.chat.v1 import chat_pb2 as chat
from pleat.database.forgetting import read_fence
from pleat.distill.v1 import distill_pb2 as pb
from pleat.server.service import Resources

_FACTS_PER_WRITE = 250  # Other tenants' writes go between.
_CACHED_BYTES, _CACHED_SECONDS = 64 << 20, 600
_BYTES_PER_FACT = 150


class _Indexed:
    """A user's facts, ready to be searched. It holds numbers and hashes, and no text."""

    def __init__(self, values: Sequence[Sequence[Any]]) -> None:
        self.rows = [row for row, *_ in values]
        self.facts = [(fact, expires_at) for _, fact, expires_at, *_ in values]
        self.search = Search((name, value) for *_, name, value in values)
        self.size = self.search.size + _BYTES_PER_FACT * (len(values) + 10)


class Memory:
    def __init__(self, resources: Resources) -> None:
        self._database = resources.database
        self._threads = resources.threads
        self._indexes: TTLCache[tuple[str, str], _Indexed] = TTLCache(
            _CACHED_BYTES, _CACHED_SECONDS, getsizeof=lambda indexed: indexed.size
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
        size, after = listing.read_page(request, 1)
        start, moment = sum(after), now()
        indexed = await self._indexed(request.scope)
        best = [
            fact
            for fact, expires_at in map(
                indexed.facts.__getitem__, indexed.search.best(request.query)
            )
            if request.include_expired or expires_at is None or expires_at > moment
        ]
        found = await self._database.read(partial(listing.get_facts, best[start : start + size]))
        token = str(start + size) if start + size < len(best) else ""
        return pb.ListFactsResponse(facts=found, next_page_token=token)

    def forget(self, target: Sequence[str]) -> None:
        """Drop the indexes of a tenant, or of one of its users."""
        for key in [key for key in self._indexes if key[: len(target)] == tuple(target)]:
            self._indexes.pop(key, None)

    async def _indexed(self, scope: chat.Scope) -> _Indexed:
        key = scope.tenant, scope.user
        indexed = self._indexes.get(key)
        # Any replica may have changed the facts.
        if indexed and indexed.rows == await self._database.read(
            partial(listing.current_rows, scope)
        ):
            return indexed
        values = await self._database.read(partial(listing.current_values, scope))
        indexed = await self._threads.run(scope, partial(_Indexed, values))
        if indexed.size < _CACHED_BYTES // 2:
            self._indexes[key] = indexed
        return indexed
