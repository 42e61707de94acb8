"""Sets the ladder up for one attempt, and turns what it drafts into a report. No I/O."""

from dataclasses import dataclass

from msgspec.structs import replace

from context_service.attempts import Attempt
from context_service.budget import Budget
from context_service.drafts import Draft, Drafter
from context_service.ladder import Checkpoint, Fold, climb, fold_ahead
from context_service.meter import Meter
from context_service.record import Layout, Record
from context_service.steps import Steps
from context_service.tools import tools_size
from context_service.transcript import Transcript
from pleat.context.v1 import context_pb2 as context
from pleat.models.calibration import Scale
from pleat.models.interface import Window
from pleat.models.tokens import Tokenizer

_OFTEN_REDONE = 2  # The last messages, which may change without costing a new step.


@dataclass(frozen=True)
class Target:
    """The model, as far as fitting needs to know it."""

    window: Window
    tokenizer: Tokenizer
    scale: Scale


@dataclass(frozen=True)
class Plan:
    draft: Draft
    report: context.FitReport  # Still without the summary, the folds and the costs.
    limited: bool  # Whether `report.max_output_tokens` must be sent as a limit.
    step: Layout | None  # The layout to store, when it is a new one.
    ahead: Fold | None  # The fold to prepare in the background.


class Planner:
    def __init__(
        self, transcript: Transcript, prompt: context.Prompt, target: Target, attempt: Attempt
    ) -> None:
        window, tokenizer = target.window, target.tokenizer
        meter = Meter(tokenizer, target.scale.times(attempt.inflation), window.tokens)
        self._drafter = Drafter(transcript, prompt, tools_size(prompt.tools, tokenizer), meter)
        asked = prompt.max_output_tokens or None
        self.budget = Budget.of(window, self._drafter.bare.tokens, asked, attempt)
        self._transcript = transcript
        self._model = prompt.model
        self._window = window
        self._attempt = attempt

    def plan(self, record: Record, *, may_fold: bool, prepare: bool) -> Plan | Fold:
        transcript = self._transcript
        summary, ready = record.summary(transcript), record.ready(transcript)
        layout = record.layout(transcript, summary, self.budget.usual, self._model)
        steps = Steps(self._drafter, self.budget, self._attempt, layout.details if layout else ())
        draft = climb(steps, Checkpoint(summary, ready, layout), may_fold)
        if isinstance(draft, Fold):
            return draft
        return Plan(
            draft=draft,
            report=self._report(draft),
            limited=self.budget.asked is not None,
            step=self._step(draft, layout),
            ahead=fold_ahead(steps, draft, ready) if prepare else None,
        )

    def _step(self, draft: Draft, stored: Layout | None) -> Layout | None:
        layout = draft.layout
        if layout == stored or not (layout.cut or layout.caps):
            return None
        caps = {position: layout.caps[position] for position in draft.shortened}
        # The details leave out what is in view, so they do not suit a branch from further back.
        in_view = len(self._transcript.body) - _OFTEN_REDONE
        # They are also carried over from the stored layout, so they depend on all that it saw.
        seen = max(layout.cut, max(caps, default=-1) + 1, in_view, stored.seen if stored else 0)
        return replace(
            layout,
            caps=caps,
            refused_by=self._model if self.budget.refused else "",
            length=len(self._transcript.body),
            seen=seen,
            digest=self._transcript.digest(seen),
            summary_at=draft.summary and draft.summary.at,
            budget=self.budget.usual,
        )

    def _report(self, draft: Draft) -> context.FitReport:
        body = self._transcript.body
        return context.FitReport(
            window=self._window.tokens,
            window_source=context.WindowSource.Value(f"WINDOW_SOURCE_{self._window.source.name}"),
            tokens_before=min(self._drafter.tokens_before(draft), 2**31 - 1),
            tokens_after=draft.tokens,
            max_output_tokens=self.budget.allowance(draft.tokens),
            shortened=[body[position].origin for position in draft.shortened],
            dropped=[body[position].origin for position in draft.dropped],
            attempts=self._attempt.number,
            repairs=[context.Repair(kind=kind, index=index) for kind, index in draft.repairs],
            excerpts=self._drafter.excerpts.fates(draft.halvings),
            details=draft.layout.details,
        )
