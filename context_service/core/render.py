"""Turns a layout into the messages to send, and measures them."""

from collections.abc import Sequence
from dataclasses import dataclass

from context_service.core.checkpoint import Layout
from context_service.core.fit import Fit
from context_service.core.inserts import INSERTS
from context_service.core.inserts.insert import Block, Place
from context_service.core.repair import one_system, repair
from context_service.core.stretch import Repairs, Settled, Stretch
from context_service.core.transcript import ASSISTANT, TOOL, USER, Item
from pleat.chat.v1 import chat_pb2 as chat
from pleat.models.tokens import Size, Tally

# Follows the prefix's inserts, and keeps the user's next message a turn of its own.
_ACKNOWLEDGEMENT = chat.Message(role=chat.ROLE_ASSISTANT, content="Noted.")
_JOINT = 4  # Tokens that joining a block to a message may add.


@dataclass
class Draft:
    """A prompt. Blocks outside the prefix are joined to their messages only in `messages()`."""

    layout: Layout
    sent: Stretch
    settled: Settled
    blocks: list[tuple[Place, Block]]
    tally: Tally
    tokens: int

    @property
    def items(self) -> list[Item]:
        return self.sent.items

    @property
    def shortened(self) -> list[int]:
        return self.sent.shortened


class Renderer:
    def __init__(self, fit: Fit) -> None:
        self.fit = fit
        inserts = [insert(fit) for insert in INSERTS]
        self.prefix_inserts = [each for each in inserts if each.place is Place.PREFIX]
        self.late_inserts = [each for each in inserts if each.place is not Place.PREFIX]

    def draft(self, layout: Layout, limit: int | None) -> Draft | None:
        """Render the layout's messages and prefix. Return None if they are over the `limit`."""
        fit, transcript = self.fit, self.fit.transcript
        given = [*(transcript.body[p] for p in layout.pinned), *transcript.body[layout.cut :]]
        positions = [*layout.pinned, *range(layout.cut, len(transcript))]
        blocks = [(Place.PREFIX, insert.block(layout, (), 0)) for insert in self.prefix_inserts]
        opening = self._opening("\n".join(block.text for _, block in blocks if block.text), given)
        after = opening[-1].note.role if opening else ASSISTANT

        settled, key = fit.workspace.settled, (layout, after, fit.tokenizer)
        if settled.key != key or settled.given != given[: len(settled.given)]:
            settled = Settled(key)
        start = max(len(settled.given) - 1, 0)
        if not self._may_fit(layout, positions[start:], limit):
            return None
        if (end := _last_reply(given, start)) > start:
            more = self._stretch(layout, positions[start:end], USER if start else after)
            settled = Settled(key, given[: end + 1], settled.stretch + more)

        system, repairs = one_system(fit, transcript.system)
        whole = self._counted(system + opening, repairs, []) + settled.stretch
        whole += self._stretch(layout, positions[end:], USER if end else after)
        tools = fit.tools.size or Size(0)
        tally = Tally.of([tools, *whole.sizes], tools.tokens)
        tokens = fit.limits.scale.total(tally)
        if limit is not None and (tokens > limit or not fit.budget.admits(whole.items)):
            return None
        return Draft(layout, whole, settled, blocks, tally, tokens)

    def reserved(self, layout: Layout) -> int:
        """Count the tokens that the inserts outside the prefix can count on."""
        return sum(insert.share(layout) for insert in self.late_inserts)

    def finish(self, draft: Draft) -> None:
        """Give the spare room to the inserts outside the prefix. Each leaves the next its share."""
        fit, layout = self.fit, draft.layout
        for number, insert in enumerate(self.late_inserts, 1):
            spare = fit.budget.limit - draft.tokens - _JOINT
            others = sum(later.share(layout) for later in self.late_inserts[number:])
            tokens = max(spare - others, min(spare, insert.share(layout)))
            block = insert.block(layout, draft.items, tokens)
            draft.blocks.append((insert.place, block))
            if block.text:
                size = fit.text_size(block.text)
                sizes = [*draft.tally.sizes(), size._replace(tokens=size.tokens + 1)]
                draft.tally = Tally.of(sizes, draft.tally.tools)
                draft.tokens = fit.limits.scale.total(draft.tally)

    def messages(self, draft: Draft) -> tuple[Sequence[chat.Message], int]:
        """Return the messages to send, and how many of them the next turn's prompt will repeat."""
        items, transcript = draft.items, self.fit.transcript
        changed = draft.layout.hides or draft.sent.repairs or any(b.text for _, b in draft.blocks)
        if not (changed or transcript.cleared):
            return transcript.messages, len(items)
        given, last = transcript.messages, len(items) - 1
        messages = [given[i.index] if i.rewritten is None else i.rewritten for i in items]
        added: dict[int, list[str]] = {}
        for place, block in draft.blocks:
            if block.text and place is not Place.PREFIX:
                ends_in_result = place is Place.END and items[last].note.role == TOOL
                added.setdefault(last if ends_in_result else self._request(items), []).append(
                    block.text
                )
        for number, texts in added.items():
            messages[number] = _joined(messages[number], "\n".join(texts))
        return messages, last if last in added else len(items)

    def _may_fit(self, layout: Layout, positions: list[int], limit: int | None) -> bool:
        """Count from the newest, so that a history of many windows is never counted whole."""
        fit, body, caps = self.fit, self.fit.transcript.body, layout.caps
        left = fit.limits.scale.most_tokens_in(2**31 if limit is None else limit)
        for position in reversed(positions):
            cap = caps.get(position)
            item = fit.item(position, cap, layout.length) if cap else body[position]
            left -= fit.size(item).tokens
            if left < 0:
                return False
        return True

    def _stretch(self, layout: Layout, positions: list[int], after: chat.Role.ValueType) -> Stretch:
        items = [self.fit.item(p, layout.caps.get(p), layout.length) for p in positions]
        shortened = [
            p for p, item in zip(positions, items, strict=True) if item.rewritten is not None
        ]
        return self._counted(*repair(self.fit, items, after), shortened)

    def _counted(self, items: list[Item], repairs: Repairs, shortened: list[int]) -> Stretch:
        images = sum([item.note.images for item in items])
        size = sum([item.note.bytes for item in items])
        return Stretch(items, repairs, shortened, list(map(self.fit.size, items)), images, size)

    def _opening(self, text: str, body: list[Item]) -> list[Item]:
        """Wrap the prefix in a user's message. It is never a system one: its words are not ours."""
        if not text:
            return []
        messages = [chat.Message(role=USER, content=text)]
        messages += [_ACKNOWLEDGEMENT] if body and body[0].note.role == USER else []
        return [self.fit.made(body[0].index if body else 0, message) for message in messages]

    def _request(self, items: list[Item]) -> int:
        """Find the user's last message among the repaired ones, which hold one at least."""
        body = self.fit.transcript.body
        index = max((body[p].index for p in self.fit.required), default=items[-1].index)
        users = [number for number, item in enumerate(items) if item.note.role == USER]
        return next((n for n in reversed(users) if items[n].index <= index), users[-1])


def _last_reply(items: list[Item], start: int) -> int:
    """Find the last assistant's message after `start` that follows another's, or else `start`."""
    for number in range(len(items) - 1, start, -1):
        if items[number].note.role == ASSISTANT != items[number - 1].note.role:
            return number
    return start


def _joined(message: chat.Message, text: str) -> chat.Message:
    """Put text before a user's words, so that the question comes last, or after a result."""
    joined = chat.Message()
    joined.CopyFrom(message)
    if message.parts:
        at = 0 if message.role == USER else len(message.parts)
        joined.parts.insert(at, chat.ContentPart(text=text))
    elif message.role == USER:
        joined.content = f"{text}\n\n{message.content}"
    else:
        joined.content = f"{message.content}\n\n{text}"
    return joined
