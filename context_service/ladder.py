"""The fitting ladder: the cheapest step that makes a conversation fit. No I/O.

A step changes the start of the prompt, which costs the provider's cache. So steps go from a full
window down to about half of it, and a step that frees little is not taken twice in a row.
"""

from dataclasses import dataclass

from context_service.drafts import Draft
from context_service.record import Layout, Summary
from context_service.steps import Steps


@dataclass(frozen=True)
class Checkpoint:
    """What earlier turns left for this transcript."""

    summary: Summary | None = None
    ready: Summary | None = None  # A later summary that has not been used yet.
    layout: Layout | None = None


@dataclass(frozen=True)
class Fold:
    """The ladder's request to summarise the first `covers` messages, and then climb again."""

    previous: Summary | None
    covers: int
    tokens: int


def climb(steps: Steps, stored: Checkpoint, may_fold: bool) -> Draft | Fold:
    summary, ready, layout = stored.summary, stored.ready, stored.layout
    newest = ready or summary
    tight = layout is not None and layout.tight

    def fold() -> Fold | None:
        covers = steps.fold_point(newest) if may_fold else None
        return Fold(newest, covers, steps.budget.for_summary) if covers else None

    # 1. Nothing: the last layout still fits, and leaves out nothing that could be summarised.
    if not steps.budget.refused:
        draft = steps.whole(summary, layout) or steps.unchanged(summary, layout)
        if draft and not (draft.dropped and (ready or fold())):
            return draft

    # 2. Shorten tool results: the white space of JSON, then their middles.
    if not (steps.refused_again and (ready or fold())):
        start = None if may_fold or ready else layout
        if not tight and (draft := steps.lossless(summary, start)):
            return draft
        if draft := steps.shortened(summary, start, must_free_half=tight or ready is not None):
            return draft

    # 3. Fold: with the summary that is ready, or with one that the caller must wait for.
    if ready and (draft := steps.shortened(ready, None, must_free_half=False)):
        return draft
    if needed := fold():
        return needed

    # 4. Leave old turns out.
    return steps.dropped(newest)


def fold_ahead(steps: Steps, draft: Draft, ready: Summary | None) -> Fold | None:
    """The fold to prepare in the background, once what it would cover passes half the room."""
    newest = ready or draft.summary
    covers = steps.fold_point(newest, ahead=True) if steps.half_full(draft, newest) else None
    return Fold(newest, covers, steps.budget.for_summary) if covers else None
