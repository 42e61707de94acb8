"""Notices a gateway that drops its own oldest messages on every turn.

No summary ever matches such a chat, so each turn would pay for a whole new fold. The chat is known
again by the messages at which its last fold ended, since it may have no id.
"""

import time
from typing import NamedTuple

from cachetools import TTLCache

from context_service.conversation import Conversation

_SECONDS = 600
_STRIKES = 3
_RUN = 4  # Messages that are enough to know a chat by.
_LOOK_BACK = 400


class _Streak(NamedTuple):
    position: int
    strikes: int
    since: float


class SlidingChats:
    def __init__(self) -> None:
        self._streaks: TTLCache[int, _Streak] = TTLCache(50_000, _SECONDS)

    def suspects(self, conversation: Conversation, covers: int) -> bool:
        """Whether this chat has had too many folds from its start of late."""
        streak = self._find(conversation, covers)
        if streak.strikes < _STRIKES:
            return False
        self._streaks[_name(conversation, covers)] = streak
        return True

    def note_fold(self, conversation: Conversation, covers: int) -> None:
        self._streaks[_name(conversation, covers)] = self._find(conversation, covers)

    def _find(self, conversation: Conversation, covers: int) -> _Streak:
        now, end = time.monotonic(), len(conversation.transcript)
        for position in range(end, max(end - _LOOK_BACK, 0), -1):
            last = self._streaks.get(_name(conversation, position))
            if last and now - last.since < _SECONDS:
                # A person edits in place. Only a program moves every message forward.
                slid = position < last.position
                return _Streak(covers, last.strikes + slid, last.since)
        return _Streak(covers, 0, now)


def _name(conversation: Conversation, end: int) -> int:
    run = conversation.transcript.digest(end, start=max(end - _RUN, 0))
    return hash((*conversation.labels.values(), run))
