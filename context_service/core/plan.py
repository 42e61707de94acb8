"""The core's result: what to send, and each message's fate."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from google.protobuf.timestamp_pb2 import Timestamp

from context_service.core import signatures
from context_service.core.checkpoint import Checkpoint, Layout, Signed, Summary
from context_service.core.fit import Fit, Fold
from context_service.core.inserts.insert import Place
from context_service.core.ladder import climb, fold_ahead
from context_service.core.render import Draft, Renderer
from context_service.core.step import Step
from context_service.core.transcript import Transcript
from pleat.chat.v1 import chat_pb2 as chat
from pleat.context.v1 import context_pb2 as context
from pleat.models.limits import Attempt, Sent
from pleat.models.tokens import Tally

_WORTH_COUNTING = 128_000  # Characters of unsent history that `tokens_before` counts exactly.


@dataclass
class Plan:
    """One attempt's prompt. The reply's report, the metrics and the log all come from `report`."""

    messages: Sequence[chat.Message]
    report: context.FitReport
    sent: Sent
    stable: int  # How many of the messages the next turn's prompt will repeat,
    rewritten: int  # and how many must lose their signed reasoning.
    spare: int  # The tokens that the chat may grow by and still be sent as it came.
    summary: Summary | None
    step: Layout | None  # The layout to store, when it is a new one.
    signed: Signed | None  # The same for signatures.
    ahead: Fold | None  # The fold to prepare in the background.


def plan(fit: Fit, attempt: Attempt, *, may_fold: bool, prepare: bool, signs: bool) -> Plan | Fold:
    """Plan an attempt, or ask for the fold that must come first.

    `prepare` asks which fold to start ahead. `signs` says that the model signs its prefix.
    """
    renderer = Renderer(fit)
    step = Step(renderer)
    draft = climb(renderer, step, rejections=attempt.number - 1, may_fold=may_fold)
    if isinstance(draft, Fold):
        return draft
    layout, budget = draft.layout, fit.budget
    ahead = fold_ahead(fit, step, draft) if prepare else None
    before = _tokens_before(fit, draft)
    renderer.finish(draft)
    messages, stable = renderer.messages(draft)
    report = _report(fit, draft, attempt, before)
    rewritten, signed = 0, None
    if signs:
        rewritten, signed = signatures.rewritten(fit, draft, messages, rejected=attempt.unsigned)
    is_step = layout.hides and not any(layout is stored for stored in fit.checkpoint.layouts)
    fit.workspace.settled = draft.settled
    fit.workspace.shortened = fit.shortened | ({} if is_step else fit.workspace.shortened)
    return Plan(
        messages=messages,
        report=report,
        sent=Sent(
            tally=draft.tally,
            floor=budget.floor,
            messages=len(messages),
            images=draft.sent.images,
            bytes=draft.sent.bytes
            + fit.tools.bytes
            + sum(len(block.text) for place, block in draft.blocks if place is not Place.PREFIX),
            output=report.max_output_tokens,
            limited=budget.asked is not None,
        ),
        stable=stable,
        rewritten=rewritten,
        spare=0 if layout.hides else budget.limit - draft.tokens,
        summary=fit.summary_in(layout),
        step=layout if is_step else None,
        signed=signed,
        ahead=ahead,
    )


def shown(
    checkpoint: Checkpoint, transcript: Transcript, summary: Summary | None
) -> context.Summary | None:
    """Return the summary as callers see it or, without one, the clear marker."""
    covers = summary.covers if summary else 0
    at = summary.at if summary else checkpoint.cleared and checkpoint.cleared.at
    if not (at and transcript.cleared + covers):
        return None
    upto, text = transcript.index_before(covers), summary.text if summary else None
    return summary_proto(text, upto, transcript.cleared + covers, at)


def summary_proto(text: str | None, upto: int, covers: int, at: datetime) -> context.Summary:
    when = Timestamp()
    when.FromDatetime(at)
    return context.Summary(text=text or "", upto=upto, covers=covers, at=when, cleared=text is None)


def _report(fit: Fit, draft: Draft, attempt: Attempt, before: int) -> context.FitReport:
    layout, body = draft.layout, fit.transcript.body
    report = context.FitReport(
        window=fit.limits.window,
        window_source=f"WINDOW_SOURCE_{fit.limits.source.name}",  # type: ignore[arg-type]
        tokens_before=min(max(before, 0 if layout.hides else draft.tokens), 2**31 - 1),
        tokens_after=draft.tokens,
        max_output_tokens=fit.budget.allowance(draft.tokens),
        attempts=attempt.number,
        summary=shown(fit.checkpoint, fit.transcript, summary := fit.summary_in(layout)),
    )
    if layout.hides:
        truncated = [p for p in summary.truncated if p not in layout.pinned] if summary else []
        report.shortened.extend(body[p].index for p in sorted([*truncated, *draft.shortened]))
        report.dropped.extend([body[p].index for p in fit.dropped(layout)])
    if report.HasField("summary"):
        sent = [*fit.transcript.system, *(body[position] for position in layout.pinned)]
        report.pinned.extend(sorted(i.index for i in sent if i.index <= report.summary.upto))
    for kind, index in draft.sent.repairs:
        report.repairs.add(kind=kind, index=index)
    for _, block in draft.blocks:
        for field, values in block.report.items():
            getattr(report, field).extend(values)
    for indexes in (report.recalled, report.quoted) if layout.hides else ():
        indexes[:] = sorted(set(indexes))
    return report


def _tokens_before(fit: Fit, draft: Draft) -> int:
    """Count the prompt with nothing cut. A long history that is not sent is estimated by length."""
    prompt, body, layout = fit.prompt, fit.transcript.body, draft.layout
    given = sum(map(len, prompt.facts)) + sum(len(excerpt.text) for excerpt in prompt.excerpts)
    if not layout.hides:
        counted = sum(len(block.text) for _, block in draft.blocks)
        return draft.tokens + max(0, given - counted) // 4
    whole = [body[p] for p in range(layout.cut, len(body)) if p not in layout.caps]
    others = body[: layout.cut] + [body[p] for p in layout.caps if p >= layout.cut]
    tokens = fit.limits.scale.total(Tally.of(map(fit.size, whole)))
    length = sum([item.note.length for item in others])
    if length <= _WORTH_COUNTING:
        tokens += fit.limits.scale.total(Tally.of(map(fit.size, others)))
    else:
        tokens += length * (tokens + 250) // (sum([item.note.length for item in whole]) + 1000)
    request = sum(fit.cost(body[position]) for position in fit.required)
    return tokens + fit.budget.floor - request + given // 4
