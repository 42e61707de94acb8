"""How a window is shared between the prompt and the answer."""

from dataclasses import dataclass

from context_service.attempts import Attempt
from pleat.errors import PleatError, Reason
from pleat.models.interface import Window

_LEAST_ANSWER = 32
_DEFAULT_ANSWER = 4096


@dataclass(frozen=True)
class Budget:
    """Sizes in the model's tokens. `base` is what may not be cut."""

    window: int
    base: int
    usual: int  # The prompt's share of the window, refusals aside.
    limit: int  # What this attempt may take,
    target: int  # and what it aims for: lower when a refusal named no sizes.
    reserve: int
    asked: int | None  # The caller's output limit.
    refused: bool  # Whether the prompt must be smaller than the last attempt's.

    @classmethod
    def of(cls, window: Window, base: int, asked: int | None, attempt: Attempt) -> "Budget":
        size = window.tokens
        limits = [n for n in (asked, attempt.max_output) if n]
        cap = window.max_output or size
        asked = min(*limits, cap) if limits else None
        wanted = min(asked, size // 2) if asked else min(size // 8, _DEFAULT_ANSWER, cap)
        room = size - base
        least = min(asked or _LEAST_ANSWER, _LEAST_ANSWER)
        if room < least:
            raise PleatError(
                Reason.CONTEXT_FULL,
                f"The system messages, tools, facts and the user's request take {base} tokens, "
                f"and the answer needs {least}, but the window is {size}. "
                "Shorten them, or use a model with a larger window.",
            )
        reserve = wanted if asked and wanted <= room else max(min(wanted, room // 2), least)
        limit = target = size - reserve
        # A prompt that fits the new numbers was refused for its allowance, and can stay as it is.
        refused = attempt.share < 1 or attempt.refused > limit
        if refused:
            limit = min(limit, attempt.refused - 1)
            target = min(limit, base + int((attempt.refused - base) * attempt.share))
        if limit < base:
            raise PleatError(
                Reason.CONTEXT_FULL,
                f"The model server refused {attempt.refused} tokens, though the window should be "
                f"{size}, and nothing more may be cut. Shorten the system messages, tools or "
                "request, or correct the model's window in the settings.",
            )
        return cls(size, base, size - wanted, limit, target, reserve, asked, refused)

    @property
    def room(self) -> int:
        """What history, summary, details and excerpts share."""
        return self.target - self.base

    @property
    def for_summary(self) -> int:
        most = min(max(1000, self.window // 32), 4000)
        return min(most, (self.window - self.reserve - self.base) // 4, self.limit - self.base)

    @property
    def for_details(self) -> int:
        return min(self.room * 2 // 5, max(800, self.window // 40), 2000)

    def allowance(self, prompt: int) -> int:
        """The output limit for a prompt of this size."""
        if self.asked is None:
            return self.reserve
        if prompt + self.asked <= self.window:
            return self.asked
        # Filling the window to the last token would be refused whenever our count is a little low.
        return min(self.asked, max(self.reserve, self.window - prompt * 5 // 4 - 256))
