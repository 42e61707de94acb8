"""One call's fitting: climbs the ladder, waits for the folds that it asks for, stores the step."""

import asyncio
import contextlib
from dataclasses import dataclass
from functools import partial

from context_service import effort
from context_service.attempts import Attempt, Ticket, scope_digest
from context_service.conversation import Conversation
from context_service.folds import Folds, Job, Outcome
from context_service.ladder import Fold
from context_service.metrics import REJECTION_KINDS, Trigger
from context_service.planner import Plan, Planner, Target
from context_service.record import Record, Summary
from context_service.settings import ContextSettings
from context_service.store import Superseded
from pleat.chat.v1 import chat_pb2 as chat
from pleat.context.v1 import context_pb2 as context
from pleat.errors import PleatError, Reason
from pleat.models.model import Model
from pleat.text.secrets import redact

_MAX_WAITS = 4  # For other calls' folds, which may cover too little.
_NO_ROOM = "A summary would free too little room to be worth a fold."


@dataclass(frozen=True)
class Fitted:
    messages: list[chat.Message]
    report: context.FitReport
    ticket: Ticket


class Fitting:
    def __init__(
        self,
        prompt: context.Prompt,
        model: Model,
        conversation: Conversation,
        folds: Folds,
        settings: ContextSettings,
    ) -> None:
        self.model = model
        self.labels = conversation.labels
        self._prompt = prompt
        self._conversation = conversation
        self._folds = folds
        self._settings = settings
        self._compact = settings.compact and (prompt.compact or not prompt.HasField("compact"))
        self._costs: list[chat.Cost] = []
        self._waited = False
        self._fold_error = ""

    async def target(self) -> Target:
        tenant = self._conversation.scope.tenant
        window = await self.model.window(tenant, self._prompt.window or None)
        return Target(window, self.model.tokenizer, self.model.calibration.scale(tenant))

    async def reload(self) -> None:
        self._conversation = await self._conversation.reloaded()

    async def fit(self, attempt: Attempt) -> Fitted:
        waits = 0
        while True:
            folding = self._compact and not (self._fold_error or self._conversation.forgotten)
            target = await self.target()  # A fold may have taught us the window.
            work = partial(self._plan, target, attempt, folding, may_fold=waits < _MAX_WAITS)
            budget, plan = await effort.run(work)
            if isinstance(plan, Plan):
                break
            outcome = await self._wait(self._job(plan, _trigger(attempt), budget))
            waits = _MAX_WAITS if outcome.summary else waits + 1
            await self.reload()
        await self._store(plan)
        if plan.ahead:
            self._folds.later(self._job(plan.ahead, "background", budget))
        return self._fitted(plan, attempt)

    async def compact(self, instructions: str) -> context.CompactResponse:
        instructions = redact(instructions)
        for _ in range(_MAX_WAITS):
            conversation = self._conversation
            transcript = conversation.transcript
            previous = conversation.record.summary(transcript)
            covers = transcript.boundary(len(transcript.body) - 2)
            if previous and previous.covers >= covers:
                if instructions in ("", previous.instructions):
                    return self._compacted(previous)
                # Nothing is new, and what the instructions ask for may be gone from the summary.
                covers, previous = previous.covers, None
            if not covers:
                return self._compacted(None)
            work = partial(Planner, transcript, self._prompt, await self.target(), Attempt())
            budget = (await effort.run(work)).budget
            fold = Fold(previous, covers, budget.for_summary)
            outcome = await self._folds.now(self._job(fold, "manual", budget.usual, instructions))
            if outcome.error:
                raise outcome.error
            self._costs += outcome.costs
            if outcome.summary:
                return self._compacted(outcome.summary)
            await self.reload()
            if self._conversation.forgotten:
                break
        raise Superseded

    def _plan(
        self, target: Target, attempt: Attempt, folding: bool, *, may_fold: bool
    ) -> tuple[int, Plan | Fold]:
        planner = Planner(self._conversation.transcript, self._prompt, target, attempt)
        prepare = folding and self._settings.background_folds
        record = self._conversation.record
        plan = planner.plan(record, may_fold=folding and may_fold, prepare=prepare)
        return planner.budget.usual, plan

    def _job(self, fold: Fold, trigger: Trigger, budget: int, instructions: str = "") -> Job:
        return Job(self._conversation, fold, trigger, self._prompt.model, budget, instructions)

    async def _wait(self, job: Job) -> Outcome:
        seconds = self._settings.fold_wait_seconds
        try:
            async with asyncio.timeout(seconds):
                outcome = await self._folds.now(job)
        except TimeoutError:
            late = f"The summary took over {seconds:g} s. A later turn will use it."
            outcome = Outcome(error=PleatError(Reason.MODEL_UNAVAILABLE, late))
        self._waited = True
        self._costs += outcome.costs
        self._fold_error = outcome.error.message if outcome.error else ""
        return outcome

    async def _store(self, plan: Plan) -> None:
        conversation, summary = self._conversation, plan.draft.summary
        stored = conversation.record.cleared
        marker = stored and stored.following(conversation.whole)

        def change(record: Record) -> tuple[bytes, ...]:
            record.cleared = marker
            if plan.step:
                record.keep_layout(plan.step)
            if summary is None:
                return ()
            record.use(summary)
            return record.take_costs(summary)

        if plan.step or marker is not stored or (summary and summary.ready):
            with contextlib.suppress(Superseded):  # The reply is still right for what was asked.
                self._costs += map(chat.Cost.FromString, await conversation.update(change))

    def _fitted(self, plan: Plan, attempt: Attempt) -> Fitted:
        draft, report = plan.draft, plan.report
        if summary := self._conversation.shown(draft.summary):
            report.summary.CopyFrom(summary)
        if attempt.rejection:
            report.rejection = REJECTION_KINDS[attempt.rejection]
        report.folded = self._waited and draft.summary is not None and not self._fold_error
        report.fold_error = self._fold_error
        if self._compact and report.dropped and not self._fold_error:
            report.fold_error = Superseded().message if self._conversation.forgotten else _NO_ROOM
        report.costs.extend(self._costs)
        ticket = Ticket(
            attempt=attempt,
            model=self._prompt.model,
            scope=scope_digest(self._conversation.scope),
            sent=draft.sent,
            halvings=draft.halvings,
            allowance=report.max_output_tokens,
            limited=plan.limited,
        )
        return Fitted([item.message for item in draft.items], report, ticket)

    def _compacted(self, summary: Summary | None) -> context.CompactResponse:
        return context.CompactResponse(summary=self._conversation.shown(summary), costs=self._costs)


def _trigger(attempt: Attempt) -> Trigger:
    return "needed" if attempt.rejection is None else "refusal"
