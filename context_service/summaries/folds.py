"""Runs folds: one at a time for a conversation, on whichever replica takes its lease first.

A fold that a turn starts is a task of its own, so a caller that leaves does not waste it. It stores
the summary after each run, unless a `Clear`, a `Forget` or a `Compact` has come meanwhile.
"""

import asyncio
import contextlib
import secrets
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from msgspec.structs import replace

from context_service.conversation import Conversation, superseded
from context_service.core.checkpoint import Checkpoint, Folding, Summary, kept
from context_service.core.fit import Fold
from context_service.metrics import FoldResult, Metrics, Trigger
from context_service.settings import ContextSettings
from context_service.summaries.sliding import SlidingChats
from context_service.summaries.writer import NoSummary, Writer, Written
from pleat.chat.v1 import chat_pb2 as chat
from pleat.database.leases import lease, released
from pleat.errors import PleatError, Reason
from pleat.models.chunks import ChunkReader
from pleat.models.registry import Models
from pleat.threads import Threads

_BACK_OFF = (0, 5, 15, 60, 300)  # Seconds, by failures in a row.
_MOST_FOR_A_TENANT = 256
_SLIDING = (
    "The start of this conversation changes on every turn, so no summary can be reused and "
    "folding is paused. Send the whole transcript on each call."
)
_NOT_DONE = "The summary is not finished yet. A later turn will use it."


@dataclass(frozen=True)
class Job:
    conversation: Conversation
    fold: Fold
    trigger: Trigger
    model: str  # The chat's.
    calls: int  # The most that it may make.
    instructions: str = ""
    began: datetime = field(default_factory=lambda: datetime.now(UTC))


@dataclass
class Outcome:
    """With neither a summary nor an error, another fold ran instead: load the checkpoint again."""

    summary: Summary | None = None
    error: PleatError | None = None
    costs: list[chat.Cost] = field(default_factory=list)  # Those that no summary carries.
    calls: int = 0


