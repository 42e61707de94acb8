"""Shortens JSON so that it is still JSON. A string in the place of each cut says what is missing.

Values are kept as text, never parsed, so each number and escape stays as it was written.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

import msgspec

from context_service.core.shorten.lines import is_within, keep_ends, shorten_lines
from context_service.core.shorten.worth import NOTICE_LENGTH, Focus, fair_share, select

_REFORMATTED = "white space removed"
_WRAPPER = 300  # JSON may have this much text on each side, such as markers or a status line.
_START = re.compile(r"^[\s\ufeff]*[\[{]", re.MULTILINE)
_SMALL_VALUE = 120
_DEEPEST = 12  # Each level reads its text again.
_NESTED = 6  # Where JSON inside a string starts, so that only one such level is read.
_MOST_TINY_VALUES = 500_000  # Each value costs about 100 bytes of memory.
_TRIES = 3
_COLUMNS = 24
_FIELD = re.compile(r'"([^"]{1,64}+)":("[^"]{0,64}+|[^,}\]{\[]{0,64}+)')

_items = msgspec.json.Decoder(list[msgspec.Raw]).decode
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def shorten_json(text: str, cap: int, focus: Focus, depth: int = 0) -> str | None:
    """Return about `cap` characters of a JSON array or object, or None if the text is not one."""
    opening = _START.search(text, 0, _WRAPPER)
    if not opening:
        return None
    start = opening.end() - 1
    stop = text.rfind("]" if text[start] == "[" else "}", max(len(text) - _WRAPPER, 0)) + 1
    try:
        value = msgspec.json.format(text[start:stop], indent=-1)
        room = max(cap - len(text) + stop - start, cap // 2)
        note = _REFORMATTED if len(value) < stop - start else ""
        return text[:start] + _cut(value, room, focus, depth, note) + text[stop:]
    except (msgspec.DecodeError, RecursionError):
        return None


def _cut(value: str, cap: int, focus: Focus, depth: int, note: str = "") -> str:
    """Shorten a value that has no white space, and add `note` to its notices."""
    if len(value) <= max(cap, _SMALL_VALUE):
        return _with_note(value, note) if note else value
    if value[0] == '"':
        text = msgspec.json.decode(value, type=str)
        length = len(text)
        for _ in range(_TRIES):  # Escapes may be denser in what is kept than in the whole.
            length = length * cap // len(value)
            inner = shorten_json(text, length, focus, _NESTED) if depth < _NESTED else None
            value = _string(inner or shorten_lines(text, length, focus))
            if is_within(len(value), cap):
                break
        return value
    is_dense = value.count(",") > max(len(value) // 8, _MOST_TINY_VALUES)
    if value[0] not in "[{" or depth == _DEEPEST or is_dense:
        return value if is_within(len(value), cap) else _string(keep_ends(value, cap // 2))

    keys, values = _children(value)
    # A large child counts as a share of the room, since it will be shortened in its turn.
    most = max(cap // 4, _SMALL_VALUE)
    if keys[0]:  # Every key tells the reader something, where many items are alike.
        most = max(min(most, cap // len(keys)), _SMALL_VALUE)
    lengths = [len(key) + min(len(each), most) + 1 for key, each in zip(keys, values, strict=True)]
    room = cap - len(note)
    kept: Sequence[int] = range(len(values))
    if sum(lengths) > room:
        worth = focus.worth(list(map(str.__add__, keys, values)), _columns)
        kept = select(lengths, worth | dict.fromkeys([0, len(values) - 1], float("inf")), room)

    gaps = [after - before - 1 for before, after in pairwise([-1, *kept, len(values)])]
    room -= sum(len(keys[index]) + 1 for index in kept) + NOTICE_LENGTH * sum(map(bool, gaps))
    share = fair_share([len(values[index]) for index in kept], room)
    children = [keys[index] + _cut(values[index], share, focus, depth + 1) for index in kept]
    if keys[0]:  # An object's keys are distinct, so it has one notice.
        missing = _notice(sum(gaps), "key", note)
        return "{" + ",".join([*children, f'"...":{missing}'] if missing else children) + "}"
    pieces = []
    for gap, child in zip(gaps, [*children, ""], strict=True):
        if gap:
            pieces.append(_notice(gap, "item", note))
            note = ""
        pieces.append(child)
    return "[" + ",".join(filter(None, [*pieces, _notice(0, "item", note)])) + "]"


def _children(value: str) -> tuple[list[str], list[str]]:
    """Return the keys, each with its colon, and the values. An array's keys are empty."""
    if value[0] == "[":
        values = [str(item, "utf-8") for item in _items(value)]
        return [""] * len(values), values
    members = _members(value)
    return [f"{_string(key)}:" for key in members], [str(v, "utf-8") for v in members.values()]


def _columns(rows: Sequence[str]) -> Iterator[Sequence[str]]:
    """Yield a column for each key, at any depth, or one column if the rows have no keys."""
    records = [dict(_FIELD.findall(row, 0, 2000)) for row in rows]
    keys = Counter(chain.from_iterable(records))
    for key, _ in keys.most_common(_COLUMNS):
        yield [record.get(key, "") for record in records]
    if not keys:
        yield rows


def _with_note(value: str, note: str) -> str:
    key = '"...":' if value[0] == "{" else ""
    return f"{value[:-1]}{',' * (len(value) > 2)}{key}{_notice(0, '', note)}{value[-1]}"


def _notice(count: int, noun: str, note: str) -> str:
    cut = f"{count} {noun}{'s' * (count > 1)} cut" if count else ""
    said = ", ".join(filter(None, [cut, note]))
    return said and f'"[... {said} ...]"'


def _string(text: str) -> str:
    return msgspec.json.encode(text).decode()
