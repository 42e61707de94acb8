"""Asks the model until it gives an answer that can be read."""

import asyncio
import re
from collections.abc import MutableMapping, Sequence
from dataclasses import replace
from typing import Any

from distill_service.answers import Unusable, allowance, items_of, items_within
from distill_service.prompt import Prompt
from distill_service.reading import Part, Place, line, next_part
from distill_service.record import Record
from distill_service.transcript import Turn
from pleat.chat.v1 import chat_pb2 as chat
from pleat.errors import PleatError, Reason
from pleat.models.interface import Rejected, Reply
from pleat.models.parts import PartReader

_MIN_TOKENS = 48  # Of a part, and of an answer.
_ABOUT_FORMAT = re.compile(r"response.format|schema|grammar|structured", re.IGNORECASE)


async def ask_once(reader: PartReader, prompt: str, cap: int, record: Record) -> list[Any]:
    """The items of the answer to a caller's own prompt, which can be neither cut nor reworded."""
    messages = [chat.Message(role=chat.ROLE_USER, content=prompt)]
    while True:
        room = await reader.room()
        size = await asyncio.to_thread(reader.count, prompt)
        if room - size < _MIN_TOKENS:
            raise PleatError(
                Reason.CONTEXT_FULL,
                f"The prompt has {size} tokens, and {record.model} has {room} for it and the "
                "answer. Shorten it, or use Propose, which reads in parts.",
            )
        output = min(allowance(cap), room - size)
        if reply := await reader.ask(messages, {"temperature": 0}, output):
            return _items(reply, record, wrapped=False)


def _items(reply: Reply, record: Record, *, wrapped: bool) -> list[Any]:
    try:
        items = items_of(reply, wrapped=wrapped)
    except Unusable as error:
        record.unusable[error.cause] += 1
        raise
    record.answers += 1
    return items


class Asker:
    """Asks about one part after another.

    `unstructured` names the models whose servers have refused structured output.
    """

    def __init__(
        self,
        reader: PartReader,
        prompt: Prompt,
        record: Record,
        unstructured: MutableMapping[str, bool],
    ) -> None:
        self._reader = reader
        self._prompt = prompt
        self._record = record
        self._unstructured = unstructured
        self._wrapped = record.model not in unstructured

    async def ask(
        self, turns: Sequence[Turn], start: Place, known: Sequence[str]
    ) -> tuple[Part, list[Any]]:
        """An answer that was cut off is asked for once more, with more room or for fewer items."""
        roomy = fell_back = False
        while True:
            room = await self._reader.room()
            output = allowance(self._prompt.most)
            output = min(output * 4, room // 2) if roomy else min(output, room // 4)
            most = min(self._prompt.most, items_within(output)) if roomy else self._prompt.most
            prompt = replace(self._prompt, most=most)
            facts, part = await asyncio.to_thread(self._cut, turns, start, known, room - output)
            messages = prompt.messages(facts, map(line, part.shown), wrapped=self._wrapped)
            params: dict[str, Any] = {"temperature": 0}
            if self._wrapped:
                shown = part.shown[0].index, part.shown[-1].index
                params["response_format"] = prompt.response_format(*shown)
            try:
                if reply := await self._reader.ask(messages, params, output):
                    if fell_back:
                        self._unstructured[self._record.model] = True
                    return part, _items(reply, self._record, wrapped=self._wrapped)
            except Rejected as error:
                rejected = error.reason is Reason.MODEL_REJECTED
                if not self._wrapped or not (rejected or _ABOUT_FORMAT.search(error.message)):
                    raise
                self._wrapped, fell_back = False, True
            except Unusable as error:
                if roomy or error.cause != "cut_off":
                    raise
                roomy = True

    def _cut(
        self, turns: Sequence[Turn], start: Place, known: Sequence[str], tokens: int
    ) -> tuple[list[str], Part]:
        count = self._reader.count
        fixed = sum(count(m.content) for m in self._prompt.messages([" "], [], wrapped=True))
        if tokens - fixed < _MIN_TOKENS:
            raise PleatError(
                Reason.CONTEXT_FULL,
                f"The instructions take {fixed} of the {tokens} tokens that {self._record.model} "
                "has for a prompt. Shorten them, or use a model with a larger window.",
            )
        tokens -= fixed
        facts, spent = [], 0
        for fact in known:
            if spent + (cost := count(fact) + 1) <= tokens // 4:
                facts.append(fact)
                spent += cost
        return facts, next_part(turns, start, self._reader, tokens - spent)