class Folds:
    def __init__(
        self, settings: ContextSettings, models: Models, threads: Threads, metrics: Metrics
    ) -> None:
        self._settings = settings
        self._models = models
        self._threads = threads
        self._metrics = metrics
        self._sliding = SlidingChats()
        self._tasks: dict[asyncio.Task[Outcome], Job] = {}

    async def wait_for(self, job: Job) -> Outcome:
        """Run the fold that a turn needs. One that outlasts the wait goes on by itself."""
        if error := self._held_back(job):
            return Outcome(error=error)
        conversation, late = job.conversation, PleatError(Reason.MODEL_UNAVAILABLE, _NOT_DONE)
        folding = conversation.checkpoint.folding(conversation.transcript)
        if folding and folding.slow:
            self._start(job, wait=False)
            return Outcome(error=late)
        task = self._start(job, wait=True)
        await asyncio.wait([task], timeout=self._settings.fold_wait_seconds)
        if task.done():
            return task.result()
        with contextlib.suppress(PleatError):
            await conversation.update(partial(_change_folding, conversation, slow=True))
        return Outcome(error=late)

    def start(self, job: Job) -> None:
        """Fold in the background. Past the limit, do so only for a tenant under its share."""
        running = Counter(each.conversation.key.tenant for each in self._tasks.values())
        tenant, most = job.conversation.key.tenant, self._settings.max_background_folds
        share = most / len({tenant, *running})
        busy = any(each.conversation.key == job.conversation.key for each in self._tasks.values())
        if (running.total() < most or running[tenant] < share) and not (
            busy or self._held_back(job)
        ):
            self._start(job, wait=False)

    async def close(self) -> None:
        """Stop the running folds. Their finished runs are stored, so the next turn goes on."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def run(self, job: Job, folding: Folding | None = None) -> Outcome:
        """Write the summary and store each run. Only a manual fold has no `folding`."""
        conversation, fold, outcome = job.conversation, job.fold, Outcome()
        model = await self._models.get(self._settings.compact_model or job.model)
        reader = ChunkReader(model, conversation.scope, "summary", self._threads)
        instructions = job.instructions or (fold.previous.instructions if fold.previous else "")
        in_thread = partial(self._threads.run, conversation.scope)
        writer = Writer(reader, in_thread, conversation.transcript, fold, instructions, job.calls)
        result: FoldResult = "discarded"
        carried = 0  # How many of the reader's costs a stored summary carries.
        try:
            async for written in writer.runs():
                previous = outcome.summary or fold.previous
                costs = reader.costs[carried:] if folding else []
                summary = _summary(job, previous, written, instructions, costs)
                await conversation.update(partial(_store, job, folding, previous, summary))
                outcome.summary, carried = summary, carried + len(costs)
            result = "success"
            if outcome.summary is None or outcome.summary.covers < fold.covers:
                outcome.error = PleatError(Reason.MODEL_UNAVAILABLE, _NOT_DONE)
                await conversation.update(partial(_change_folding, conversation, slow=True))
        except PleatError as error:
            outcome.error = error
            if error.reason is not Reason.SUPERSEDED:
                result = "no_summary" if isinstance(error, NoSummary) else "failure"
        finally:
            self._metrics.fold(job.trigger, result, conversation.labels)
        outcome.costs, outcome.calls = reader.costs[carried:], writer.calls
        if folding and result in ("failure", "no_summary"):
            assert outcome.error
            await conversation.update(partial(_fail, conversation, outcome.error.reason))
        return outcome

    def _held_back(self, job: Job) -> PleatError | None:
        conversation, tenant = job.conversation, job.conversation.key.tenant
        folding = conversation.checkpoint.folding(conversation.transcript)
        if folding and folding.error and (wait := folding.left(time.time())):
            message = f"The last fold failed ({folding.error}). The next is in {wait:.0f} s."
            return PleatError(folding.error, message)
        if not job.fold.previous and self._sliding.suspects(conversation, job.fold.covers):
            self._metrics.fold(job.trigger, "suppressed", conversation.labels)
            return PleatError(Reason.INVALID_REQUEST, _SLIDING)
        running = sum(each.conversation.key.tenant == tenant for each in self._tasks.values())
        if running >= _MOST_FOR_A_TENANT:
            return PleatError(Reason.OVERLOADED, "This tenant has too many folds running.")
        return None

    def _start(self, job: Job, *, wait: bool) -> asyncio.Task[Outcome]:
        task = asyncio.create_task(self._run_once(job, wait))
        self._tasks[task] = job
        task.add_done_callback(self._tasks.pop)
        return task

    async def _run_once(self, job: Job, wait: bool) -> Outcome:
        """Run the fold unless another task, perhaps on another replica, does or has done so."""
        conversation, database = job.conversation, job.conversation.store.database
        try:
            if folding := await conversation.update(partial(_begin, job)):
                async with lease(database, folding.id) as mine:
                    if mine and _builds_on_newest(job, (await conversation.reloaded()).checkpoint):
                        if not job.fold.previous:
                            self._sliding.note_fold(conversation, job.fold.covers)
                        return await self.run(job, folding)
                if wait:
                    await released(database, folding.id)
        except PleatError as error:
            return Outcome(error=error)
        return Outcome()


def _summary(
    job: Job, previous: Summary | None, written: Written, instructions: str, costs: list[chat.Cost]
) -> Summary:
    conversation, transcript = job.conversation, job.conversation.transcript
    manual = job.trigger == "manual"
    # With no id, only the whole transcript tells whose instructions these are.
    seen = len(transcript) if manual and not conversation.id else written.covers
    seen = max(seen, previous.seen if previous else 0)
    return Summary(
        seen=seen,
        digest=transcript.digest(seen),
        covers=written.covers,
        upto=transcript.index_before(written.covers),
        hidden=transcript.cleared,
        text=written.text,
        at=datetime.now(UTC),
        budget=job.fold.budget,
        instructions=instructions,
        manual=manual,
        ready=not manual,
        truncated=written.truncated,
        costs=tuple(cost.SerializeToString() for cost in costs),
    )


# These change a checkpoint inside its transaction.


def _builds_on_newest(job: Job, checkpoint: Checkpoint) -> bool:
    newest, previous = checkpoint.newest_summary(job.conversation.transcript), job.fold.previous
    return (newest and newest.at) == (previous and previous.at)


def _begin(job: Job, checkpoint: Checkpoint) -> Folding | None:
    transcript, covers = job.conversation.transcript, job.fold.covers
    folding = checkpoint.folding(transcript)
    if not folding and _builds_on_newest(job, checkpoint):
        folding = Folding(id=secrets.token_hex(16), seen=covers, digest=transcript.digest(covers))
        checkpoint.foldings = kept([*checkpoint.foldings, folding], transcript)
    return folding


def _store(
    job: Job,
    folding: Folding | None,
    previous: Summary | None,
    summary: Summary,
    checkpoint: Checkpoint,
) -> None:
    """Store a run's summary in place of the unused one that it builds on, and take on its costs."""
    transcript = job.conversation.transcript
    if folding and all(each.id != folding.id for each in checkpoint.foldings):
        raise superseded()
    newest = checkpoint.newest_summary(transcript)
    if not folding and newest and newest.manual and newest != previous and newest.at > job.began:
        raise superseded()  # By a later Compact.
    if previous and summary.ready:
        summary = replace(summary, costs=checkpoint.take_costs(previous, use=False) + summary.costs)
    if previous and previous is not job.fold.previous:  # An earlier run of this very fold.
        unused = [s for s in checkpoint.summaries if s.at == previous.at and (s.ready or s.manual)]
        checkpoint.summaries = [s for s in checkpoint.summaries if s not in unused]
    checkpoint.summaries = kept([*checkpoint.summaries, summary], transcript)
    if summary.manual or summary.covers == job.fold.covers:
        checkpoint.foldings = [f for f in checkpoint.foldings if not f.holds_for(transcript)]
    else:
        _change_folding(job.conversation, checkpoint, failures=0, error=None)


def _fail(conversation: Conversation, error: Reason, checkpoint: Checkpoint) -> None:
    if folding := checkpoint.folding(conversation.transcript):
        seconds = _BACK_OFF[min(folding.failures, len(_BACK_OFF) - 1)]
        failed = {"error": error, "failures": folding.failures + 1}
        _change_folding(conversation, checkpoint, since=time.time(), seconds=seconds, **failed)


def _change_folding(conversation: Conversation, checkpoint: Checkpoint, **changes: object) -> None:
    own = checkpoint.folding(conversation.transcript)
    checkpoint.foldings = [replace(f, **changes) if f is own else f for f in checkpoint.foldings]
