"""The distill service's RPCs."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path

import structlog

from distill_service import requests
from distill_service.answers import Unusable
from distill_service.asking import ask_once
from distill_service.distiller import DEFAULT_MODEL, sift
from distill_service.ledger import decisions, deletion, listing
from distill_service.metrics import Metrics
from distill_service.propose import Proposer
from distill_service.record import Record
from distill_service.settings import DistillSettings
from distill_service.upkeep import Upkeep
from pleat.chat.v1 import chat_pb2 as chat
from pleat.distill.v1 import distill_pb2 as pb
from pleat.errors import PleatError, Reason
from pleat.models.parts import PartReader
from pleat.server.service import Resources, Service
from pleat.text.secrets import redact

MIGRATIONS = Path(__file__).with_name("migrations")

log = structlog.get_logger()


@asynccontextmanager
async def open_service(settings: DistillSettings, resources: Resources) -> AsyncIterator[Service]:
    await resources.database.migrate(MIGRATIONS, "distill")
    metrics = Metrics(resources.registry, resources.models.names)
    upkeep = Upkeep(resources.database, metrics, settings.retention_days)
    background = asyncio.create_task(upkeep.run())
    try:
        yield Service(
            pb.DESCRIPTOR.services_by_name["DistillService"],
            Servicer(resources, metrics, upkeep.queue_changed),
            settings.listen,
            review_methods=frozenset({"ListProposals", "GetProposal", "ResolveProposal"}),
            shared_methods=frozenset({"ListFacts", "Forget"}),
        )
    finally:
        background.cancel()
        await asyncio.wait([background])


class Servicer:
    def __init__(self, resources: Resources, metrics: Metrics, changed: asyncio.Event) -> None:
        self._database = resources.database
        self._models = resources.models
        self._proposer = Proposer(resources.database)
        self._metrics = metrics
        self._queue_changed = changed

    async def Distill(self, request: pb.DistillRequest) -> pb.DistillResponse:
        requests.check_distill(request)
        cap = requests.cap_of(request)
        model = await self._models.get(request.model or DEFAULT_MODEL)
        reader = PartReader(model, request.scope, "distill")
        with self._recording(model.name) as record:
            prompt = await asyncio.to_thread(redact, request.prompt)
            distilled = sift(
                await ask_once(reader, prompt, cap, record), request.message_count, cap
            )
            record.dropped.update(distilled.dropped)
            record.proposed = len(distilled.proposals)
        return pb.DistillResponse(
            proposals=[pb.Proposal(**asdict(each)) for each in distilled.proposals],
            dropped=pb.Dropped(**record.dropped),
            cost=_total(reader.costs),
        )

    async def Propose(self, request: pb.ProposeRequest) -> pb.ProposeResponse:
        requests.check_propose(request)
        cap = requests.cap_of(request)
        model = await self._models.get(request.model or DEFAULT_MODEL)
        reader = PartReader(model, request.conversation.scope, "distill")
        with self._recording(model.name) as record:
            proposals = await self._proposer.propose(request, cap, reader, record)
        return pb.ProposeResponse(
            proposals=proposals,
            dropped=pb.Dropped(**record.dropped),
            withheld=pb.Withheld(**record.withheld),
            cost=_total(reader.costs),
        )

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
        return await self._database.read(partial(listing.list_facts, request))

    async def _unbuilt(self, _request: object) -> None:
        raise PleatError(Reason.INTERNAL, "This RPC is not built yet.")

    AddFacts = UpdateFact = Export = _unbuilt

    async def Forget(self, request: pb.ForgetRequest) -> pb.ForgetResponse:
        requests.check_forget(request)
        # A caller that leaves must not leave the text in the files.
        return await asyncio.shield(self._forget(request))

    async def _forget(self, request: pb.ForgetRequest) -> pb.ForgetResponse:
        try:
            return await self._database.write(partial(deletion.forget, request), bulk=True)
        finally:  # Also when nothing was found: this may be the retry of a scrub that failed.
            self._queue_changed.set()
            await self._database.scrub()

    @contextmanager
    def _recording(self, model: str) -> Iterator[Record]:
        """A call that fails has still counted, and may have stored its earlier parts."""
        record = Record(model)
        try:
            yield record
        except Unusable as error:
            message = f"The answer of {model} is unusable: {error}. Try again, or another model."
            raise PleatError(Reason.UNUSABLE_ANSWER, message) from None
        finally:
            self._metrics.called(record)
            if record.proposed:
                self._queue_changed.set()
            log.info("distilled", **vars(record))


def _total(costs: Sequence[chat.Cost]) -> chat.Cost | None:
    if not costs:
        return None
    usage = {
        field.name: sum(getattr(cost.usage, field.name) for cost in costs)
        for field in chat.Usage.DESCRIPTOR.fields
    }
    priced = all(cost.HasField("micro_usd") for cost in costs)
    return chat.Cost(
        model=costs[0].model,
        purpose=costs[0].purpose,
        spent=sum(cost.spent for cost in costs),
        cached=sum(cost.cached for cost in costs),
        usage=chat.Usage(**usage),
        micro_usd=sum(cost.micro_usd for cost in costs) if priced else None,
    )
