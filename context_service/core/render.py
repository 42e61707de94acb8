"""Turns a layout into the messages to send, and measures them."""

from collections.abc import Sequence
from dataclasses import dataclass

from context_service.core.checkpoint import Layout
from context_service.core.fit import Fit
from context_service.core.inserts import INSERTS
from context_service.core.inserts.insert import Block, Place
from context_service.core.repair import Repairs, repair
from context_service.core.transcript import TOOL, USER, Item
from pleat.chat.v1 import chat_pb2 as chat
from pleat.models.tokens import Size, Tally

# Follows the prefix's inserts, and keeps the user's next message a turn of its own.
_ACKNOWLEDGEMENT = chat.Message(role=chat.ROLE_ASSISTANT, content="Noted.")
_JOINT = 4  # Tokens that joining a block to a message may add.


@dataclass
class Draft:
    """A prompt. Blocks outside the prefix are joined to their messages only in `messages()`."""

    layout: Layout
    items: list[Item]
    repairs: Repairs
    blocks: list[tuple[Place, Block]]
    tally: Tally
    tokens: int
    shortened: list[int]  # Positions.


class Renderer:
    def __init__(self, fit: Fit) -> None:
        self.fit = fit
        inserts = [insert(fit) for insert in INSERTS]
        self.prefix_inserts = [each for each in inserts if each.place is Place.PREFIX]
        self.late_inserts = [each for each in inserts if each.place is not Place.PREFIX]

    def draft(self, layout: Layout, limit: int | None) -> Draft | None:
        """Render the layout's messages and prefix. Return None if they are over the `limit`."""
        fit, transcript, caps = self.fit, self.fit.transcript, layout.caps
        body, sizes, shortened, plain = [], [], [], 0
        most = fit.limits.scale.most_tokens_in(2**31 if limit is None else limit)
        # Newest first, so that a history of many windows is never counted whole.
        for position in reversed([*layout.pinned, *range(layout.cut, len(transcript))]):
            item = transcript.body[position]
            if position in caps:
                item = fit.item(position, caps[position], layout.length)
                if item.rewritten is not None:
                    shortened.append(position)
            sizes.append(size := fit.size(item))
            plain += size.tokens
            if plain > most:
                return None
            body.append(item)
        body.reverse()
        blocks = [(Place.PREFIX, insert.block(layout, body, 0)) for insert in self.prefix_inserts]
        opening = self._opening("\n".join(block.text for _, block in blocks if block.text), body)
        items, repairs = repair(fit, transcript.system, opening + body)
        if repairs:
            sizes = list(map(fit.size, items))
        else:
            sizes += map(fit.size, transcript.system + opening)
        tools = fit.tools.size or Size(0)
        tally = Tally.of([tools, *sizes], tools.tokens)
        tokens = fit.limits.scale.total(tally)
        if limit is not None and (tokens > limit or not fit.budget.admits(items)):
            return None
        return Draft(layout, items, repairs, blocks, tally, tokens, shortened[::-1])

    def reserved(self, layout: Layout) -> int:
        """Count the tokens that the inserts outside the prefix can count on."""
        return sum(insert.share(layout) for insert in self.late_inserts)

    def finish(self, draft: Draft) -> Draft:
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
        return draft

    def messages(self, draft: Draft) -> tuple[Sequence[chat.Message], int]:
        """Return the messages to send, and how many of them the next turn's prompt will repeat."""
        items, transcript = draft.items, self.fit.transcript
        changed = draft.layout.hides or draft.repairs or any(b.text for _, b in draft.blocks)
        if not (changed or transcript.cleared):
            return transcript.messages, len(items)
        messages, last = list(map(transcript.message, items)), len(items) - 1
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
