"""How a window is shared between the prompt and the answer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from context_service.core.transcript import Item
from pleat.errors import PleatError, Reason
from pleat.models.limits import Ceilings, ModelLimits

_LEAST_ANSWER = 32
_DEFAULT_ANSWER = 4096
_BYTES_PER_TOKEN = 5


@dataclass(frozen=True)
class Budget:
    """Sizes in the model's tokens."""

    window: int
    floor: int  # What may not be cut: system messages, tools and the user's last message.
    limit: int  # The most that this prompt may take.
    usual: int  # The same on a turn whose floor is small, so it changes only with the model.
    reserve: int  # Kept free for the answer.
    asked: int | None  # The output limit to send, if any.
    counted_ceilings: Ceilings | None  # On messages, images or bytes, if the model has any.

    @classmethod
    def of(cls, limits: ModelLimits, floor: int, plain_floor: int, asked: int | None) -> "Budget":
        """`plain_floor` is the floor by the tokenizer alone, with no calibration."""
        window, cap = limits.window, limits.max_output or limits.window
        if asked or limits.must_limit_output:
            asked = min(asked or cap, cap)
        wanted = asked or min(window // 8, _DEFAULT_ANSWER, cap)
        if wanted > window // 2:  # Some agents ask for the same large limit in any window.
            wanted = window // 4
        least = min(asked or _LEAST_ANSWER, _LEAST_ANSWER)
        if limits.firm_window and plain_floor + least > limits.firm_window:
            raise PleatError(
                Reason.CONTEXT_FULL,
                f"The system messages, tools and the user's last message take {plain_floor} "
                f"tokens, and the answer needs {least}, but the window is {limits.firm_window}. "
                "Shorten them, or use a model with a larger window.",
            )
        room = window - floor
        if room < least:  # The window or the count is a guess, so the server decides.
            room = (limits.firm_window or plain_floor + 2 * wanted) - plain_floor
        reserve = wanted if asked and wanted <= room else max(min(wanted, room // 2), least)
        ceilings = limits.ceilings
        ceiling = min(ceilings.tokens or window, (ceilings.bytes or 2**40) // _BYTES_PER_TOKEN)
        counted = ceilings if ceilings != Ceilings(tokens=ceilings.tokens) else None
        limit = max(floor, min(window - reserve, ceiling))
        return cls(window, floor, limit, min(window - wanted, ceiling), reserve, asked, counted)

    @property
    def room(self) -> int:
        """What history and the inserts share."""
        return self.limit - self.floor

    @property
    def for_summary(self) -> int:
        return min(max(1000, self.window // 32), 4000, self.room // 4)

    def admits(self, items: Sequence[Item], share: float = 1) -> bool:
        """Whether the messages are within this share of the ceilings that are not in tokens."""
        if not (ceilings := self.counted_ceilings):
            return True
        counts = (
            (len(items), ceilings.messages),
            (sum(item.note.images for item in items), ceilings.images),
            (sum(item.note.bytes for item in items), ceilings.bytes),
        )
        return all(most is None or count <= math.ceil(most * share) for count, most in counts)

    def allowance(self, prompt: int) -> int:
        """Return the output limit for a prompt of this size."""
        if self.asked is None:
            return self.reserve
        if prompt + self.asked <= self.window:
            return self.asked
        # Filling the window to the last token would be rejected whenever our count is a little low.
        return min(self.asked, max(self.reserve, self.window - prompt * 5 // 4 - 256))
