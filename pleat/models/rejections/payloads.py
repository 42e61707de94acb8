"""Reading limits that are no window: bytes, messages, images, or a whole minute's tokens."""

import re
from typing import NamedTuple

from pleat.models.interface import Unit

_COUNT = r"(?:too (?:many|much)|number of|count of|\d\)?) (?:(?!in |of |for )\w+ )?"
_UNITS: dict[Unit, re.Pattern[str]] = {
    "images": re.compile(
        rf"{_COUNT}(?:images?|media|files|documents|pages)\b(?! (?:size|is|exceeds))"
        r"|many image|image count|images? (?:per|in one)"
    ),
    "messages": re.compile(
        rf"{_COUNT}(?:messages|turns)\b|messages? count"
        r"|\b(?:messages|input|contents)\b(?!\.\w)[^.]{0,40}"
        r"\b(?:array|list|entries|items|elements)\b"
    ),
    "bytes": re.compile(
        r"\bbytes?\b|\d ?[kmg]i?b\b|megabyte|\bchar(?:acter)?s\b|payload|\bentity\b|\bbody\b"
        r"|\bgrpc\b|content length|\b(?:request|file|image|message|prompt|input)(?: is)? size"
        r"|(?:request|file|image)(?: is)? too (?:large|big)"
        r"|\b(?:content|text|input|prompt|output|url|data)\b.{0,20}\bstring (?:too|above|should)"
    ),
}
_NUMBER = re.compile(
    r"(?<![\w.-])(\d{1,10}(?:\.\d+)?)(?: ?([kmg])i?b)?(?![\w-])((?: \w+)? (?:pixels|pages|tokens))?"
)
_BYTES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}
LEAST_BYTES = 1000  # A smaller number beside a size is a status or an index.


class Payload(NamedTuple):
    unit: Unit
    limit: int | None = None
    amount: int | None = None


def unit_of(words: str) -> Unit | None:
    return next((unit for unit, pattern in _UNITS.items() if pattern.search(words)), None)


def over_allowance(words: str) -> Payload | None:
    """Read a rate limit that this one request is over, which no wait can cure."""
    limit = re.search(r"\blimit(?: of| is)?\W{1,3}(\d{3,9})\b", words)
    amount = re.search(r"\b(?:requested|needs|requires)\W{1,3}(\d{3,9})\b", words)
    if limit and amount and int(amount[1]) > int(limit[1]) and re.search("token|tp[mdh]", words):
        return Payload("tokens", int(limit[1]), int(amount[1]))
    return None


def read_payload(words: str) -> Payload:
    """Read a limit's unit and size. Of two numbers, the smaller is the limit."""
    if allowance := over_allowance(words):
        return allowance
    unit = unit_of(words) or "bytes"
    found = _NUMBER.findall(re.sub(r"(?:^|code|status|error|http)\W{0,3}[45]\d\d\b", "", words))
    numbers = {int(float(number) * _BYTES[size]) for number, size, other in found if not other}
    sizes = sorted(n for n in numbers if n >= (LEAST_BYTES if unit == "bytes" else 1))
    return Payload(unit, sizes[0] if sizes else None, sizes[-1] if len(sizes) > 1 else None)
