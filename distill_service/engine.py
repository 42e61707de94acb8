"""Distill and Propose: transcript → extract → filter → screen → check → ledger."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial

from cachetools import TTLCache

from distill_service.check import Checker
from distill_service.core import requests
from distill_service.core.chunks import Position, to_read
from distill_service.core.keys import digest
from distill_service.core.matching import Candidate, Matcher
from distill_service.core.prompts import Prompt
from distill_service.core.transcript import Transcript, Turn
from distill_service.distiller import sift
from distill_service.extract import Extractor, allowance, ask_whole, items_of
from distill_service.ledger import intake, listing
from distill_service.ledger.tables import fence_key
from distill_service.record import Record
from distill_service.settings import DistillSettings
from pleat.chat.v1 import chat_pb2 as chat
from pleat.database.forgetting import read_fence
from pleat.database.leases import lease, released
from pleat.distill.v1 import distill_pb2 as pb
from pleat.models.chunks import ChunkReader
from pleat.models.model import Model
from pleat.server.service import Resources
from pleat.text.secrets import redact


class Engine:
    def __init__(self, settings: DistillSettings, resources: Resources) -> None:
        self._settings = settings
        self._database = resources.database
        self._models = resources.models
        self._threads = resources.threads
        self._unstructured: TTLCache[str, bool] = TTLCache(256, ttl=3600)

    async def distill(
        self, request: pb.DistillRequest, model: Model, record: Record
    ) -> pb.DistillResponse:
        cap, run = requests.cap_of(request), partial(self._threads.run, request.scope)
        redacted = await run(partial(redact, request.prompt))
        prompt = chat.Message(role=chat.ROLE_USER, content=redacted)
        reader = self._reader(model, request.scope)
        reply = await ask_whole(reader, run, [prompt], allowance(cap))
        distilled = sift(items_of(reply, record, wrapped=False), request.message_count, cap)
        record.dropped.update(distilled.dropped)
        record.proposed = len(distilled.proposals)
        return pb.DistillResponse(
            proposals=[pb.Proposal(**asdict(each)) for each in distilled.proposals],
            dropped=pb.Dropped(**record.dropped),
            cost=_total(reader.costs),
        )

    async def propose(
        self, request: pb.ProposeRequest, model: Model, record: Record
    ) -> pb.ProposeResponse:
        database, conversation = self._database, request.conversation
        scope, run = conversation.scope, partial(self._threads.run, conversation.scope)
        cap, at = requests.cap_of(request), requests.local_time(request, datetime.now(UTC))
        fence = await database.peek(read_fence)
        transcript = await run(partial(Transcript, conversation))
        instructions = redact(request.instructions.strip())
        batch = digest(instructions, b"".join(turn.identity for turn in transcript.user_turns))
        said_at = round(at.timestamp() * 1_000_000)
        job = intake.Job(
            scope, conversation.id, batch, instructions, model.name, cap, said_at, fence
        )
        # The model may name half as many again: some are withheld, and `capped` tells of the rest.
        prompt = Prompt(instructions, at, most=cap + max(1, cap // 2))
        reader = self._reader(model, scope)
        extractor = Extractor(reader, run, prompt, record, self._unstructured)
        check_model = await self._models.get(self._settings.check_model or model.name)
        checker = Checker(partial(self._reader, check_model, scope), run, said_at, record)

        # Calls for one conversation take turns, so that a twin finds the work done.
        name = fence_key(scope, conversation.id or batch.hex())
        while True:
            async with lease(database, name) as mine:
                if mine:
                    await self._read(job, transcript, extractor, checker, record)
                    break
            await released(database, name)
        return pb.ProposeResponse(
            proposals=await database.read(partial(intake.waiting, job)),
            dropped=pb.Dropped(**record.dropped),
            withheld=pb.Withheld(**record.withheld),
            cost=_total(reader.costs),
            check_cost=_total(checker.costs),
        )

    async def _read(
        self,
        job: intake.Job,
        transcript: Transcript,
        extractor: Extractor,
        checker: Checker,
        record: Record,
    ) -> None:
        """Read what is new, chunk by chunk, and store the best candidates of them all."""
        database, run = self._database, extractor.run
        if not (unread := await database.read(partial(intake.unread, job, transcript.user_turns))):
            return
        known = await database.read(partial(listing.known, job.scope))
        matcher = await run(partial(Matcher, known, transcript, unread))
        turns = await run(partial(to_read, transcript, unread))
        position, read = Position(), list[Turn]()
        settled, latest = list[Candidate](), list[Candidate]()
        try:
            while position.turn < len(turns):
                chunk, items = await extractor.ask(turns, position, matcher)
                # The ledger applies the cap, so that what is withheld takes no new fact's place.
                distilled = sift(items, transcript.message_count, requests.MAX_PROPOSALS)
                record.dropped.update(distilled.dropped)
                screening = partial(matcher.screen, distilled.proposals, chunk.shown)
                latest, withheld = await run(screening)
                record.withheld.update(withheld)
                position = chunk.end
                read += chunk.finished
                if self._settings.check:
                    # No later candidate can beat a confirmed one, so a full cap ends the checks.
                    confirmed = sum(each.check == pb.CHECK_CONFIRMED for each in settled)
                    budget = extractor.prompt.most if confirmed < job.cap else 0
                    latest = await checker.check(latest, budget)
                settled, latest = [*settled, *latest], []
        finally:
            # A call that fails or is cancelled keeps what it has, and a retry goes on from there.
            if position > Position():
                capped = record.dropped["capped"] > 0
                adding = partial(intake.add, job, [*settled, *latest], read, unread, capped)
                fates = await database.write(adding)
                record.proposed += fates.pop("stored", 0)
                record.dropped["capped"] += fates.pop("capped", 0)
                record.withheld.update(fates)

    def _reader(self, model: Model, scope: chat.Scope) -> ChunkReader:
        return ChunkReader(model, scope, "distill", self._threads)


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
