"""Decides which rows to keep. A row is a line of text, an array's item or an object's member."""

import heapq
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain

from pleat.text.ranking import plain, stems

# Splits some rows into columns. It gives none if they are not a table.
Columns = Callable[[Sequence[str]], Iterable[Sequence[str]]]

NOTICE_LENGTH = 32
RARE = 8  # A value is rare if another is this many times as common.
# A word that occurs in one row alone is worth 1. Rows at the ends fill the room that is left.
_END_WORTH, _END_DECAY = 0.15, 0.99
_SIGN = 0.6  # What a lone failure or odd row is worth.
_FAILURES = (
    *("error", "exception", "fail", "fatal", "panic", "traceback", "denied", "timed out", "warn"),
    *("not ok", "✗", "✕", "erreur", "fehler", "ошибк", "错误", "失败", "エラー"),
)
_BLOCK = 2000  # A row is odd or not among this many neighbours.
_FOCUS_LENGTH, _FOCUS_STEMS = 2000, 48
_NUMBERS = re.compile(r"[0-9][0-9a-f]*")
_ZEROS = str.maketrans("123456789", "0" * 9)


class Focus:
    """What a reader of the result is looking for, from the text of the request and of the call."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._scored: dict[int, dict[int, float]] = {}

    @cached_property
    def stems(self) -> list[str]:
        """The stems to look for. A question about a long paste is at its start or its end."""
        text = self._text
        if len(text) > _FOCUS_LENGTH:
            text = f"{text[: _FOCUS_LENGTH // 2]} {text[-_FOCUS_LENGTH // 2 :]}"
        # The stem of "delivery" is "deliveri", and very short stems occur inside other words.
        found = [stem.removesuffix("i") if len(stem) > 4 else stem for stem in stems(text)]
        found = [stem for stem in found if len(stem) > 2 or not re.fullmatch("[a-z_]+", stem)]
        half = _FOCUS_STEMS // 2
        return found if len(found) <= _FOCUS_STEMS else found[:half] + found[-half:]

    def worth(self, rows: Sequence[str], columns: Columns) -> dict[int, float]:
        """Score the rows, once, since one result is often shortened to several caps in turn."""
        if (key := hash(tuple(rows))) not in self._scored:
            self._scored[key] = _worth(rows, self, columns)
        return self._scored[key]


def _worth(rows: Sequence[str], focus: Focus, columns: Columns) -> dict[int, float]:
    """Score the rows that match the focus, report a failure or differ from their neighbours."""
    holding = _searcher(rows)
    # Each word adds to a row's worth, but a row that is odd in many columns is odd only once.
    worth: dict[int, float] = {}
    for group in sorted(_odd(rows, columns), key=len, reverse=True):
        worth |= dict.fromkeys(group, _SIGN * len(group) ** -0.5)
    for weight, groups in (1, _matching(holding, focus)), (_SIGN, _failed(holding)):
        # What many rows have in common tells none of them apart.
        for group in (each for each in groups if len(each) <= max(len(rows) // 3, 1)):
            for index in group:
                worth[index] = worth.get(index, 0) + weight * len(group) ** -0.5
    return worth


def select(
    lengths: Sequence[int],
    worth: dict[int, float],
    room: int,
    decay: Callable[[int, int], float] = lambda origin, index: 0,
) -> list[int]:
    """Return the indexes of the best rows that fit in `room`, with a notice for each gap.

    A kept row passes a share of its worth to its neighbour, which `decay` gives from the indexes
    of the row where that worth began and of the neighbour.
    """
    count = len(lengths)
    best = heapq.nlargest(max(room, 0) // 8, worth, key=worth.__getitem__)
    waiting = [(-worth[index], index, index) for index in best]
    waiting += [(-_END_WORTH, 0, -1), (-_END_WORTH, count - 1, count)]
    heapq.heapify(waiting)
    kept, visited = {-1, count}, set()
    room -= NOTICE_LENGTH
    while waiting:
        score, index, origin = heapq.heappop(waiting)
        from_end = origin in (-1, count)
        if not 0 <= index < count or (index, from_end) in visited:
            continue
        visited.add((index, from_end))
        if index not in kept:
            new_gaps = 1 - (index - 1 in kept) - (index + 1 in kept)
            cost = lengths[index] + NOTICE_LENGTH * new_gaps
            if cost > room:
                continue
            room -= cost
            kept.add(index)
        for near in index - 1, index + 1:
            if 0 <= near < count and abs(near - origin) > abs(index - origin):
                share = _END_DECAY if from_end else decay(origin, near)
                if share:
                    heapq.heappush(waiting, (score * share, near, origin))
    return sorted(kept - {-1, count})


def fair_share(lengths: Sequence[int], room: int) -> int:
    """Return the highest cap under which all of the lengths fit in `room` together."""
    for done, length in enumerate(sorted(lengths)):
        if length * (len(lengths) - done) > room:
            return room // (len(lengths) - done)
        room -= length
    return max(lengths, default=0)


def shape(row: str) -> str:
    """Return the row without its numbers, so that like lines of a log are equal."""
    return _NUMBERS.sub("", row)


def _searcher(rows: Sequence[str]) -> Callable[[str], dict[int, str]]:
    """Return a function that finds the rows which hold a word, by index and in plain form."""
    rows = list(map(plain, rows))
    whole = "\n".join(rows)
    return lambda word: (
        {i: row for i, row in enumerate(rows) if word in row} if word in whole else {}
    )


def _matching(holding: Callable[[str], dict[int, str]], focus: Focus) -> Iterator[list[int]]:
    """Yield the rows that hold each stem of the focus. A number must match whole."""
    for stem in focus.stems:
        found = holding(stem)
        if found and stem.isdigit():
            alone = re.compile(rf"{stem}(?<![0-9]{stem})(?![0-9])").search
            found = {index: row for index, row in found.items() if alone(row)}
        yield list(found)


def _failed(holding: Callable[[str], dict[int, str]]) -> Iterator[list[int]]:
    """Yield the rows that hold each word for a failure, but only the first of like rows."""
    for word in _FAILURES:
        # In `test_error_page` the word is only part of a name.
        found = reversed(holding(word).items())
        yield list({shape(row): index for index, row in found if f"_{word}" not in row}.values())


def _odd(rows: Sequence[str], columns: Columns) -> Iterator[list[int]]:
    """Yield the rows that share each rare value of a column that has few values."""
    size = -(-len(rows) // (len(rows) // _BLOCK + 1))
    for start in range(0, len(rows), size) if len(rows) >= 10 else ():
        for column in columns(rows[start : start + size]):
            few = max(len(column) // 10, 2)
            if len(set(column)) > few:
                # Amounts all differ, but one may have more digits than the rest, or a minus sign.
                column = "\n".join(column).translate(_ZEROS).split("\n")
                few = 4
            counts = Counter(column)
            if 1 < len(counts) <= few:
                most = max(counts.values()) // RARE
                rare: dict[str, list[int]]
                rare = {value: [] for value, times in counts.items() if times <= most}
                for index, value in enumerate(column, start) if rare else ():
                    if value in rare:
                        rare[value].append(index)
                # Where many values are rare, none of them is remarkable.
                yield from rare.values() if len(rare) <= 3 else [list(chain(*rare.values()))]
