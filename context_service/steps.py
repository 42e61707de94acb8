"""The ladder's steps. Each gives a draft that fits, or None when it cannot free enough room.

A step starts from a *skeleton*, in which every tool result is as short as it may be and there are
no excerpts or details. The room that is left is then handed back (`refill.py`).
"""

from collections.abc import Sequence
from itertools import accumulate

from msgspec.structs import replace

from context_service.attempts import Attempt
from context_service.budget import Budget
from context_service.drafts import Draft, Drafter
from context_service.record import Layout, Summary
from context_service.refill import LOW_WATER, Refill
from context_service.shorten import SMALLEST, UNCUT

_RECENT = 0.15  # The share of the room that recent results can count on.
_RECENT_MESSAGES = 8
_KEPT_BY_FOLD = 0.25
_SMALLEST_SUMMARY = 48
_SUMMARY_WRAPPING = 50


class Steps:
    def __init__(
        self, drafter: Drafter, budget: Budget, attempt: Attempt, carried: Sequence[str]
    ) -> None:
        self.budget = budget
        self.refused_again = budget.refused and attempt.number > 2
        self._drafter = drafter
        self._transcript = drafter.transcript
        self._end = len(drafter.transcript.body)
        self._refill = Refill(drafter, budget, attempt.halvings * budget.refused, carried)

    def whole(self, summary: Summary | None, layout: Layout | None) -> Draft | None:
        """The chat as it came, unless it was refused or has a summary made for this much room."""
        if summary and (summary.manual or summary.budget >= self.budget.usual):
            return None
        return None if layout and layout.refused_by else self.unchanged(None, None)

    def unchanged(self, summary: Summary | None, layout: Layout | None) -> Draft | None:
        if layout is None and summary is not None:
            draft = self._refill.with_excerpts(summary, self._from(summary, None))
            return draft and self._refill.with_details(draft)
        return self._refill.with_excerpts(summary, self._from(summary, layout))

    def lossless(self, summary: Summary | None, stored: Layout | None) -> Draft | None:
        if self.budget.target < self.budget.limit or (stored and stored.caps):
            return None
        layout = self._from(summary, stored)
        layout = replace(layout, caps=self._caps(layout.cut, UNCUT), details=(), tight=True)
        draft = self._refill.with_excerpts(summary, layout)
        return self._refill.with_details(draft) if draft and draft.shortened else None

    def shortened(
        self, summary: Summary | None, stored: Layout | None, *, must_free_half: bool
    ) -> Draft | None:
        layout = self._from(summary, stored)
        free = self._free(summary)
        roomy = self._fixed(summary) + int(free * LOW_WATER)
        most = self._fixed(summary) + free + self.budget.for_details // 2
        need = self._recent_need(layout.cut, free)
        skeleton = self._skeleton(summary, layout, (roomy if must_free_half else most) - need)
        if skeleton is None:
            return None
        return self._refill.filled(skeleton, roomy, tight=skeleton.tokens + need > roomy)

    def dropped(self, summary: Summary | None) -> Draft:
        """Never fails: at the worst, what may not be cut is sent alone."""
        start = summary.covers if summary else 0
        free = self._free(summary)
        roomy = self._fixed(summary) + int(free * LOW_WATER)
        last = max(start, self._transcript.boundary(self._end - 1))
        cut = self._oldest_within(start, int(free * LOW_WATER) - self._recent_need(start, free))
        two = self._last_two(start)
        # The newest round matters more than the summary, and the summary more than nothing.
        cuts = {min(cut, two), two, last}
        if not self._frees(range(start, min(cuts)), self.budget.room // 10):
            cuts.add(start)
        choices = [(summary, cut) for cut in sorted(cuts)]
        choices += [(None, last), (summary, self._end)]
        for kept, cut in choices:
            if skeleton := self._skeleton(kept, self._cut_at(cut), self.budget.limit):
                return self._refill.filled(skeleton, roomy, tight=False)
        return self._refill.filled(self._drafter.bare, roomy, tight=False)

    def fold_point(self, summary: Summary | None, *, ahead: bool = False) -> int | None:
        """How many messages the next summary should cover. None when a fold would gain little."""
        budget = self.budget
        if budget.for_summary < _SMALLEST_SUMMARY:
            return None
        start = summary.covers if summary else 0
        covers = self._last_two(start)
        if not (ahead or budget.refused):
            covers = min(covers, self._oldest_within(start, int(budget.room * _KEPT_BY_FOLD)))
        if not ahead:  # What is kept must fit beside the summary.
            beside = budget.limit - budget.base - budget.for_summary // 2 - _SUMMARY_WRAPPING
            covers = max(covers, self._oldest_within(start, beside))
        price = min(budget.for_summary, budget.room) // 2 + _SUMMARY_WRAPPING + budget.target // 20
        price -= max(0, self._drafter.summary_cost(summary) - budget.for_summary)
        return covers if self._frees(range(start, covers), price) else None

    def half_full(self, draft: Draft, summary: Summary | None) -> bool:
        half = max(self.budget.room // 2, self.budget.window // 2 - self.budget.base)
        if draft.tokens - self.budget.base <= half:
            return False
        start = max(summary.covers if summary else 0, draft.layout.cut)
        caps = draft.layout.caps
        unfolded = sum(self._cost(p, caps.get(p)) for p in range(start, self._end))
        return unfolded + self._drafter.summary_cost(summary) > half

    def _skeleton(self, summary: Summary | None, layout: Layout, limit: int) -> Draft | None:
        bones = Layout(cut=layout.cut, pinned=layout.pinned, caps=self._caps(layout.cut, SMALLEST))
        return self._drafter.draft(summary, bones, min(limit, self.budget.limit))

    def _from(self, summary: Summary | None, stored: Layout | None) -> Layout:
        if stored is None:
            return self._cut_at(summary.covers if summary else 0)
        pinned = self._cut_at(stored.cut).pinned
        return stored if pinned in (None, stored.pinned) else replace(stored, pinned=pinned)

    def _cut_at(self, cut: int) -> Layout:
        request = self._transcript.request
        return Layout(cut=cut, pinned=request if request is not None and request < cut else None)

    def _caps(self, start: int, cap: int) -> dict[int, int]:
        return dict.fromkeys(self._transcript.results(range(start, self._end)), cap)

    def _cost(self, position: int, cap: int | None) -> int:
        """The request costs nothing here: the budget's base has paid for it."""
        return 0 if position == self._transcript.request else self._drafter.cost(position, cap)

    def _fixed(self, summary: Summary | None) -> int:
        return self.budget.base + self._drafter.summary_cost(summary)

    def _free(self, summary: Summary | None) -> int:
        """The room for history."""
        reserved = self.budget.for_details + self._refill.for_excerpts
        return max(0, self.budget.target - self._fixed(summary) - reserved)

    def _recent_need(self, start: int, free: int) -> int:
        """What the newest results should get back, so that the model can use what it asked for."""
        recent = self._transcript.results(
            range(max(start, self._end - _RECENT_MESSAGES), self._end)
        )
        cut_off = sum(self._cost(p, UNCUT) - self._cost(p, SMALLEST) for p in recent)
        return min(cut_off, int(free * _RECENT))

    def _frees(self, positions: range, tokens: int) -> bool:
        totals = accumulate(self._cost(position, SMALLEST) for position in reversed(positions))
        return any(total >= tokens for total in totals)

    def _last_two(self, start: int) -> int:
        return max(start, self._transcript.boundary(self._end - 2))

    def _oldest_within(self, start: int, room: int) -> int:
        """The oldest position from which the skeleton takes at most `room`."""
        for positions in self._transcript.rounds(start):
            room -= sum(self._cost(p, SMALLEST) for p in positions)
            if room < 0:
                return positions.stop
        return start
