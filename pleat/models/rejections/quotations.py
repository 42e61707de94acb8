"""Taking out of an error whatever it quotes from the request."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from pleat.models.interface import Request

_PROBE, _STRIDE = 16, 8  # Finds every shared run of 23 characters or more.
_LONGEST_PHRASE = 40
_IN_QUOTES = re.compile(r"""(?<!\w)(["'`“])([^"'`“”\n]{2,80} [^"'`“”\n]{2,80})["'`”]""")
_ESCAPED_SPACE = re.compile(r"\\+[nrt]")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{200,}")


def texts_of(request: Request) -> Iterator[str]:
    """Yield every text that the caller supplied, since a server could quote any of them."""
    yield from _strings(dict(request.params))
    for each in *request.messages, *request.tools:
        yield from _fields(each)


def _fields(proto: Any) -> Iterator[str]:
    for field, value in proto.ListFields():
        if field.message_type:
            for child in value if field.is_repeated else [value]:
                yield from _fields(child)
        elif isinstance(value, str):
            yield _BASE64.sub("", value)
            if "\\" in value and field.name.endswith(("_json", "arguments")):
                with suppress(ValueError, RecursionError):  # A server quotes it without escapes.
                    yield from _strings(msgspec.json.decode(value))


def _strings(value: object) -> Iterator[str]:
    waiting = [value]
    while waiting:
        match waiting.pop():
            case str(text):
                yield _BASE64.sub("", text)
            case int(number):
                yield str(number)
            case dict(fields):
                waiting += [*fields, *fields.values()]
            case list(items):
                waiting += items


def mentions(sent: str, number: int) -> bool:
    """Tell whether the request holds a number, in any spelling that the reader knows."""
    spellings = {str(number), f"{number:,}", f"{number / 1e3:g}k", f"{number / 1e6:g}m"}
    return any(
        re.search(rf"{re.escape(each)}(?<!\d.{{{len(each)}}})(?!\d)", sent) for each in spellings
    )


def without_quotations(message: str, sent: str) -> str:
    """Remove from an error what it quotes of `sent`, the request's text in lower case.

    A chat may hold an older copy of the very error. Its numbers differ, so that is no quotation.
    """
    if not sent:
        return message
    message = _ESCAPED_SPACE.sub("\n", message)
    text = _IN_QUOTES.sub(lambda m: "''" if m[2].lower() in sent else m[0], message)
    lower = text.lower()
    if len(lower) != len(text):
        text = lower
    kept, done, at = [], 0, 0
    while at + _PROBE <= len(text):
        found = sent.find(lower[at : at + _PROBE])
        if found < 0:
            at += _STRIDE
            continue
        start = at - _shared(lower[done:at][::-1], sent[max(0, found - at) : found][::-1])
        end = at + _shared(lower[at:], sent[found : found + len(text)])
        parting = lower[end : end + 1] + sent[found + end - at : found + end - at + 1]
        other_number = (len(parting) == 2 and parting.isdigit()) or (
            start > done and lower[start - 1].isdigit()
        )
        if not other_number and _is_quotation(lower, start, end):
            kept.append(text[done:start])
            done = end
        at = end
    return " … ".join([*kept, text[done:]])


def _is_quotation(text: str, start: int, end: int) -> bool:
    """Tell a quotation from a phrase, such as "maximum context length", shared by chance."""
    run = text[start:end]
    opens = run[0] == "\n" or not text[:start].rstrip(" ")[-1:].isalnum()
    return len(run) > _LONGEST_PHRASE or any(map(str.isdigit, run)) or (opens and start > 0)


def _shared(one: str, other: str) -> int:
    """Return the length of their common start."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))
