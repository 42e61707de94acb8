"""The pipeline: transcript → ask → filter → secrets → evidence → ledger → pending."""

import asyncio
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import partial

from cachetools import TTLCache

from distill_service.asking import Asker
from distill_service.distiller import Proposal, sift
from distill_service.evidence import Finder
from distill_service.ledger import intake, listing
from distill_service.ledger.runs import turn_to_run
from distill_service.prompt import Prompt, known_line
from distill_service.reading import Part, Place, to_read
from distill_service.record import Record
from distill_service.requests import MAX_PROPOSALS
from distill_service.transcript import Transcript
from distill_service.wording import digest, plain
from pleat.database import Database
from pleat.distill.v1 import distill_pb2 as pb
from pleat.models.parts import PartReader
from pleat.text.secrets import redact


class Proposer:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._unstructured: TTLCache[str, bool] = TTLCache(256, ttl=3600)

    async def propose(
        self, request: pb.ProposeRequest, cap: int, reader: PartReader, record: Record
    ) -> list[pb.Proposal]:
        """Each part is stored as it is read, so a call that fails can be taken up again."""
        database, conversation = self._database, request.conversation
        instructions = redact(request.instructions.strip())
        at = request.at.ToDatetime(UTC) if request.HasField("at") else datetime.now(UTC)
        # The model may name half as many again: some are withheld, and `capped` tells of the rest.
        prompt = Prompt(instructions, at, most=cap + max(1, cap // 2))
        asker = Asker(reader, prompt, record, self._unstructured)

        async with turn_to_run(database, conversation) as run:
            transcript = await asyncio.to_thread(Transcript, conversation)
            batch = digest(instructions, b"".join(turn.identity for turn in transcript.user_turns))
            job = intake.Job(run, batch, instructions, record.model, cap)
            unread = await database.read(partial(intake.unread, job, transcript.user_turns))
            turns = await asyncio.to_thread(to_read, transcript, unread)
            place = Place()
            while place.turn < len(turns):
                known = await database.read(partial(listing.known, run.owner))
                part, items = await asker.ask(turns, place, [known_line(*fact) for fact in known])
                # The ledger applies the cap, so that what is withheld takes no new fact's place.
                distilled = sift(items, transcript.message_count, MAX_PROPOSALS)
                record.dropped.update(distilled.dropped)
                found = await asyncio.to_thread(
                    _screen, distilled.proposals, transcript, part, record
                )
                capped = record.dropped["capped"] > 0
                added = await database.write(
                    partial(intake.add, job, found, unread, part.finished, capped)
                )
                record.proposed += added.pop("stored", 0)
                record.dropped["capped"] += added.pop("capped", 0)
                record.withheld.update(added)
                place = part.end
            return await database.read(partial(listing.waiting_in_batch, run, batch))


def _screen(
    proposals: Iterable[Proposal], transcript: Transcript, part: Part, record: Record
) -> list[intake.Candidate]:
    finder = Finder(transcript, part.shown)
    candidates = []
    for proposal in proposals:
        if transcript.holds_secret(proposal.name, proposal.value):
            record.withheld["secret"] += 1
        elif _is_storable(proposal) and (support := finder.support(proposal)):
            candidates.append(intake.Candidate(proposal, support))
        else:
            record.withheld["no_evidence"] += 1
    return sorted(candidates, key=lambda candidate: not candidate.support.grounded)


def _is_storable(proposal: Proposal) -> bool:
    return all(plain(text) and "\0" not in text for text in (proposal.name, proposal.value))
