"""Asks a model for facts, until it gives an answer that the filter can read."""

import re
from collections.abc import Awaitable, Callable, MutableMapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from distill_service.core.chunks import Chunk, Position, next_chunk
from distill_service.core.matching import Matcher
from distill_service.core.prompts import WRAPPER, Prompt, known_line
from distill_service.core.transcript import Turn
from distill_service.distiller import UnusableAnswer, parse
from distill_service.record import Record
from pleat.chat.v1 import chat_pb2 as chat
from pleat.errors import PleatError, Reason
from pleat.models.chunks import ChunkReader
from pleat.models.interface import Rejected, Reply

Run = Callable[[Callable[[], Any]], Awaitable[Any]]  # Runs slow work in a thread of the scope.

CAUSES = {
    "cut_off": "it was cut off by the output limit",
    "only_reasoning": "its content is empty, and all of its text is reasoning",
    "empty": "it is empty",
    "not_an_array": "it is not a JSON array",
}
TOKENS_TO_THINK = 1000  # A reasoning model spends its output allowance before it answers.
_TOKENS_PER_ITEM = 200
_MIN_TOKENS = 48  # Of a chunk, and of an answer.
_MIN_CHUNK = 600  # Tokens to ask for, even if a window that is only a guess has no room for them.
_ABOUT_FORMAT = re.compile(r"response.format|schema|grammar|structured", re.IGNORECASE)


async def ask_whole(
    reader: ChunkReader, run: Run, messages: Sequence[chat.Message], output: int
) -> Reply:
    """Ask with a prompt that cannot be cut. Only the answer's room can shrink."""
    while True:
        await reader.room()  # Brings the count up to date.
        size = await run(lambda: sum(reader.count(message.content) for message in messages))
        if (room := await reader.room(size + output)) - size < _MIN_TOKENS:
            break
        if reply := await reader.ask(messages, {"temperature": 0}, min(output, room - size)):
            return reply
    raise PleatError(
        Reason.CONTEXT_FULL,
        f"The prompt has {size} tokens, and the model has {room} for it and the answer. "
        "Shorten it, or use Propose, which reads in chunks.",
    )


def allowance(items: int) -> int:
    """Return the output tokens that an answer of so many items may need."""
    return TOKENS_TO_THINK + items * _TOKENS_PER_ITEM


def items_of(reply: Reply, record: Record, *, wrapped: bool) -> list[Any]:
    """Return an answer's items. With `wrapped`, remove the object and nulls that we asked for."""
    try:
        items = parse(reply.message.content)
    except UnusableAnswer:
        items = None
    if wrapped and isinstance(items, dict) and items.keys() == {WRAPPER}:
        items = items[WRAPPER]
    if reply.finish_reason == "length":
        cause = "cut_off"
    elif isinstance(items, list):
        record.answers += 1
        return [_without_nulls(item) for item in items] if wrapped else items
    elif reply.message.content.strip():
        cause = "not_an_array"
    else:
        cause = "only_reasoning" if reply.reasoning else "empty"
    record.unusable[cause] += 1
    message = f"The answer of {record.model} is unusable: {CAUSES[cause]}."
    raise PleatError(Reason.UNUSABLE_ANSWER, f"{message} Try again, or another model.")


def _without_nulls(item: Any) -> Any:
    if not isinstance(item, dict):
        return item
    return {k: v for k, v in item.items() if v is not None or k not in ("confidence", "turns")}


@dataclass(frozen=True)
class Extractor:
    """Asks about one chunk of a conversation after another."""

    reader: ChunkReader
    run: Run
    prompt: Prompt
    record: Record
    unstructured: MutableMapping[str, bool]  # Models whose servers reject structured output.

    async def ask(
        self, turns: Sequence[Turn], start: Position, matcher: Matcher
    ) -> tuple[Chunk, list[Any]]:
        """Return the next chunk and its items. An answer that is cut off is asked for once more."""
        wrapped = tried_schema = self.record.model not in self.unstructured
        prompt, again = self.prompt, False
        while True:
            await self.reader.room()  # Brings the count up to date.
            room = await self.reader.room(2 * (self._fixed() + _MIN_CHUNK))
            output = min(allowance(self.prompt.most), room // 4)
            if again:  # With more room, and for no more short items than that holds.
                output = min(allowance(self.prompt.most) * 4, room // 2)
                prompt = replace(
                    prompt, most=min(prompt.most, max(1, output * 2 // _TOKENS_PER_ITEM))
                )
            cut = partial(self._cut, turns, start, matcher, room - output)
            known, chunk = await self.run(cut)
            messages = prompt.messages(known, (turn.line for turn in chunk.shown), wrapped=wrapped)
            params: dict[str, Any] = {"temperature": 0}
            if wrapped:
                shown = chunk.shown[0].index, chunk.shown[-1].index
                params["response_format"] = prompt.response_format(*shown)
            try:
                reply = await self.reader.ask(messages, params, output)
            except Rejected as error:
                rejected = error.reason is Reason.MODEL_REJECTED
                if not wrapped or not (rejected or _ABOUT_FORMAT.search(error.message)):
                    raise
                reply, wrapped = None, False
            if not reply:
                continue
            if tried_schema and not wrapped:
                self.unstructured[self.record.model] = True
            if again or reply.finish_reason != "length":
                return chunk, items_of(reply, self.record, wrapped=wrapped)
            self.record.unusable["cut_off"] += 1
            again = True

    def _cut(
        self, turns: Sequence[Turn], start: Position, matcher: Matcher, room: int
    ) -> tuple[list[str], Chunk]:
        """Share a prompt's room between known facts, which get up to a quarter, and a chunk."""
        count, fixed = self.reader.count, self._fixed()
        if room - fixed < _MIN_TOKENS:
            raise PleatError(
                Reason.CONTEXT_FULL,
                f"The instructions take {fixed} of the {room} tokens that {self.record.model} "
                "has for a prompt. Shorten them, or use a model with a larger window.",
            )
        room -= fixed
        chunk = next_chunk(turns, start, self.reader, room)
        lines, spent = [], 0
        for known in matcher.to_show(chunk.shown):
            line = known_line(known.name, known.value)
            if spent + (cost := count(line) + 1) <= room // 4:
                lines.append(line)
                spent += cost
        return lines, next_chunk(turns, start, self.reader, room - spent) if spent else chunk

    def _fixed(self) -> int:
        """Return the tokens of a prompt with nothing in it."""
        empty = self.prompt.messages([" "], [], wrapped=True)
        return sum(self.reader.count(message.content) for message in empty)
