"""One `Fit` or `Chat` call: plans each attempt, waits for the folds it needs, stores the result."""

import time
from dataclasses import dataclass
from functools import partial

from context_service.conversation import QUICK_BYTES, Conversation, Conversations
from context_service.core.checkpoint import Checkpoint, Passed, kept
from context_service.core.fit import Fit, Fold, Workspace
from context_service.core.plan import Plan, plan
from context_service.metrics import Trigger
from context_service.settings import ContextSettings
from context_service.summaries.folds import Folds, Job, Outcome
from pleat.chat.v1 import chat_pb2 as chat
from pleat.context.v1 import context_pb2 as context
from pleat.errors import PleatError, Reason
from pleat.models.limits import Attempt, Ceilings, ModelLimits
from pleat.models.model import Model
from pleat.models.providers.adapt import adapt
from pleat.threads import Threads

_MAX_WAITS = 4  # For other calls' folds, which may cover too little.
_CEILING_SECONDS = 900  # Then the chat is tried whole again, since a rejection costs little.
_DAY = 86_400
_NO_ROOM = "A summary would free too little room to be worth a fold."


@dataclass(frozen=True)
class Services:
    """What all turns share."""

    settings: ContextSettings
    conversations: Conversations
    folds: Folds
    threads: Threads


class Turn:
    def __init__(
        self, services: Services, prompt: context.Prompt, model: Model, conversation: Conversation
    ) -> None:
        settings = services.settings
        self.prompt = prompt
        self.model = model
        self.conversation = conversation
        self._services = services
        self._recall = settings.recall and (prompt.recall or not prompt.HasField("recall"))
        self._compact = (
            settings.compact
            and (prompt.compact or not prompt.HasField("compact"))
            and bool(settings.compact_model or not model.endpoint.external)
        )
        self._costs: list[chat.Cost] = []
        self._fold: Outcome | None = None  # Of the last fold that this call waited for.
        self._calls_left = settings.max_fold_calls

    @property
    def name(self) -> str:
        """Names the conversation within its scope, the same way on every turn."""
        return self.conversation.key.names[-1]

    def first_attempt(self) -> Attempt:
        checkpoint, transcript = self.conversation.checkpoint, self.conversation.transcript
        ceilings = checkpoint.ceilings(transcript, self.prompt.model, time.time())
        return Attempt(ceilings=ceilings or Ceilings())

    async def limits(self, attempt: Attempt) -> ModelLimits:
        scope, window = self.conversation.scope, self.prompt.window or None
        return await self.model.limits(scope, self.name, attempt, window)

    def fit(self, limits: ModelLimits, workspace: Workspace) -> Fit:
        """Gather the core's inputs. It counts tokens, so it runs where the plan does."""
        return Fit(
            self.prompt,
            self.conversation.transcript,
            self.conversation.checkpoint,
            limits,
            self.model.tokenizer,
            self._services.conversations.notes,
            workspace,
            self._recall,
        )

    async def plan(self, attempt: Attempt) -> Plan:
        """Climb the ladder, and wait for each fold that it asks for. Nothing else is stored."""
        services, waits = self._services, 0
        workspace = services.conversations.workspace(self.conversation.key)
        while True:
            limits = await self.limits(attempt)  # A fold may have taught us the window.
            work = partial(self._plan, limits, workspace, attempt, waits < _MAX_WAITS)
            if self._is_quick(limits):
                result = work()
            else:
                result = await services.threads.run(self.conversation.scope, work)
            if isinstance(result, Plan):
                break
            trigger: Trigger = "refusal" if attempt.rejection else "needed"
            self._fold = await services.folds.wait_for(self._job(result, trigger))
            self._costs += self._fold.costs
            self._calls_left -= self._fold.calls
            waits = _MAX_WAITS if self._fold.summary else waits + 1
            self.conversation = await self.conversation.reloaded()
        self.conversation.seen.spare = self.prompt.model, limits.window, result.spare
        services.conversations.weigh(self.conversation.key, workspace)
        self._report_folds(result.report, attempt)
        return result

    async def store(self, planned: Plan, attempt: Attempt) -> None:
        """Store what the next turn builds on, and start the fold that it will need."""
        conversation, summary, now = self.conversation, planned.summary, time.time()
        stored, transcript = conversation.checkpoint, conversation.transcript
        marker = stored.cleared and stored.cleared.following(conversation.whole)
        learned = attempt.number > 1 and attempt.ceilings != Ceilings()

        def change(checkpoint: Checkpoint) -> tuple[bytes, ...]:
            checkpoint.cleared = marker
            if planned.step:
                checkpoint.layouts = kept([*checkpoint.layouts, planned.step], transcript)
            if planned.signed:
                checkpoint.signed = kept([*checkpoint.signed, planned.signed], transcript)
            if learned:
                seen = max(len(transcript) - 2, 1)
                passed = Passed(
                    seen=seen,
                    digest=transcript.digest(seen),
                    since=now,
                    seconds=_CEILING_SECONDS,
                    model=self.prompt.model,
                    ceilings=attempt.ceilings,
                )
                checkpoint.passed = kept([*checkpoint.passed, passed], transcript)
            return checkpoint.take_costs(summary, use=True) if summary else ()

        # A turn that changes nothing still notes its use now and then, for retention.
        days = min((self._services.settings.retention_days or 4) / 4, 1)
        unused = (stored.summaries or stored.layouts) and now - stored.used > days * _DAY
        changed = planned.step or planned.signed or learned or marker is not stored.cleared
        if changed or unused or (summary and summary.ready):
            try:
                costs = list(map(chat.Cost.FromString, await conversation.update(change)))
            except PleatError as error:
                if error.reason is not Reason.SUPERSEDED:
                    raise
                self._services.conversations.forget(conversation.key.row)
                return  # The reply is still right for what was asked.
            self._costs += costs
            planned.report.costs.extend(costs)
        if planned.ahead:
            self._services.folds.start(self._job(planned.ahead, "background"))

    def _plan(
        self, limits: ModelLimits, workspace: Workspace, attempt: Attempt, may_wait: bool
    ) -> Plan | Fold:
        folding = self._compact and self._calls_left > 0 and not (self._fold and self._fold.error)
        endpoint = self.model.endpoint
        result = plan(
            self.fit(limits, workspace),
            attempt,
            may_fold=folding and may_wait,
            prepare=folding and self._services.settings.background_folds,
            signs=bool(endpoint.family and endpoint.family.binds_reasoning),
        )
        if isinstance(result, Plan):
            result.messages = adapt(
                endpoint,
                result.messages,
                tools=self.prompt.tools,
                stable=result.stable,
                rewritten=result.rewritten,
                attempt=attempt,
            )
        return result

    def _is_quick(self, limits: ModelLimits) -> bool:
        """Whether to plan on the event loop, where most turns cost less than a thread's start.

        That is when the request is small, or adds little to one that was sent as it came.
        """
        conversation, prompt = self.conversation, self.prompt
        given = sum([each.ByteSize() for each in (*prompt.tools, *prompt.excerpts)])
        given += sum(map(len, prompt.facts))
        if conversation.size + given <= QUICK_BYTES:
            return True
        model, window, spare = conversation.last_spare
        same = (model, window, limits.ceilings) == (prompt.model, limits.window, Ceilings())
        return same and conversation.new + given <= min(spare, QUICK_BYTES)

    def _job(self, fold: Fold, trigger: Trigger) -> Job:
        return Job(self.conversation, fold, trigger, self.prompt.model, self._calls_left)

    def _report_folds(self, report: context.FitReport, attempt: Attempt) -> None:
        if attempt.rejection:
            name = f"REJECTION_KIND_{attempt.rejection.name}"
            report.rejection = context.RejectionKind.Value(name)
        if fold := self._fold:
            report.folded = bool(report.summary.text) and not fold.error
            report.fold_error = fold.error.message if fold.error and report.dropped else ""
        report.costs.extend(self._costs)
        if report.dropped and self._compact and not report.fold_error:
            report.fold_error = _NO_ROOM
