"""Turns a summary and a layout into the messages to send, and says what they cost."""

from dataclasses import dataclass
from functools import cached_property

from context_service import effort
from context_service.excerpts import Excerpts
from context_service.meter import Item, Meter
from context_service.preface import ACKNOWLEDGEMENT, preface
from context_service.record import Layout, Summary
from context_service.repair import Repairs, repair
from context_service.shorten import shorten
from context_service.transcript import Transcript
from pleat.chat.v1 import chat_pb2 as chat
from pleat.context.v1 import context_pb2 as context
from pleat.models.tokens import Size, Tally

_UNLIMITED = 2**62
_WORTH_COUNTING = 128_000  # Characters of unsent history that `tokens_before` counts exactly.


@dataclass(frozen=True)
class Draft:
    summary: Summary | None
    layout: Layout
    halvings: int
    items: list[Item]
    repairs: Repairs
    sent: Tally
    tokens: int
    shortened: list[int]  # Positions.

    @cached_property
    def dropped(self) -> list[int]:
        return [p for p in _unsent(self.summary, self.layout) if p != self.layout.pinned]


class Drafter:
    def __init__(
        self, transcript: Transcript, prompt: context.Prompt, tools: Size, meter: Meter
    ) -> None:
        self.transcript = transcript
        self.meter = meter
        self.excerpts = Excerpts(prompt.excerpts)
        self._facts = list(prompt.facts)
        effort.expect(characters=sum(map(len, self._facts)))
        self._tools = tools
        self._shortened: dict[tuple[int, int], Item] = {}

    def item(self, position: int, cap: int | None = None) -> Item:
        item = self.transcript.body[position]
        if cap is None or item.note.role != chat.ROLE_TOOL:
            return item
        if (position, cap) not in self._shortened:
            effort.expect(characters=item.note.length // 16)  # Far quicker than counting.
            short = shorten(item.message, cap)
            changed = short is not item.message
            self._shortened[position, cap] = Item.of(item.origin, short) if changed else item
        return self._shortened[position, cap]

    def cost(self, position: int, cap: int | None = None) -> int:
        return self.meter.cost(self.item(position, cap))

    def excerpts_cost(self, halvings: int) -> int:
        if halvings >= self.excerpts.until_gone:
            return 0
        return self.meter.cost(
            Item.of(0, self.excerpts.added_to(chat.Message(role=chat.ROLE_USER), halvings))
        )

    def summary_cost(self, summary: Summary | None) -> int:
        message = preface((), summary.text, (), gap=False) if summary else None
        return self.meter.cost(Item.of(0, message)) if message else 0

    @cached_property
    def bare(self) -> Draft:
        """Only what may not be cut."""
        layout = Layout(cut=len(self.transcript.body), pinned=self.transcript.request)
        draft = self.draft(None, layout, _UNLIMITED)
        assert draft
        return draft

    def draft(
        self, summary: Summary | None, layout: Layout, limit: int, halvings: int | None = None
    ) -> Draft | None:
        """None when it would be over `limit`. With no `halvings`, the excerpts are left out."""
        transcript, meter = self.transcript, self.meter
        effort.expect(messages=len(transcript.body))
        halvings = self.excerpts.until_gone if halvings is None else halvings
        pinned = [] if layout.pinned is None else [layout.pinned]
        body: list[Item] = []
        shortened: list[int] = []
        room = limit
        # Newest first, so that a history of many windows is never counted whole.
        for position in reversed([*pinned, *range(layout.cut, len(transcript.body))]):
            item = transcript.body[position]
            if position in layout.caps:
                if (short := self.item(position, layout.caps[position])) is not item:
                    shortened.append(position)
                item = short
            elif position == transcript.request and halvings < self.excerpts.until_gone:
                item = Item.of(item.origin, self.excerpts.added_to(item.message, halvings))
            room -= meter.cost(item)
            if room < 0:
                return None
            body.append(item)
        body.reverse()
        items, repairs = repair(transcript.system, self._opening(summary, layout, body) + body)
        sent = Tally.of([self._tools, *map(meter.size, items)], self._tools.tokens)
        tokens = meter.scale.total(sent)
        if tokens > limit:
            return None
        return Draft(summary, layout, halvings, items, repairs, sent, tokens, shortened[::-1])

    def tokens_before(self, draft: Draft) -> int:
        """The size with nothing cut. A long history that is not sent is estimated by length."""
        if not (draft.layout.cut or draft.shortened or draft.halvings):
            return draft.tokens
        transcript, cost = self.transcript, self.meter.cost
        body = transcript.body
        changed = set(draft.shortened)
        counted = [body[p] for p in range(draft.layout.cut, len(body)) if p not in changed]
        others = body[: draft.layout.cut] + [body[p] for p in draft.shortened]
        tokens = sum(map(cost, counted))
        length = sum(item.note.length for item in others)
        if length <= _WORTH_COUNTING:
            tokens += sum(map(cost, others))
        else:
            sample = sum(item.note.length for item in counted)
            tokens += length * (tokens + 250) // (sample + 1000)
        given = transcript.system + self._opening(None, Layout(), body[:1])
        return (
            tokens
            + sum(map(cost, given))
            + self.meter.scale.weigh(self._tools)
            + (self.excerpts_cost(0))
        )

    def _opening(self, summary: Summary | None, layout: Layout, body: list[Item]) -> list[Item]:
        gap = any(p != layout.pinned for p in _unsent(summary, layout))
        message = preface(self._facts, summary.text if summary else "", layout.details, gap)
        if message is None:
            return []
        asks = bool(body) and body[0].note.role == chat.ROLE_USER
        origin = body[0].origin if body else 0
        return [Item.of(origin, m) for m in ([message, ACKNOWLEDGEMENT] if asks else [message])]


def _unsent(summary: Summary | None, layout: Layout) -> range:
    return range(summary.covers if summary else 0, layout.cut)
