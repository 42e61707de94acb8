"""The distill service's RPCs."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path

from distill_service.core import requests
from distill_service.distiller import DEFAULT_MODEL
from distill_service.engine import Engine
from distill_service.ledger import decisions, deletion, facts, listing
from distill_service.ledger.tables import fence_key
from distill_service.memory import Memory
from distill_service.metrics import Metrics
from distill_service.record import Record
from distill_service.settings import DistillSettings
from distill_service.upkeep import Upkeep
from pleat.database.forgetting import forget
from pleat.distill.v1 import distill_pb2 as pb
from pleat.logs import log
from pleat.server.service import Resources, Service

MIGRATIONS = Path(__file__).with_name("migrations")
_REVIEW = ("ListProposals", "GetProposal", "ResolveProposal", "AddFacts", "UpdateFact", "Export")


@asynccontextmanager
async def open_service(settings: DistillSettings, resources: Resources) -> AsyncIterator[Service]:
    await resources.models.require(settings.check_model, "distill.check_model")
    await resources.database.migrate(MIGRATIONS, "distill")
    metrics = Metrics(resources.registry, resources.models.names)
    upkeep = Upkeep(resources.database, metrics, settings.retention_days)
    background = asyncio.create_task(upkeep.run())
    try:
        yield Service(
            pb.DESCRIPTOR.services_by_name["DistillService"],
            Servicer(settings, resources, metrics, upkeep.queue_changed),
            settings.listen,
            review_methods=frozenset(_REVIEW),
            shared_methods=frozenset({"ListFacts", "Forget"}),
        )
    finally:
        background.cancel()
        await asyncio.wait([background])


class Servicer:
    def __init__(
        self,
        settings: DistillSettings,
        resources: Resources,
        metrics: Metrics,
        queue_changed: asyncio.Event,
    ) -> None:
        self._database = resources.database
        self._models = resources.models
        self._engine = Engine(settings, resources)
        self._memory = Memory(resources)
        self._metrics = metrics
        self._queue_changed = queue_changed

    async def Distill(self, request: pb.DistillRequest) -> pb.DistillResponse:
        requests.check_distill(request)
        model = await self._models.get(request.model or DEFAULT_MODEL)
        with self._recording(model.name) as record:
            return await self._engine.distill(request, model, record)

    async def Propose(self, request: pb.ProposeRequest) -> pb.ProposeResponse:
        requests.check_propose(request)
        model = await self._models.get(request.model or DEFAULT_MODEL)
        with self._recording(model.name) as record:
            return await self._engine.propose(request, model, record)

    async def ListProposals(self, request: pb.ListProposalsRequest) -> pb.ListProposalsResponse:
        requests.check_list(request)
        return await self._database.read(partial(listing.list_proposals, request))

    async def GetProposal(self, request: pb.GetProposalRequest) -> pb.GetProposalResponse:
        proposal = await self._database.peek(partial(listing.get_proposal, request))
        return pb.GetProposalResponse(proposal=proposal)

    async def ResolveProposal(
        self, request: pb.ResolveProposalRequest
    ) -> pb.ResolveProposalResponse:
        requests.check_resolve(request)
        proposal = await self._database.write(partial(decisions.resolve, request))
        self._metrics.resolved(proposal)
        self._queue_changed.set()
        return pb.ResolveProposalResponse(proposal=proposal)

    async def ListFacts(self, request: pb.ListFactsRequest) -> pb.ListFactsResponse:
        requests.check_list_facts(request)
        if request.query.strip():
            return await self._memory.search(request)
        return await self._database.read(partial(listing.list_facts, request))

    async def AddFacts(self, request: pb.AddFactsRequest) -> pb.AddFactsResponse:
        return await self._memory.add(request)

    async def UpdateFact(self, request: pb.UpdateFactRequest) -> pb.UpdateFactResponse:
        requests.check_update(request)
        fact = await self._database.write(partial(facts.update, request))
        return pb.UpdateFactResponse(fact=fact)

    async def Export(self, request: pb.ExportRequest) -> pb.ExportResponse:
        return await self._database.read(partial(listing.export, request))

    async def Forget(self, request: pb.ForgetRequest) -> pb.ForgetResponse:
        requests.check_forget(request)
        # A running call may have shown a fact to a model, so forgetting one stops the user's calls.
        key = fence_key(request.scope, request.conversation_id)
        target = key[:2] if request.whole_tenant else key if request.conversation_id else key[:3]
        if request.proposal_id:  # This one stops no call.
            target = (*key, request.proposal_id)
        try:
            return await forget(self._database, target, partial(deletion.forget, request))
        finally:
            self._memory.forget(target[1:3])
            self._queue_changed.set()

    @contextmanager
    def _recording(self, model: str) -> Iterator[Record]:
        """Count and log a call, even one that fails: it may have stored its earlier chunks."""
        record = Record(model)
        try:
            yield record
        finally:
            self._metrics.called(record)
            if record.proposed:
                self._queue_changed.set()
            log.info("distilled", **vars(record))
