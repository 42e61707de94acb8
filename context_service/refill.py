"""Hands out the room that a skeleton leaves: to details, excerpts, then results, newest first."""

from collections.abc import Sequence
from functools import cached_property

from msgspec.structs import replace

from context_service import details
from context_service.budget import Budget
from context_service.drafts import Draft, Drafter
from context_service.record import Layout, Summary
from context_service.shorten import SMALLEST, UNCUT
from pleat.formats.text import text_of
from pleat.models.tokens import Size

LOW_WATER = 0.5
_HIGH_WATER = 0.85  # How far a result that must be cut anyway may fill the room.
_EXCERPTS = 0.25  # The share of the room that excerpts can count on.
_DETAILS_WRAPPING = Size(45)
_SHOWN_MESSAGES = 24
_ROUNDING = 4


class Refill:
    def __init__(
        self, drafter: Drafter, budget: Budget, halvings: int, carried: Sequence[str]
    ) -> None:
        self._drafter = drafter
        self._transcript = drafter.transcript
        self._budget = budget
        self._least_halvings = min(halvings, drafter.excerpts.until_gone)
        self._carried = carried

    @cached_property
    def for_excerpts(self) -> int:
        return self._drafter.excerpts_cost(self._usual_halvings)

    def with_excerpts(self, summary: Summary | None, layout: Layout) -> Draft | None:
        """The layout as it is, with the excerpts halved as need be, but not below their share."""
        for halvings in range(self._least_halvings, self._usual_halvings + 1):
            if draft := self._drafter.draft(summary, layout, self._budget.target, halvings):
                return draft
        return None

    def with_details(self, draft: Draft) -> Draft:
        meter, spare = self._drafter.meter, self._budget.limit - draft.tokens
        room = min(self._budget.for_details, spare) - meter.scale.weigh(_DETAILS_WRAPPING)
        body, layout = self._transcript.body, draft.layout
        cut = [p for p in draft.shortened if layout.caps[p] != UNCUT]
        lost = [body[p] for p in reversed([*range(layout.cut), *cut]) if p != layout.pinned]
        if not lost:
            return draft
        found = details.collect(lost, self._carried, self._shown(draft), room, meter)
        return self._changed(draft, replace(layout, details=found)) or draft

    def filled(self, skeleton: Draft, low: int, *, tight: bool) -> Draft:
        """Older results grow up to the `low` mark, and the newest round past it."""
        draft = self.with_details(skeleton)
        rounds = [self._transcript.results(r) for r in self._transcript.rounds(draft.layout.cut)]
        newest = rounds.pop(0) if rounds else []
        target, room = self._budget.target, self._budget.room

        wanted = self._growth(newest)
        spare = target - draft.tokens
        halvings = self._halvings_within(
            max(spare - wanted, min(spare, self.for_excerpts), spare // 2)
        )
        draft = self._drafter.draft(draft.summary, draft.layout, target, halvings) or draft

        caps = dict(draft.layout.caps)
        spare = target - draft.tokens - _ROUNDING
        headroom = 0 if wanted <= spare else min(int(room * (1 - _HIGH_WATER)), spare // 2)
        spare = min(spare, low - skeleton.tokens) - self._grow(newest, spare - headroom, caps)
        for results in rounds:
            if spare <= 0:
                break
            spare -= self._grow(results, spare, caps)

        grown = self._changed(draft, replace(draft.layout, caps=caps, tight=tight)) or draft
        return self._without_needless(grown)

    def _grow(self, results: list[int], spare: int, caps: dict[int, int]) -> int:
        """Share `spare` evenly. What a small result does not need goes to the larger ones."""
        used = 0
        results = sorted(results, key=lambda position: self._growth([position]))
        for done, position in enumerate(results):
            least = self._drafter.cost(position, SMALLEST)
            share = (spare - used) // (len(results) - done)
            cap = caps[position] = self._cap_within(position, least + share)
            if cap == UNCUT and self._drafter.cost(position) <= least + share:
                del caps[position]
            used += self._drafter.cost(position, caps.get(position)) - least
        return used

    def _cap_within(self, position: int, tokens: int) -> int:
        cost = self._drafter.cost(position, UNCUT)
        if cost <= tokens:
            return UNCUT
        cap = len(text_of(self._drafter.item(position, UNCUT).message))
        while cost > tokens and cap > SMALLEST:
            cap = max(SMALLEST, int(cap * tokens / cost * 0.97))
            cost = self._drafter.cost(position, cap)
        return max(cap, SMALLEST)

    def _growth(self, results: list[int]) -> int:
        cost = self._drafter.cost
        return sum(cost(position, UNCUT) - cost(position, SMALLEST) for position in results)

    def _without_needless(self, draft: Draft) -> Draft:
        """Without the caps that change nothing, and the details that are in plain view again."""
        layout = draft.layout
        caps = {position: layout.caps[position] for position in draft.shortened}
        lost = layout.cut or any(cap != UNCUT for cap in caps.values())
        shown = self._shown(draft)
        kept = tuple(value for value in layout.details if lost and value not in shown)
        return self._changed(draft, replace(layout, caps=caps, details=kept)) or draft

    def _shown(self, draft: Draft) -> str:
        """The newest text that is sent. A value in it needs no place in the list."""
        layout, end = draft.layout, len(self._transcript.body)
        texts = [draft.summary.text] if draft.summary else []
        for position in range(max(layout.cut, end - _SHOWN_MESSAGES), end):
            message = self._drafter.item(position, layout.caps.get(position)).message
            texts += text_of(message), *(call.arguments for call in message.tool_calls)
        return "\n".join(text[:8000] for text in texts)

    def _changed(self, draft: Draft, layout: Layout) -> Draft | None:
        return self._drafter.draft(draft.summary, layout, self._budget.limit, draft.halvings)

    @cached_property
    def _usual_halvings(self) -> int:
        return self._halvings_within(int(self._budget.room * _EXCERPTS))

    def _halvings_within(self, tokens: int) -> int:
        gone = self._drafter.excerpts.until_gone
        tries = range(self._least_halvings, gone)
        return next((n for n in tries if self._drafter.excerpts_cost(n) <= tokens), gone)
