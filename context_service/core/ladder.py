"""The fitting ladder: the cheapest rung that makes a conversation fit."""

from msgspec.structs import replace

from context_service.core.checkpoint import Layout, Summary
from context_service.core.fit import Fit, Fold
from context_service.core.render import Draft, Renderer
from context_service.core.step import Step


def climb(renderer: Renderer, step: Step, *, rejections: int, may_fold: bool) -> Draft | Fold:
    """Return a draft that fits, or the fold that the caller must run before it climbs again."""
    fit = renderer.fit
    checkpoint, transcript, budget = fit.checkpoint, fit.transcript, fit.budget
    summary, newest = checkpoint.summary(transcript), checkpoint.newest_summary(transcript)
    ready = newest if newest is not summary else None
    last = checkpoint.layout(transcript, summary, budget.usual)

    def fold() -> Fold | None:
        covers = step.fold_point(newest, keep_tail=not rejections) if may_fold else None
        return Fold.of(fit, newest, covers) if covers else None

    # 1. Send it as it came.
    if not _summary_is_needed(fit, summary) and (draft := _reuse(renderer, Layout())):
        return draft

    # 2. Send it as on the last turn, unless that left out something that can now be summarised.
    if last and (draft := _reuse(renderer, last)):
        has_gap = bool(fit.dropped(draft.layout))
        if not (has_gap and (ready or fold())):
            return draft

    # 3. Shorten tool results. Only a chat's first step may free little, since each costs the cache.
    if not (last or newest or rejections) and (draft := step.reformat()):
        return draft
    if rejections < 2 or not (ready or fold()):
        cut = last.cut if last and not (ready or may_fold) else summary.covers if summary else 0
        if draft := step.lay_out(summary, cut, free_much=bool(last or ready)):
            return draft

    # 4. Fold, with the summary that is ready or with one that the caller must wait for.
    if ready and (draft := step.lay_out(ready, ready.covers, free_much=False)):
        return draft
    if needed := fold():
        return needed

    # 5. Leave old turns out.
    return step.drop(newest)


def fold_ahead(fit: Fit, step: Step, draft: Draft) -> Fold | None:
    """Return the fold to prepare in the background, so that the next step need not wait for it."""
    newest = fit.checkpoint.newest_summary(fit.transcript)
    has_gap = draft.layout.cut > (newest.covers if newest else 0)
    due = has_gap or step.fold_is_due(draft, newest)
    covers = step.fold_point(newest, keep_tail=False, ahead=True) if due else None
    return Fold.of(fit, newest, covers) if covers else None


def _summary_is_needed(fit: Fit, summary: Summary | None) -> bool:
    """Not once the chat has a larger window, or has gone back to a round that it covers."""
    if summary is None or summary.covers > fit.transcript.boundary(len(fit.transcript) - 1):
        return bool(summary and summary.manual)
    return summary.manual or summary.budget >= fit.budget.usual


def _reuse(renderer: Renderer, layout: Layout) -> Draft | None:
    """Render an existing layout, if that leaves the inserts at the end their share."""
    fit = renderer.fit
    if missing := [p for p in fit.required if p < layout.cut and p not in layout.pinned]:
        layout = replace(layout, pinned=tuple(sorted([*layout.pinned, *missing])))
    # A step that was made for this very turn has left them all that it could.
    reserved = 0 if layout.length == len(fit.transcript) else renderer.reserved(layout)
    return renderer.draft(layout, fit.budget.limit - reserved)
