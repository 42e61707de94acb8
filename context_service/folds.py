"""Runs folds: one at a time for a conversation, on whichever replica claims it first.

A fold is a task of its own, so a caller that leaves does not waste it. It stores its summary only
if its claim is still in the record, which a `Clear`, a `Forget` or a `Compact` prevents.
"""

import asyncio
import contextlib
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

import structlog

from context_service import claims
from context_service.churn import Churn
from context_service.conversation import Conversation
from context_service.ladder import Fold
from context_service.metrics import Metrics, Trigger
from context_service.record import Claim, Summary
from context_service.settings import ContextSettings
from context_service.store import Superseded
from context_service.summariser import summarise
from pleat.chat.v1 import chat_pb2 as chat
from pleat.errors import PleatError, Reason
from pleat.models.parts import PartReader
from pleat.models.registry import Models

_POLL = 0.05
_MAX_RUNNING = 1024
_CHURNING = (
    "The start of this conversation changes on every turn, so no summary can be reused and "
    "folding is paused. Send the whole transcript on each call."
)

log = structlog.get_logger()


@dataclass(frozen=True)
class Job:
    conversation: Conversation
    fold: Fold
    trigger: Trigger
    model: str  # The chat's.
    budget: int
    instructions: str = ""


@dataclass(frozen=True)
class Outcome:
    """With neither a summary nor an error, another fold ran instead: look at the record again."""

    summary: Summary | None = None
    error: PleatError | None = None
    costs: list[chat.Cost] = field(default_factory=list)  # Those that no summary carries.


class Folds:
    def __init__(self, settings: ContextSettings, models: Models, metrics: Metrics) -> None:
        self._settings = settings
        self._models = models
        self._metrics = metrics
        self._churn = Churn()
        self._running: set[asyncio.Task[Outcome]] = set()

    async def now(self, job: Job) -> Outcome:
        if error := self._held_back(job):
            return Outcome(error=error)
        if len(self._running) >= _MAX_RUNNING:
            return Outcome(error=PleatError(Reason.OVERLOADED, "Too many folds are running."))
        return await asyncio.shield(self._start(job))

    def later(self, job: Job) -> None:
        busy = len(self._running) >= self._settings.max_background_folds
        if not (busy or claims.is_running(job.conversation.claim) or self._held_back(job)):
            self._start(job)

    async def close(self) -> None:
        """A fold that is stopped gives up its claim, and the next turn starts it again."""
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    def _held_back(self, job: Job) -> PleatError | None:
        if job.trigger == "manual":
            return None
        conversation, claim = job.conversation, job.conversation.claim
        if claim and claim.error and (wait := claim.until - time.time()) > 0:
            message = f"The last fold failed ({claim.error}). The next is in {wait:.0f} s."
            return PleatError(claim.error, message)
        if not job.fold.previous and self._churn.suspects(conversation, job.fold.covers):
            self._metrics.fold(job.trigger, "suppressed")
            log.warning("fold_suppressed", **conversation.labels)
            return PleatError(Reason.INVALID_REQUEST, _CHURNING)
        return None

    def _start(self, job: Job) -> asyncio.Task[Outcome]:
        task = asyncio.create_task(self._run(job))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    async def _run(self, job: Job) -> Outcome:
        conversation, manual = job.conversation, job.trigger == "manual"
        try:
            claim = await conversation.update(
                lambda record: claims.take(record, conversation.transcript, job.fold, manual=manual)
            )
            if claim:
                return await self._fold(job, claim)
            while job.trigger != "background" and claims.is_running(conversation.claim):
                await asyncio.sleep(_POLL)  # The other fold may be in another process.
                conversation = await conversation.reloaded()
        except Superseded:
            pass
        except PleatError as error:
            return Outcome(error=error)
        return Outcome()

    async def _fold(self, job: Job, claim: Claim) -> Outcome:
        update = job.conversation.update
        costs: list[chat.Cost] = []
        result = "discarded"
        writing = asyncio.create_task(self._write(job, costs))
        try:
            while not (await asyncio.wait([writing], timeout=claims.LEASE / 3))[0]:
                await update(partial(claims.renew, claim))
            if isinstance(error := writing.exception(), PleatError):
                result = "failure"
                await update(partial(claims.fail, claim, error.reason))
                return Outcome(error=error, costs=costs)
            summary = writing.result()
            await update(partial(claims.finish, claim, job.fold, summary))
            result = "success"
            if not (job.fold.previous or summary.manual):
                self._churn.note_fold(job.conversation, job.fold.covers)
            return Outcome(summary=summary, costs=costs if summary.manual else [])
        except asyncio.CancelledError:
            with contextlib.suppress(PleatError):
                await update(partial(claims.release, claim))
            raise
        finally:
            writing.cancel()
            self._metrics.fold(job.trigger, result)
            log.info("fold", trigger=job.trigger, result=result, **job.conversation.labels)

    async def _write(self, job: Job, costs: list[chat.Cost]) -> Summary:
        conversation, fold, previous = job.conversation, job.fold, job.fold.previous
        body = conversation.transcript.body[previous.covers if previous else 0 : fold.covers]
        instructions = job.instructions or (previous.instructions if previous else "")
        model = await self._models.get(self._settings.compact_model or job.model)
        reader = PartReader(model, conversation.scope, "summary")
        messages = [item.message for item in body]
        try:
            earlier = previous.text if previous else ""
            text = await summarise(reader, earlier, messages, fold.tokens, instructions)
        finally:
            costs += reader.costs
        manual = job.trigger == "manual"
        return Summary(
            covers=fold.covers,
            digest=conversation.transcript.digest(fold.covers),
            upto=body[-1].origin,
            hidden=conversation.hidden,
            text=text,
            at=datetime.now(UTC),
            budget=job.budget,
            instructions=instructions,
            manual=manual,
            ready=not manual,
            costs=() if manual else tuple(cost.SerializeToString() for cost in costs),
        )
