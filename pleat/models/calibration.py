"""How a model's own token counts compare with ours, learned from what its server reports."""

import math
from typing import NamedTuple

from cachetools import LRUCache

from pleat.models.tokens import PLAIN, Size, Tally

_MIN_SAMPLE = 64  # Below this, a chat template's fixed tokens drown the ratio.
_MEMORY = 30_000  # Tokens of past prompts that a new one is weighed against, at most.
_MIN_RATIO = 0.25
MAX_RATIO = 4.0
_MARGIN = 1.02  # Prompts in one script still differ a little.


class Scale:
    """Turns our counts into the model's. A snapshot, so that one fit sees one set of ratios."""

    def __init__(self, ratios: dict[str, float] | None = None) -> None:
        self._ratios = ratios or {}
        self._unseen = max(1.0, self._ratios.get(PLAIN, 1.0))

    def weigh(self, size: Size) -> int:
        return math.ceil(size.tokens * self._ratios.get(size.script, self._unseen)) + size.opaque

    def total(self, tally: Tally) -> int:
        return sum(map(self.weigh, tally.sizes()))

    def times(self, factor: float) -> "Scale":
        ratios = {PLAIN: 1.0} | self._ratios
        return Scale({script: ratio * factor for script, ratio in ratios.items()})

    def most_tokens_in(self, window: int) -> int:
        """The most of our tokens that the window could hold, in any script."""
        return math.ceil(window / min([1.0, *self._ratios.values()]))


class _Ratio(NamedTuple):
    value: float
    weight: int


class Calibration:
    """One model's ratios, by script. What a caller reports is kept under its `tenant`."""

    def __init__(self) -> None:
        self._ratios: LRUCache[str | None, dict[str, _Ratio]] = LRUCache(1024)

    def scale(self, tenant: str | None) -> Scale:
        ratios = self._ratios.get(None, {}) | self._ratios.get(tenant, {})
        return Scale({s: r.value * (_MARGIN if r.value != 1 else 1) for s, r in ratios.items()})

    def truncated(self, sent: Tally, read: int, tenant: str | None = None) -> bool:
        """Whether the server read far less than any tokenizer could make of the prompt."""
        scale = self.scale(tenant)
        plain = max(0, sent.scripts.get(PLAIN, 0) - sent.tools)
        # A high ratio may have come from unusual text, and must not condemn ordinary prompts.
        least = 0.6 * min(scale.weigh(Size(plain)), 1.4 * plain)
        least += 0.2 * sum(n for script, n in sent.scripts.items() if script != PLAIN)
        return 0 < read < least - _MIN_SAMPLE / 2

    def observe(
        self, sent: Tally, read: int, tenant: str | None = None, *, refused: bool = False
    ) -> None:
        """Learn from the server's count of a prompt. A refusal's count may be a lower bound."""
        total = sum(sent.scripts.values())
        if total < _MIN_SAMPLE or sent.opaque * 10 > total or read <= 0:
            return
        if self.truncated(sent, read, tenant):
            return
        # Another script takes the blame as soon as it could skew the plain ratio.
        others = {s: n for s, n in sent.scripts.items() if s != PLAIN and n * 20 > total}
        script = max(others, key=others.__getitem__, default=PLAIN)
        count = sent.scripts.get(script, 0)
        if count < _MIN_SAMPLE:
            return
        scale = self.scale(tenant)
        rest = sum(scale.weigh(Size(n, s)) for s, n in sent.scripts.items() if s != script)
        # In a short prompt, a high ratio is more likely a template's preamble than the tokenizer.
        most = min(1.7 + count / 500, MAX_RATIO)
        seen = min(max((read - rest) / count, _MIN_RATIO), most)
        ratios = self._ratios.setdefault(tenant, {})
        old = ratios.get(script, _Ratio(seen, 0))
        if not refused:
            weight = old.weight + count
            value = old.value + (seen - old.value) * count / weight
            ratios[script] = _Ratio(value, min(weight, _MEMORY))
        elif seen * count > scale.weigh(Size(count, script)):
            ratios[script] = _Ratio(seen, min(count, _MEMORY))

    def forget(self, tenant: str) -> None:
        self._ratios.pop(tenant, None)
