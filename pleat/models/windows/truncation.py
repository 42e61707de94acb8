"""Telling from a reply's usage that the server silently cut the prompt.

A server that cuts reads about the same number of tokens from any long prompt. One that only
under-reports its usage gives about the same share of every prompt.
"""

from dataclasses import dataclass
from enum import Enum, auto

from cachetools import LRUCache

from pleat.models.calibration import Scale
from pleat.models.tokens import PLAIN, Size, Tally

SMALLEST_WINDOW = 512  # No server cuts prompts to less.
_TEMPLATE = 32  # The tokens by which chat templates differ.


class Reading(Enum):
    WHOLE = auto()
    TRUNCATED = auto()
    UNDER_REPORTED = auto()


@dataclass(slots=True)
class _Shortfall:
    size: int
    read: int
    habitual: bool = False


class Truncations:
    """One model's. Tenants are kept apart, since odd text can make usage look short."""

    def __init__(self) -> None:
        self._last: LRUCache[str, _Shortfall] = LRUCache(1024)

    def judge(self, tenant: str, sent: Tally, read: int, scale: Scale) -> Reading:
        size, last = max(1, sum(sent.scripts.values())), self._last.get(tenant)
        cut_again = (
            last is not None
            and read >= SMALLEST_WINDOW
            and abs(read - last.read) * 100 <= read
            and scale.total(sent) > read * 1.1
        )
        if not (cut_again or read < _fewest_tokens(sent, scale)):
            if last and size >= (SMALLEST_WINDOW if last.habitual else last.size):
                del self._last[tenant]
            return Reading.WHOLE
        if last is None or not 0.8 < (read / size) / (last.read / last.size) < 1.25:
            self._last[tenant] = _Shortfall(size, read)
            return Reading.TRUNCATED
        if read < SMALLEST_WINDOW or not 0.7 < size / last.size < 1.4:
            last.habitual = True
        return Reading.UNDER_REPORTED if last.habitual else Reading.TRUNCATED

    def forget(self, tenant: str) -> None:
        self._last.pop(tenant, None)


def _fewest_tokens(sent: Tally, scale: Scale) -> float:
    """Return the least that any tokenizer could make of the prompt."""
    plain = max(0, sent.scripts.get(PLAIN, 0) - sent.tools)
    # A high ratio may have come from unusual text, and must not condemn ordinary prompts.
    fewest = 0.6 * min(scale.weigh(Size(plain)), 1.4 * plain)
    return fewest + 0.2 * sum(n for s, n in sent.scripts.items() if s != PLAIN) - _TEMPLATE
