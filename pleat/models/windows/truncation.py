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
    CUT_TO_WINDOW = auto()
    CUT = auto()  # To a size that is too small to be the window, or so the usage says.
    UNDER_REPORTED = auto()


@dataclass(slots=True)
class _Seen:
    longest: int = 0  # The longest prompt that was read whole.
    size: int = 0  # The last prompt that seemed cut,
    read: int = 0  # how much of it was read,
    habitual: bool = False  # and whether other prompts lost the same share.


class Truncations:
    """One model's. Tenants are kept apart, since odd text can make usage look short."""

    def __init__(self) -> None:
        self._seen: LRUCache[str, _Seen] = LRUCache(1024)

    def judge(self, tenant: str, sent: Tally, read: int, scale: Scale) -> Reading:
        seen = self._seen.get(tenant) or self._seen.setdefault(tenant, _Seen())
        size = max(1, sum(sent.scripts.values()))
        # A cut to the same size as the last one shows even when little is lost.
        again = read >= SMALLEST_WINDOW and abs(read - seen.read) * 100 <= read
        if read >= (0.9 * scale.total(sent) if again else _fewest_tokens(sent, scale)):
            seen.longest = max(seen.longest, min(read, size))
            if size >= (SMALLEST_WINDOW if seen.habitual else seen.size):
                seen.size, seen.read, seen.habitual = 0, 0, False
            return Reading.WHOLE
        if not (seen.size and 0.8 < (read / size) / (seen.read / seen.size) < 1.25):
            seen.size, seen.read, seen.habitual = size, read, False
        elif seen.habitual or read < SMALLEST_WINDOW or not 0.7 < size / seen.size < 1.4:
            seen.habitual = True
            return Reading.UNDER_REPORTED
        could_be_window = read >= SMALLEST_WINDOW and (again or read * 1.1 >= seen.longest)
        return Reading.CUT_TO_WINDOW if could_be_window else Reading.CUT

    def forget(self, tenant: str) -> None:
        self._seen.pop(tenant, None)


def _fewest_tokens(sent: Tally, scale: Scale) -> float:
    """Return the least that any tokenizer could make of the prompt."""
    plain = max(0, sent.scripts.get(PLAIN, 0) - sent.tools)
    # A high ratio may have come from unusual text, and must not condemn ordinary prompts.
    fewest = 0.6 * min(scale.weigh(Size(plain)), 1.4 * plain)
    return fewest + 0.2 * sum(n for s, n in sent.scripts.items() if s != PLAIN) - _TEMPLATE
