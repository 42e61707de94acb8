"""How a model's own token counts compare with ours, learned from what its server reports.

A report corrects its own conversation at once. For others it is one vote: a tenant's ratio is the
median of its conversations' votes, and the model's is the median of its tenants' ratios. So neither
one odd chat nor one busy tenant can move it.
"""

import math
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from cachetools import LRUCache

from pleat.models.tokens import PLAIN, Size, Tally

MAX_RATIO = 4.0
_MIN_RATIO = 0.25
_MIN_SAMPLE = 64  # Below this, a chat template's fixed tokens drown the ratio.
_MIN_VOTE = 200  # Below this, they still skew it too much for other conversations.
_MAX_LONE_VOTE = 1.75  # Tokenizers differ by this much on ordinary text. More may be odd text.
_MARGIN = 1.02  # Prompts in one script still differ a little.
_VOTERS = 15
_MAX_SCRIPTS = 32
_OPAQUE = "opaque"  # Media and hidden reasoning, whose size we only guess. No script has this name.
_MAX_OPAQUE_RATIO = 100.0

Ratios = dict[str, float]
K = TypeVar("K")
V = TypeVar("V")


class Scale:
    """Turns our counts into the model's. A snapshot, so that one fit sees one set of ratios."""

    def __init__(self, ratios: Ratios | None = None) -> None:
        self._ratios = ratios or {}
        self._unseen = max(1.0, self._ratios.get(PLAIN, 1.0))
        self._opaque = self._ratios.get(_OPAQUE, 1.0)

    def weigh(self, size: Size) -> int:
        ratio = self._ratios.get(size.script, self._unseen)
        return math.ceil(size.tokens * ratio + size.opaque * self._opaque)

    def total(self, tally: Tally) -> int:
        return sum(map(self.weigh, tally.sizes()))

    def at_least(self, ratio: float) -> "Scale":
        ratios = {PLAIN: 1.0, _OPAQUE: 1.0} | self._ratios
        return Scale({script: max(own, ratio) for script, own in ratios.items()})

    def most_tokens_in(self, window: int) -> int:
        """Return the most of our tokens that the window could hold, in any script."""
        return math.ceil(window / min([1.0, *self._ratios.values()]))


class Conversation(NamedTuple):
    tenant: str
    digest: int  # Of the user and the conversation's key.


@dataclass(slots=True)
class _Poll:
    """The latest vote of each recent voter, by script."""

    votes: dict[str, dict[Hashable, float]] = field(default_factory=dict)

    def cast(self, script: str, voter: Hashable, ratio: float) -> Collection[float]:
        votes = _put(self.votes, script, self.votes.get(script, {}), _MAX_SCRIPTS)
        _put(votes, voter, ratio, _VOTERS)
        return votes.values()


@dataclass(slots=True)
class _Tenant:
    poll: _Poll = field(default_factory=_Poll)
    ratios: Ratios = field(default_factory=dict)


class Calibration:
    """One model's ratios, by script. They live in memory, since a few calls restore them."""

    def __init__(self) -> None:
        self._poll = _Poll()
        self._shared: Ratios = {}
        self._tenants: LRUCache[str, _Tenant] = LRUCache(1024)
        self._own: LRUCache[Conversation, Ratios] = LRUCache(10_000)

    def scale(self, conversation: Conversation) -> Scale:
        tenant = self._tenants.get(conversation.tenant)
        ratios = self._shared | (tenant.ratios if tenant else {}) | self._own.get(conversation, {})
        return Scale({s: r * _MARGIN if r != 1 else r for s, r in ratios.items()})

    def observe(
        self, conversation: Conversation, sent: Tally, read: int, *, reported: bool = False
    ) -> None:
        """Learn from the server's count of a prompt. What a caller reported stays in its tenant."""
        script, count = _blamed(sent)
        if count < _MIN_SAMPLE:
            return
        scale = self.scale(conversation)
        blamed = Size(0, PLAIN, count) if script == _OPAQUE else Size(count, script)
        ratio = max((read - scale.total(sent) + scale.weigh(blamed)) / count, _MIN_RATIO)
        if script == _OPAQUE:
            ratio = min(ratio, _MAX_OPAQUE_RATIO)
        elif ratio > MAX_RATIO and not sent.opaque:
            return  # No tokenizer counts like that, so the report is wrong.
        else:  # In a short prompt, a high ratio is more likely a template's preamble.
            ratio = min(ratio, 1.7 + count / 500, MAX_RATIO)
        _put(self._own.setdefault(conversation, {}), script, ratio, _MAX_SCRIPTS)
        if script != _OPAQUE and count >= _MIN_VOTE:
            self._vote(conversation, script, ratio, reported)

    def forget(self, tenant: str) -> None:
        self._tenants.pop(tenant, None)
        for conversation in [each for each in self._own if each.tenant == tenant]:
            del self._own[conversation]
        for votes in self._poll.votes.values():
            votes.pop(tenant, None)

    def _vote(self, conversation: Conversation, script: str, ratio: float, reported: bool) -> None:
        tenant = self._tenants.get(conversation.tenant)
        if tenant is None:
            tenant = self._tenants[conversation.tenant] = _Tenant()
        votes = tenant.poll.cast(script, conversation.digest, ratio)
        if not reported:
            tenants = self._poll.cast(script, conversation.tenant, _median(votes, 1.0))
            if len(tenants) > 1:
                _put(self._shared, script, _median([*tenants, 1.0], 1.0), _MAX_SCRIPTS)
        usual = self._shared.get(script, 1.0)
        if len(votes) > 1:
            _put(tenant.ratios, script, _median([*votes, usual], usual), _MAX_SCRIPTS)
        elif script not in self._shared and 1 <= ratio <= _MAX_LONE_VOTE:
            _put(tenant.ratios, script, ratio, _MAX_SCRIPTS)  # Nothing better is known yet.
        else:
            tenant.ratios.pop(script, None)


def _blamed(sent: Tally) -> tuple[str, int]:
    """Choose the part of a prompt that explains a wrong count, and return it with its size.

    Guessed sizes and other scripts take the blame as soon as they could skew the plain ratio.
    """
    total = sum(sent.scripts.values())
    if sent.opaque * 10 > total:
        return _OPAQUE, sent.opaque
    others = {s: n for s, n in sent.scripts.items() if s != PLAIN and n * 20 > total}
    script = max(others, key=others.__getitem__, default=PLAIN)
    return script, sent.scripts.get(script, 0)


def _median(votes: Collection[float], usual: float) -> float:
    """Return the middle vote or, of two, the one nearer to `usual`. So a tie changes little."""
    ranked = sorted(votes)
    middle = ranked[(len(ranked) - 1) // 2], ranked[len(ranked) // 2]
    return min(middle, key=lambda vote: abs(vote - usual))


def _put(recent: dict[K, V], key: K, value: V, most: int) -> V:
    """Make an entry the newest, and drop the oldest past `most`."""
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > most:
        del recent[next(iter(recent))]
    return value
