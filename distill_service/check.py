"""Puts short questions about each candidate to a model. A failure leaves it unchecked."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace

from distill_service.core import questions
from distill_service.core.matching import Candidate, Known, as_repeat_of, relate
from distill_service.distiller import Proposal
from distill_service.extract import TOKENS_TO_THINK, Run, ask_whole
from distill_service.record import Record
from pleat.chat.v1 import chat_pb2 as chat
from pleat.distill.v1 import distill_pb2 as pb
from pleat.errors import PleatError, Reason
from pleat.logs import log
from pleat.models.chunks import ChunkReader

_AT_ONCE = 4


class Checker:
    """Checks the candidates of one call, with a question for each and for each related item."""

    def __init__(
        self, new_reader: Callable[[], ChunkReader], run: Run, said_at: int, record: Record
    ) -> None:
        self._readers = [new_reader() for _ in range(_AT_ONCE)]
        self._idle: asyncio.Queue[ChunkReader] = asyncio.Queue()
        for reader in self._readers:
            self._idle.put_nowait(reader)
        self._run = run
        self._said_at = said_at
        self._record = record
        self._given_up = False

    @property
    def costs(self) -> list[chat.Cost]:
        return [cost for reader in self._readers for cost in reader.costs]

    async def check(self, candidates: Sequence[Candidate], most: int) -> list[Candidate]:
        """Check at most so many, and return all the candidates as the answers leave them."""
        wanted = [n for n, candidate in enumerate(candidates) if candidate.needs_check]
        # One kind of question at a time, since a local server may cache only one prompt's start.
        related = await asyncio.gather(*map(self._relate, (candidates[n] for n in wanted[:most])))
        checked = await asyncio.gather(*map(self._verify, related))
        self._record.checks.update([*map(_result, checked), *["skipped"] * len(wanted[most:])])
        results = dict(zip(wanted, checked, strict=False))
        return [results.get(n) or candidate for n, candidate in enumerate(candidates)]

    async def _relate(self, candidate: Candidate) -> Candidate | None:
        for known in candidate.related:
            answer = await self._ask(questions.how_related(candidate, known))
            if not (relation := questions.read_relation(answer)):
                return None
            if (related := relate(candidate, known, relation, self._said_at)) is not candidate:
                return related
        return candidate

    async def _verify(self, candidate: Candidate | None) -> Candidate | None:
        if not candidate or candidate.withheld or candidate.check:
            return candidate
        check = await self._is_stated(candidate, candidate.proposal)
        if check and (known := candidate.repeats):
            # Withholding loses a proposal, so a true one must also state the value that it repeats.
            if check == pb.CHECK_DOUBTED or await self._is_stated(candidate, known) == check:
                return replace(candidate, withheld=as_repeat_of(known))
            candidate = relate(candidate, known, "unclear", self._said_at)
        return replace(candidate, check=check) if check else None

    async def _is_stated(
        self, candidate: Candidate, claim: Proposal | Known
    ) -> pb.Check.ValueType | None:
        return questions.read_check(await self._ask(questions.whether_stated(candidate, claim)))

    async def _ask(self, messages: Sequence[chat.Message]) -> str:
        """Return the answer, which is empty after a failure."""
        reader = await self._idle.get()
        try:
            if not self._given_up:
                reply = await ask_whole(reader, self._run, messages, TOKENS_TO_THINK)
                return "" if reply.finish_reason == "length" else reply.message.content
        except PleatError as error:
            log.warning("check_failed", reason=error.reason.value)
            # A model that is down would make the caller wait again for each candidate.
            self._given_up |= error.reason is not Reason.CONTEXT_FULL
        finally:
            self._idle.put_nowait(reader)
        return ""


def _result(checked: Candidate | None) -> str:
    if not checked:
        return "failed"
    if checked.withheld:
        return "repeated"
    return "confirmed" if checked.check == pb.CHECK_CONFIRMED else "doubted"
