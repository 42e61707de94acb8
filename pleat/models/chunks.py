"""Asking a model about a text that may be longer than its window, one chunk at a time."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from msgspec import structs

from pleat.chat.v1 import chat_pb2 as chat
from pleat.errors import PleatError, Reason
from pleat.models.calibration import Scale
from pleat.models.interface import Purpose, Rejected, Reply, Request
from pleat.models.limits import Attempt, Sent, least
from pleat.models.model import Model
from pleat.models.thinking import split_unopened
from pleat.models.tokens import Size, Tally
from pleat.models.windows.truncation import SMALLEST_WINDOW
from pleat.threads import Threads

_FILL = 0.9  # Leaves room for the chat template, and for our count being a little low.
_SMALL_ROOM = 2048  # Enough for instructions, a short chunk and its answer.
_MAX_TRUNCATIONS = 4


class ChunkReader:
    """One job's questions to one model. Each rejection makes the next chunk smaller.

    The caller loops: size a chunk to `room()`, `ask`, and size it again when that gives None.
    """

    def __init__(self, model: Model, scope: chat.Scope, purpose: Purpose, threads: Threads) -> None:
        self.costs: list[chat.Cost] = []
        self._model = model
        self._scope = scope
        self._purpose: Purpose = purpose
        self._threads = threads
        self._key = secrets.token_hex(8)  # A job's counts are its own, as a conversation's are.
        self._attempt = Attempt()
        self._scale = Scale()
        self._max_output: int | None = None
        self._truncations = 0
        self._cut_to: int | None = None  # What the server read of a prompt that it truncated.

    async def room(self, needed: int = _SMALL_ROOM) -> int:
        """Return the tokens that a prompt and its answer may take together.

        It is below `needed` only if a firm window, or a rejection of this job, says so.
        """
        attempt = self._attempt
        limits = await self._model.limits(self._scope, self._key, attempt, None)
        self._scale, self._max_output = limits.scale, limits.max_output
        if firm := limits.firm_window:  # Only the plain count may rule a prompt out.
            needed = min(needed, int(max(firm, limits.scale.weigh(Size(firm))) * _FILL))
        room = max(int(limits.window * _FILL), needed)
        shown = least(attempt.window, attempt.ceilings.tokens, self._cut_to)
        if attempt.ratio:  # The count is the server's own, so the window binds it.
            shown = least(shown, firm)
        return min(room, int(shown * _FILL)) if shown else room

    def count(self, text: str) -> int:
        """Return the model's count of a text. It blocks, so a long one belongs in a thread."""
        return self._scale.weigh(self._model.tokenizer.size(text))

    def head(self, text: str, tokens: int) -> str:
        """Return a start of the text that has at most `tokens`, and one character at least."""
        head = text[: max(1, tokens) * 8]
        while len(head) > 1 and (count := self.count(head)) > tokens:
            head = head[: max(1, int(len(head) * tokens / count * 0.97))]
        return head

    async def ask(
        self, messages: Sequence[chat.Message], params: Mapping[str, Any], max_output_tokens: int
    ) -> Reply | None:
        """Return the reply, or None if the server rejected the size or read only a part."""
        model, scope, attempt = self._model, self._scope, self._attempt
        output = min(max_output_tokens, self._max_output or max_output_tokens)
        sizes = map(model.tokenizer.message_size, messages)
        tally = await self._threads.run(scope, lambda: Tally.of(sizes))
        size = self._scale.total(tally)
        sent = Sent(tally=tally, floor=min(size // 2, SMALLEST_WINDOW), output=output, limited=True)
        try:
            reply = await model.complete(
                Request(messages, scope, self._purpose, (), params, output)
            )
        except Rejected as error:
            if not error.rejection.curable:
                raise
            self._attempt = await model.rejected(scope, self._key, attempt, sent, error.rejection)
            return None
        usage = reply.cost.usage if reply.cost else None
        if reply.cost:
            self.costs.append(reply.cost)
        if await model.accepted(scope, self._key, attempt, sent, usage) and usage:
            self._shrink(size, usage.input_tokens)
            return None
        if usage and usage.input_tokens < size * 0.6:
            self._cut_to = None  # This server's usage is always low, so it had cut nothing.
        # The next chunk keeps the limits that were found, and gets its own attempts.
        self._attempt, self._truncations = structs.replace(attempt, number=1), 0
        return _without_reasoning(reply, messages)

    def _shrink(self, size: int, read: int) -> None:
        """Make the next chunk smaller after a truncation, which may be only a wrong usage."""
        self._truncations += 1
        if self._truncations > _MAX_TRUNCATIONS:
            raise PleatError(
                Reason.CONTEXT_FULL,
                f"The server of {self._model.name} silently reads only {read} tokens of a prompt. "
                "Set the model's window in the settings.",
            )
        if read >= SMALLEST_WINDOW:
            doubt = min(size // 2, _SMALL_ROOM) if self._truncations == 1 else 0
            self._cut_to = max(read, doubt)


def _without_reasoning(reply: Reply, prompt: Sequence[chat.Message]) -> Reply:
    thought, answer = split_unopened(reply.message.content, [each.content for each in prompt])
    if answer == reply.message.content:
        return reply
    reply.message.content = answer
    return replace(reply, reasoning=reply.reasoning + thought)
