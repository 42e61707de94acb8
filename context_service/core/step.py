"""Makes a new layout: where to cut the history, and how to spend the room that this frees.

A step changes the start of the prompt, which costs the provider's cache. So it fills the room only
to a mark, and leaves the rest for the turns to come. The mark is low, unless the newest results or
the user's own words need more.
"""

from functools import cached_property
from itertools import accumulate

from msgspec.structs import replace

from context_service.core.checkpoint import Layout, Summary
from context_service.core.render import Draft, Renderer
from context_service.core.shorten import SMALLEST, UNCUT
from context_service.core.transcript import Item

# Shares of the room that is free for history:
LOW_WATER, HIGH_WATER = 0.65, 0.85
TAIL = 0.3  # The newest messages, which a fold leaves as they are.
_RECENT = 0.15  # What the last few results can count on.
_WHOLE = 0.8  # Up to this they stay whole.
_FIRST_STEP = 0.9  # What a step that need not free much may fill.
_RECENT_MESSAGES = 8
_SMALLEST_SUMMARY = 48
_WRAPPING = 56  # Tokens around a summary or a gap's notice.
_OFTEN_REDONE = 2  # The last messages, which may change without costing a new step.


class Step:
    def __init__(self, renderer: Renderer) -> None:
        self._renderer = renderer
        self._fit = renderer.fit
        self._transcript = renderer.fit.transcript
        self._end = len(self._transcript)
        self._inserts = [insert for insert in renderer.prefix_inserts if insert.name]

    def reformat(self) -> Draft | None:
        """Send everything, with the white space taken out of JSON results. None if that is over."""
        layout = self._layout(None, 0, set(), UNCUT)
        limit = self._fit.budget.limit
        draft = self._renderer.draft(layout, limit - self._renderer.reserved(layout))
        return draft and self._changed(draft, caps=dict.fromkeys(draft.shortened, UNCUT))

    def lay_out(self, summary: Summary | None, cut: int, *, free_much: bool) -> Draft | None:
        """Send the messages from `cut` on, with results shortened as need be.

        Returns None if that leaves too little for the newest results or, with `free_much`, for the
        inserts and the turns to come.
        """
        layout = self._layout(summary, cut, self.pinned)
        most = self._fixed(summary) + int(self._free(summary) * _FIRST_STEP)
        if free_much:
            most = self._mark(summary, cut) - self._shares(cut)
        least = self._renderer.draft(layout, most - self._recent_need(summary, cut))
        return least and self._filled(least, summary)

    def drop(self, summary: Summary | None) -> Draft:
        """Leave old turns out. At the worst, what may not be cut is sent alone."""
        start, budget = summary.covers if summary else 0, self._fit.budget
        share = TAIL if self._fit.recall else LOW_WATER
        cut = self._tail(start, self._tail_room(summary, share))
        last_two = self._last_two(start)
        cuts = [min(cut, last_two), last_two, self._end]
        if not self._frees(range(start, cuts[0]), budget.room // 10):
            cuts.insert(0, start)
        # The pinned messages matter more than the summary, and the summary more than old turns.
        for kept, cut in [*((summary, cut) for cut in cuts), (None, self._end)]:
            if least := self._renderer.draft(self._layout(kept, cut, self.pinned), budget.limit):
                return self._filled(least, kept)
        bare = self._layout(None, self._end, set(self._fit.required))
        least = self._renderer.draft(bare, None)
        assert least
        return self._filled(least, None)

    def fold_point(
        self, summary: Summary | None, *, keep_tail: bool, ahead: bool = False
    ) -> int | None:
        """Count the messages that the next summary should cover. None if it would gain little.

        One that is written `ahead` stops before the last few results, since some callers mask each
        result a few turns later, and that edit would waste the summary.
        """
        budget, start = self._fit.budget, summary.covers if summary else 0
        if budget.for_summary < _SMALLEST_SUMMARY:
            return None
        tail = self._tail(start, self._tail_room(summary, TAIL) if keep_tail else 0)
        recent = range(max(start, self._end - _RECENT_MESSAGES), self._end)
        if ahead and self._transcript.results(recent):
            tail = max(start, self._transcript.boundary(recent.start))
        beside = budget.limit - self._fixed(None) - budget.for_summary // 2 - _WRAPPING
        covers = max(min(tail, self._last_two(start)), self._tail(start, beside, tight=True))
        price = budget.for_summary // 2 + _WRAPPING + budget.limit // 20
        price -= max(0, self._summary_cost(summary) - budget.for_summary)
        return covers if self._frees(range(start, covers), price) else None

    def fold_is_due(self, draft: Draft, summary: Summary | None) -> bool:
        """Whether the next step will need a newer summary than this to leave only a short tail."""
        if draft.tokens * 2 <= self._fit.budget.window:
            return False
        layout, room = draft.layout, self._tail_room(summary, 1 - LOW_WATER)
        for position in reversed(range(summary.covers if summary else 0, self._end)):
            room -= self._cost(position, layout.caps.get(position), layout.length)
            if room < 0:
                return True
        return False

    @cached_property
    def pinned(self) -> set[int]:
        """The positions that are sent wherever the cut is, while they fit.

        In order: the user's last message, the newest round, all else that the user has said since
        the last reply, and the task of a tool loop if it leaves half of the room.
        """
        fit, transcript = self._fit, self._transcript
        pinned = set(fit.required)
        room = fit.budget.room - self._prefix_cost - _WRAPPING
        unanswered = transcript.request.stop == self._end
        wanted = [(next(transcript.rounds(), range(0)), 0)]
        spare = 0 if unanswered else room // 2
        wanted += [(range(p, p + 1), spare) for p in reversed(transcript.request)]
        wanted += [(range(p, p + 1), room // 2) for p in reversed(transcript.task)]
        for positions, to_leave in wanted:
            cost = sum(self._least_cost(p) for p in positions if p not in pinned)
            if cost <= room - to_leave:
                pinned.update(positions)
                room -= cost
        return pinned

    def _layout(
        self, summary: Summary | None, cut: int, pinned: set[int], cap: int = SMALLEST
    ) -> Layout:
        """Return the layout with every result at `cap`, and no chosen insert."""
        before = tuple(sorted(position for position in pinned if position < cut))
        results = self._transcript.results([*before, *range(cut, self._end)])
        seen = max(cut, self._end - _OFTEN_REDONE, *(position + 1 for position in results[-1:]))
        return Layout(
            seen=seen,
            digest=self._transcript.digest(seen),
            summary_at=summary.at if summary else None,
            cut=cut,
            pinned=before,
            caps=dict.fromkeys(results, cap),
            length=self._end,
            budget=self._fit.budget.usual,
        )

    def _filled(self, least: Draft, summary: Summary | None) -> Draft:
        """Spend the tokens that are left once every result is at its shortest.

        They go to the newest round, the results just before it, the prefix's inserts and then older
        results, newest first. Stale results get none. Only the last few results may pass the mark.
        """
        transcript, cut = self._transcript, least.layout.cut
        rounds = transcript.rounds(min(cut, transcript.boundary(self._end - 1)))
        caps = dict.fromkeys(least.shortened, SMALLEST)
        newest, *older = [[p for p in each if p in caps] for each in rounds] or [[]]
        older = [[p for p in each if p not in transcript.stale] for each in older]
        reserved, shares = self._renderer.reserved(least.layout), self._shares(cut)
        spare, most = self._fit.budget.limit - least.tokens, self._fit.budget.limit - reserved

        # To keep the newest round whole, the inserts give up half of what is set aside for them.
        aside = min(reserved + shares, spare * 2 // 5)
        stays_whole = self._growth(newest) <= spare - aside // 2
        used = least.tokens + self._grow(newest, spare if stays_whole else spare - aside, caps)
        mark = min(max(self._mark(summary, cut), used + shares), most)
        recent = self._recent_need(summary, cut) - self._growth(newest)
        left = min(max(mark - shares - used, recent), most - used)
        for results in older:
            left -= self._grow(results, left, caps) if left > 0 else 0
        draft = self._with_inserts(self._changed(least, caps=caps), mark, reserved)

        # What the inserts did not use goes back to the results.
        draft = self._topped_up(draft, newest, most - _WRAPPING)
        for results in older:
            draft = self._topped_up(draft, results, mark)
        return draft

    def _with_inserts(self, draft: Draft, mark: int, reserved: int) -> Draft:
        """Let each insert choose up to the mark. Past it, they take half of what is spare."""
        for insert in self._inserts if draft.layout.hides else ():
            spare = self._fit.budget.limit - draft.tokens
            at_least = min(insert.share(draft.layout), max(spare - reserved, spare // 2) // 2)
            if chosen := insert.choose(
                draft.layout, draft.items, max(mark - draft.tokens, at_least)
            ):
                draft = self._changed(draft, inserts={**draft.layout.inserts, insert.name: chosen})
        return draft

    def _topped_up(self, draft: Draft, results: list[int], tokens: int) -> Draft:
        """Lengthen those of the results that are still cut, until the prompt has `tokens`."""
        caps, spare = draft.layout.caps, tokens - draft.tokens
        cut = [position for position in results if position in caps]
        if not cut or spare <= max(_WRAPPING, tokens // 50):
            return draft
        taken = sum(self._cost(p, caps[p]) - self._least_cost(p) for p in cut)
        self._grow(cut, spare + taken, caps := dict(caps))
        return self._changed(draft, caps=caps)

    def _changed(self, draft: Draft, **changes: object) -> Draft:
        layout = replace(draft.layout, **changes)
        return self._renderer.draft(layout, self._fit.budget.limit) or draft

    def _grow(self, results: list[int], spare: int, caps: dict[int, int]) -> int:
        """Share `spare` tokens evenly, and return how many were used.

        What a small result does not need goes to the larger ones.
        """
        used = 0
        for done, position in enumerate(sorted(results, key=lambda p: self._growth([p]))):
            least = self._least_cost(position)
            tokens = least + max(0, spare - used) // (len(results) - done)
            cap, cost = self._fit.transcript.body[position].note.length, self._cost(position)
            if cost <= tokens:
                del caps[position]
            while cost > tokens and cap > SMALLEST:
                cap = caps[position] = max(SMALLEST, int(cap * tokens / cost * 0.97))
                cost = self._cost(position, cap)
            used += (tokens if position in caps else cost) - least
        return used

    def _growth(self, results: list[int]) -> int:
        return sum(self._cost(p) - self._least_cost(p) for p in results)

    def _least_cap(self, position: int) -> int | None:
        return SMALLEST if self._transcript.results([position]) else None

    def _least_cost(self, position: int) -> int:
        return self._cost(position, self._least_cap(position))

    def _cost(self, position: int, cap: int | None = None, length: int | None = None) -> int:
        return self._fit.cost(self._fit.item(position, cap, length))

    @cached_property
    def _prefix_cost(self) -> int:
        """What the prefix takes before any step: the facts."""
        blocks = (insert.block(Layout(), (), 0) for insert in self._renderer.prefix_inserts)
        return sum(self._fit.count(block.text) + _WRAPPING for block in blocks if block.text)

    def _summary_cost(self, summary: Summary | None) -> int:
        return self._fit.count(summary.text) + _WRAPPING if summary else 0

    def _fixed(self, summary: Summary | None) -> int:
        pinned = sum(map(self._least_cost, self.pinned.difference(self._fit.required)))
        return self._fit.budget.floor + self._prefix_cost + pinned + self._summary_cost(summary)

    def _free(self, summary: Summary | None) -> int:
        """Count the tokens that history and the prefix's chosen inserts share."""
        reserved = self._renderer.reserved(Layout(cut=self._end))
        return max(0, self._fit.budget.limit - self._fixed(summary) - reserved)

    def _shares(self, cut: int) -> int:
        """Count what the prefix's chosen inserts ask for."""
        return sum(insert.share(Layout(cut=cut)) for insert in self._inserts)

    def _mark(self, summary: Summary | None, cut: int) -> int:
        """Return the prompt size that a step aims for."""
        free = self._free(summary)
        needed = self._shares(cut) + self._recent_need(summary, cut) + free * _RECENT
        return self._fixed(summary) + int(min(max(needed, free * LOW_WATER), free * HIGH_WATER))

    def _tail_room(self, summary: Summary | None, share: float) -> int:
        """Count the tokens for the newest messages: a share, or less if the inserts need it."""
        free = self._free(summary)
        return int(
            max(min(free * share, free * HIGH_WATER - self._shares(self._end)), free * _RECENT / 2)
        )

    def _recent_need(self, summary: Summary | None, cut: int) -> int:
        """Count what the last few results get back, so the model can use what it asked for."""
        recent = self._transcript.results(range(max(cut, self._end - _RECENT_MESSAGES), self._end))
        whole = self._growth([p for p in recent if p not in self._transcript.stale])
        free = self._free(summary)
        return whole if whole <= free * _WHOLE else int(free * _RECENT)

    def _frees(self, positions: range, tokens: int) -> bool:
        """Whether leaving these out frees that many tokens, or helps to get under a ceiling."""
        if positions and self._fit.budget.counted_ceilings:
            return True
        costs = (self._least_cost(p) for p in reversed(positions) if p not in self.pinned)
        return any(total >= tokens for total in accumulate(costs))

    def _last_two(self, start: int) -> int:
        return max(start, self._transcript.boundary(self._end - 2))

    def _tail(self, start: int, room: int, *, tight: bool = False) -> int:
        """Find the oldest position from which the messages take at most `room` tokens.

        A result counts for up to half of that room or, when `tight`, for its shortest form.
        """
        transcript, most = self._transcript, room // 2
        items: list[Item] = []
        for positions in transcript.rounds(start):
            for position in positions:
                if position not in self.pinned:
                    least = self._least_cost(position)
                    room -= least if tight else max(least, min(self._cost(position), most))
                if self._fit.budget.counted_ceilings:
                    items.append(self._fit.item(position, self._least_cap(position)))
            if room < 0 or not self._fit.budget.admits(items, 0.9 if tight else LOW_WATER):
                return positions.stop
        return start
