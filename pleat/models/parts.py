"""Asking a model about a text that may be longer than its window."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from pleat.chat.v1 import chat_pb2 as chat
from pleat.errors import PleatError, Reason
from pleat.models.interface import Purpose, Rejected, RejectionKind, Reply, Request
from pleat.models.model import Model
from pleat.models.tokens import Tally

_MAX_REFUSALS = 8
_FILL = 0.9  # Leaves room for the chat template, and for our count being a little low.


class PartReader:
    """One job's questions to one model. Each refusal makes the next part smaller.

    The caller loops: size a part to `room()`, `ask`, and size it again when that gives None.
    """

    def __init__(self, model: Model, scope: chat.Scope, purpose: Purpose) -> None:
        self.costs: list[chat.Cost] = []
        self._model = model
        self._scope = scope
        self._purpose: Purpose = purpose
        self._scale = model.calibration.scale(scope.tenant)
        self._ceiling: int | None = None
        self._max_output: int | None = None
        self._refusals = 0

    async def room(self) -> int:
        """The tokens that a prompt and its answer may take together."""
        window = await self._model.window(self._scope.tenant)
        self._scale = self._model.calibration.scale(self._scope.tenant)
        self._max_output = self._max_output or window.max_output
        return int(min(window.tokens, self._ceiling or window.tokens) * _FILL)

    def count(self, text: str) -> int:
        """The model's count of a text. Blocks, so a long one belongs in a thread."""
        return self._scale.weigh(self._model.tokenizer.size(text))

    def head(self, text: str, tokens: int) -> str:
        """A start of the text that has at most `tokens`, and one character at least."""
        head = text[: max(1, tokens) * 8]
        while len(head) > 1 and (count := self.count(head)) > tokens:
            head = head[: max(1, int(len(head) * tokens / count * 0.97))]
        return head

    async def ask(
        self, messages: Sequence[chat.Message], params: Mapping[str, Any], max_output_tokens: int
    ) -> Reply | None:
        """The reply, or None when the server refused the size or read only part of the prompt."""
        model = self._model
        output = min(max_output_tokens, self._max_output or max_output_tokens)
        sent = await asyncio.to_thread(Tally.of, map(model.tokenizer.message_size, messages))
        try:
            reply = await model.complete(
                Request(messages, self._scope, self._purpose, (), params, output)
            )
        except Rejected as error:
            if not error.rejection.curable or self._refusals >= _MAX_REFUSALS:
                raise
            await model.learn(error.rejection)
            model.calibration.observe(sent, error.rejection.prompt_tokens or 0, refused=True)
            if error.rejection.kind is RejectionKind.OUTPUT_LIMIT:
                self._max_output = max(
                    1, min(error.rejection.max_output or output // 2, output - 1)
                )
                self._refusals += 1
            else:
                await self._shrink(sent, output)
            return None
        if reply.cost is None:
            return reply
        self.costs.append(reply.cost)
        read = reply.cost.usage.input_tokens
        if not model.calibration.truncated(sent, read):
            model.calibration.observe(sent, read)
            return reply
        if self._refusals >= _MAX_REFUSALS:
            raise PleatError(
                Reason.CONTEXT_FULL,
                f"The server of {model.name} silently reads only {read} tokens of a prompt. "
                "Set the model's window in the settings.",
            )
        self._refusals += 1
        self._ceiling = read
        return None

    async def _shrink(self, sent: Tally, output: int) -> None:
        self._refusals += 1
        room = await self.room()
        refused = self._scale.total(sent) + output
        if room >= refused * _FILL:  # Nothing that was learned explains the refusal.
            self._ceiling = refused // 2
