"""The bounded list of exact values that rides along when text is cut, folded or dropped."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from context_service import effort
from context_service.identifiers import identifiers, readable
from context_service.meter import Item, Meter
from context_service.shorten import keep_ends
from pleat.chat.v1 import chat_pb2 as chat
from pleat.formats.text import text_of
from pleat.text.secrets import redact

# The characters that one step reads, newest first. Older values come from the last step's list.
_SCAN = {"talk": 160_000, "results": 320_000}
_SCAN_FOR_NAMES = 40_000
_WEIGHTS = {chat.ROLE_USER: 6.0, chat.ROLE_ASSISTANT: 2.0, chat.ROLE_TOOL: 1.0}
_CALL_WEIGHT = 4.0
_CARRIED_WEIGHT = 0.3
_DOUBTFUL = 0.15
_HALF_LIFE = 30  # Messages.
_SLICE = 50_000  # A pattern holds the interpreter's lock while it runs.


def collect(
    lost: Iterable[Item], carried: Sequence[str], shown: str, room: int, meter: Meter
) -> tuple[str, ...]:
    """The values most likely to be needed again, in at most `room` tokens.

    `lost` is newest first, `carried` is the last list, and `shown` is text that is still sent.
    A value ranks by who wrote it, how lately and how often, and by how few others came with it.
    """
    scores: defaultdict[str, float] = defaultdict(float)
    sources: defaultdict[str, list[str]] = defaultdict(list)
    read = 0
    for text, weight in _texts(lost):
        found: dict[str, bool] = {}
        for start in range(0, len(text), _SLICE):
            found |= identifiers(_whole_words(text, start), names=read + start < _SCAN_FOR_NAMES)
        read += len(text)
        crowd = {sure: math.sqrt(1 + sum(s >= sure for s in found.values())) for sure in (0, 1)}
        for value, sure in found.items():
            scores[value] += weight * (1 if sure else _DOUBTFUL) / crowd[sure]
            sources[value].append(text)
    for rank, value in enumerate(carried):
        scores[value] += _CARRIED_WEIGHT / math.sqrt(1 + rank)

    redacted = cache(redact)
    kept = []
    for value in sorted(scores, key=scores.__getitem__, reverse=True)[: 2 * max(room, 0)]:
        if room < 2:
            break
        if value in shown or (cost := meter.text_cost(f" {value}")) > room:
            continue
        if all(value in redacted(text) for text in sources[value]):
            kept.append(value)
            room -= cost
    return tuple(kept)


def _texts(lost: Iterable[Item]) -> Iterator[tuple[str, float]]:
    left = dict(_SCAN)
    for age, item in enumerate(lost):
        role = item.note.role
        # What the user said is short and matters most, so the model's talk cannot use up its turn.
        kind = "results" if role == chat.ROLE_TOOL else "talk"
        if left[kind] <= (-_SCAN[kind] if role == chat.ROLE_USER else 0):
            continue
        texts = [(text_of(item.message), _WEIGHTS[role])]
        texts += [(call.arguments, _CALL_WEIGHT) for call in item.message.tool_calls]
        for text, weight in texts:
            if text:
                text = keep_ends(text, _SCAN[kind])
                left[kind] -= len(text)
                effort.expect(characters=len(text))
                yield readable(text), weight / (1 + age / _HALF_LIFE)


def _whole_words(text: str, start: int) -> str:
    """A slice whose ends are moved on to the next space, so that no value is split."""
    begin, end = (text.find(" ", at, at + 1000) + 1 or at for at in (start, start + _SLICE))
    return text[begin if start else 0 : end]
