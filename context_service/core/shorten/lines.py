"""Shortens logs, test output, source and prose, by cutting between lines or sentences."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, chain, pairwise, zip_longest

from context_service.core.shorten.worth import NOTICE_LENGTH, RARE, Focus, select, shape

SMALLEST = 480  # The cap that leaves little but the two ends.
_END = 200  # Each end keeps this much, so that markers around untrusted text stay whole.
_NOT_WORTH_CUTTING = 80  # A notice would take as much room as it frees.
_MOST_ROWS = 1_000_000
_COLUMNS = 12
_FIELD = re.compile(r"""\b([^\W\d]\w{0,40}+)['"]?[:=>] ?['"]?([\w.-]{1,40}+)""")
_JOINER = "\u200d"


def is_within(length: int, cap: int) -> bool:
    """Say whether a text is under the cap, or so near it that a cut would gain nothing."""
    return length - cap <= _NOT_WORTH_CUTTING


def keep_ends(text: str, cap: int) -> str:
    """Cut the middle out of a text that is over `cap`, whatever it holds."""
    if is_within(len(text), cap):
        return text
    return _without(text, [(cap // 2, len(text) - cap // 2)])


def shorten_lines(text: str, cap: int, focus: Focus) -> str:
    """Keep both ends, and between them the lines that are worth most, with their context."""
    end = min(_END, cap // 4 if cap < SMALLEST else cap)
    # An end takes the rest of its line, if that is short.
    start = text.find("\n", end, end + cap // 8) + 1 or end
    stop = text.rfind("\n", len(text) - end - cap // 8, len(text) - end) + 1 or len(text) - end
    room = cap - start - (len(text) - stop)
    if room < 3 * NOTICE_LENGTH or is_within(len(text), cap):
        return keep_ends(text, cap)

    rows = list(filter(None, _rows(len(text), room).findall(text, start, stop)))
    lengths = list(map(len, rows))
    kept = select(lengths, focus.worth(rows, _columns), room, partial(_decay, rows))
    offsets = list(accumulate(lengths, initial=start))
    gaps = [(before + 1, after) for before, after in pairwise([-1, *kept, len(rows)])]
    return _without(text, [(offsets[first], offsets[last]) for first, last in gaps])


def _rows(length: int, room: int) -> re.Pattern[str]:
    """Return a pattern for a line, or for a few records or sentences of one that is too long."""
    longest = min(1 << (room // 3).bit_length(), 2048)
    least = length // _MOST_ROWS  # Tiny lines are grouped, to bound the memory.
    return re.compile(
        rf"""(?s:.{{{least}}})? (?: .{{0,{longest}}}+ (?:\n{{1,8}}|\Z)
                                  | .{{20,{min(longest, 256)}}} (?:\}},|</\w+>(?=<\w))
                                  | .{{20,{longest}}} (?:[.!?]\ |[。！？])
                                  | .{{20,{longest}}} [\ ,]
                                  | .{{1,{longest}}} )""",
        re.VERBOSE,
    )


def _columns(rows: Sequence[str]) -> Iterator[Sequence[str]]:
    """Split the rows of a table or of a log into columns, and add one for their odd fields."""
    sample = rows[:: max(len(rows) // 10, 1)]
    if 2 * sum(bool(_FIELD.search(row)) for row in sample) > len(sample):
        yield _odd_fields(rows)
    separators = [s for s in "\t|," if sum(r.count(s) >= 2 for r in sample) >= 0.8 * len(sample)]
    # The lines of a log start alike, or end alike.
    starts, ends = {shape(row[:4]) for row in sample}, {shape(row[-5:]) for row in sample}
    if separators or min(len(starts), len(ends)) <= 2:
        separator = separators[0] if separators else None
        yield from zip_longest(*(row.split(separator, _COLUMNS) for row in rows), fillvalue="")


def _odd_fields(rows: Sequence[str]) -> list[str]:
    """Give each row's value that is rare for its key, as in YAML, XML or `key=value`."""
    fields = list(map(_FIELD.findall, rows))
    counts = Counter(chain.from_iterable(fields))
    commonest = {key: times for (key, _), times in reversed(counts.most_common())}
    odd = {field for field, times in counts.items() if RARE * times <= commonest[field[0]]}
    return [next((value for key, value in row if (key, value) in odd), "") for row in fields]


def _decay(rows: Sequence[str], origin: int, index: int) -> float:
    """Return the share of its neighbour's worth that a row gets, as context for `origin`."""
    upper, lower = rows[index - 1 : index + 1] if index > origin else rows[index : index + 2]
    if not upper.endswith("\n") or (index > origin and _indent(lower) > _indent(rows[origin])):
        return 0.95  # The rest of a long line, a function's body or a stack trace.
    if index < origin and _indent(lower):
        return 0.85  # Towards the line that opens the record or the function.
    return 0.3 if upper.endswith("\n\n") or shape(upper) == shape(lower) else 0.7


def _indent(row: str) -> int:
    return len(row) - len(row.lstrip(" \t"))


def _without(text: str, gaps: Iterable[tuple[int, int]]) -> str:
    """Put a notice in the place of each gap, unless the gap is the shorter of the two."""
    pieces, position = [], 0
    for start, stop in gaps:
        if stop - start > NOTICE_LENGTH:
            start, stop = _between_characters(text, start, 1), _between_characters(text, stop, -1)
            pieces += [text[position:start], f"\n[... {stop - start} characters cut ...]\n"]
            position = stop
    return "".join([*pieces, text[position:]])


def _between_characters(text: str, index: int, step: int) -> int:
    """Move off the inside of an accented letter, a syllable or a joined emoji."""
    for _ in range(NOTICE_LENGTH // 2):
        if not 0 < index < len(text) or text[index].isascii():
            break
        attached = unicodedata.category(text[index]) in ("Mn", "Mc", "Me", "Sk")
        if not (attached or _JOINER in text[index - 1 : index + 1]):
            break
        index += step
    return index
