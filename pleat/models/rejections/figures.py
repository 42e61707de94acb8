"""Working out what each number in an error is.

The words around a number answer two questions: is it a limit or an amount, and is it about the
input, the output or both. Where they don't, arithmetic does: an amount is over its limit.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from pleat.models.rejections.words import CONTEXT, INPUT, OUTPUT

Subject = Literal["input", "output", "total", "context", ""]

_BOTH = re.compile(
    rf"{INPUT}[^.;:]{{0,30}}(?:\+|\b(?:and|plus|with)\b)(?: \w+){{0,3}} \(?{OUTPUT}"
    rf"|{OUTPUT}[^.;:]{{0,30}}(?:\+|\b(?:and|plus)\b)(?: \w+){{0,3}} \(?{INPUT}"
)
_PROMPT_PART = rf"{INPUT}|\b(?:function|tool|image|system)"
_NUMBER = re.compile(r"(?<![\w.#-])(?<![a-z][:/](?=\d+[a-z]))(\d{1,9})([km]?)(?![\w%-]|\.\d)")
_UNITS = {"": 1, "k": 1000, "m": 1_000_000}
_CLAUSE = re.compile(r"\. |[;,!?] |\b(?:but|however|while|whereas|yet)\b")
_NOUN_PHRASE = re.compile(
    r"(?: (?!(?:and|or|but|is|are|was|were|which|that|exceed\w*|while|when|because|cannot|must|"
    r"than|plus|with|against|out|over|so|please|on|into|try|reduce|not|do|does|did|will|would"
    r"|can|could|has|have|had|fits?|should|may)\b)[a-z]+){1,4}"
)
_NOT_TOKENS = re.compile(
    r" ?(?:[kmg]i?b|bytes?|char\w*|words?|images?|items?|pages?|files?|tools?|messages|turns?|"
    r"pixels?|ms|s|sec\w*|min\w*|times|retries|attempts?|requests?|bad request|too (?:many|long)|"
    r"more|fewer|extra|(?:tokens? )?(?:too many|too long|over|above|beyond|left|remain\w*))\b"
)
_NOT_A_SIZE = re.compile(
    r"(?:\bby(?: about| at least)?|code|status|error|http\S*|errno|\bid|slot|index|line|version|"
    r"overflow of|excess(?: of)?|remove(?: at least)?|remaining|left|from|between|some|\[)\W{0,4}$"
)
_LIMIT = re.compile(
    rf"{CONTEXT}|\b(?:max\w*|limit\w*|capacity|cap|capped|ceiling|budget|bound|allow(?:ed|s)?|"
    r"permit\w*|support\w*|accept\w*|handles?|holds?|fits?|available|at most|up to|only|range|"
    r"exceed(?:s|ing)?|than|within|under|below|over|above|beyond|between|out of)\b|<=?|>=?|≤"
    r"|/ ?$|^ ?of (?:the )?$"
)
_AMOUNT = re.compile(
    r"\b(?:requested|requires?|required|needs?|got|given|received|sent|passed|provided|found|"
    r"resulted|has|have|had|contains?|actual|current|used|uses|was|submitted|supplied|counted)\b"
)
_UNCLEAR = re.compile(r"(?:exceeded|overflow\w*|reached|full|too (?:long|large))\W{0,3}$")
_IS_OVER = re.compile(
    r"(?: [a-z]+){0,3}\)?,? ?(?:>|/ ?\d|(?:which |that )?(?:exceeds?\b|exceeded (?!by)\w|out of|"
    r"(?:is|are|cannot be) (?:\w+er than|more than|over|above|too)))"
)
_ASKED_FOR = re.compile(r"\b(?:requested|requires?|required|needs?|total)\b")


@dataclass(frozen=True)
class Sizes:
    window: int | None = None
    max_output: int | None = None
    limit: int | None = None  # A limit that is not said to be either.
    prompt: int | None = None
    output: int | None = None


@dataclass
class _Figure:
    value: int
    is_limit: bool | None
    subject: Subject
    is_part: bool  # As in "226 in the functions".


def read_sizes(words: str) -> Sizes:
    figures = list(_figures(words))
    if re.search(OUTPUT, words) and not re.search(INPUT, words):
        for figure in figures:
            figure.subject = figure.subject or "output"
    if len(figures) == 1 and figures[0].is_limit is None and re.search(CONTEXT, words):
        # As in "context length exceeded: 8192". An amount would only be too large a window.
        figures[0].is_limit, figures[0].subject = True, "context"
    _settle(figures)
    limits = [figure for figure in figures if figure.is_limit and figure.value]
    amounts = [figure for figure in figures if not figure.is_limit and figure.value]
    inputs = [figure for figure in amounts if figure.subject == "input"]
    if not _BOTH.search(words) and not (limits and limits[0].subject == "output"):
        inputs += [figure for figure in amounts if figure.subject in ("", "context")]
    parts = sum(figure.value for figure in inputs if figure.is_part)
    return Sizes(
        window=_first(limits, "context") or _first(limits, "total"),
        max_output=_first(limits, "output"),
        limit=_first(limits, "input") or _first(limits, ""),
        prompt=parts or (inputs[0].value if inputs else None),
        output=_first(amounts, "output"),
    )


def _figures(words: str) -> Iterator[_Figure]:
    if sum_ := re.search(r"(\d{1,9}) ?\+ ?(\d{1,9})(?: ?= ?\d+)? ?>=? ?(\d{1,9})", words):
        swapped = _output_is_named_first(words)
        yield _Figure(int(sum_[2 if swapped else 1]), False, "input", False)
        yield _Figure(int(sum_[1 if swapped else 2]), False, "output", False)
        yield _Figure(int(sum_[3]), True, "context", False)
        return
    numbers = list(_NUMBER.finditer(words))
    start = 0
    for number in numbers:
        left, right = words[start : number.start()], words[number.end() :]
        if _NOT_A_SIZE.search(left) or (not left.strip() and len(number[1]) == 3 and not start):
            continue  # What was said before it still describes the next number, as in a range.
        phrase = _noun_phrase(right)
        start = number.end() + len(phrase)
        if _NOT_TOKENS.match(right) or (len(numbers) == 1 and _is_error_code(left, right)):
            continue
        clause = left if re.search(r"(?:\[|from |between )\d", left) else _CLAUSE.split(left)[-1]
        value = int(number[1]) * _UNITS[number[2]] - right.startswith(" (exclusive")
        is_part = (
            bool(re.match(r"(?: tokens)? (?:in|of|from|for) ", phrase)) and "(" in words[:start]
        )
        is_limit = _is_limit(clause, phrase, right)
        yield _Figure(value, is_limit, _subject(clause, phrase, is_limit), is_part)


def _noun_phrase(right: str) -> str:
    """Return the words after a number that describe it, unless they lead up to the next number."""
    match = _NOUN_PHRASE.match(right)
    return "" if not match or re.match(r"[:= ]+\d", right[match.end() :]) else match[0]


def _is_limit(clause: str, phrase: str, right: str) -> bool | None:
    if _IS_OVER.match(right):
        return False
    if re.search(rf"\b(?:max\w*|limit|allowed|capacity|available)\b|{CONTEXT}", phrase):
        return True
    if _UNCLEAR.search(clause):
        return False if "too " in clause else None
    limit, amount = _last(_LIMIT, clause), _last(_AMOUNT, clause)
    if limit > amount:
        return not re.search(
            r"\b(?:current|actual|requested)(?: \w+){1,2}\W*(?:is|of)?\W*$", clause
        )
    return False if amount >= 0 or re.search(f"{_PROMPT_PART}|{OUTPUT}", clause + phrase) else None


def _subject(clause: str, phrase: str, is_limit: bool | None) -> Subject:
    if re.search(CONTEXT, phrase):
        return "context"
    if re.search(OUTPUT, phrase):
        return "total" if re.search(INPUT, phrase) else "output"
    if re.search(_PROMPT_PART, phrase):
        return "input"
    places: dict[Subject, int] = {
        "input": _last(INPUT, clause),
        "output": _last(OUTPUT, clause),
        "context": _last(CONTEXT, clause),
    }
    nearest = max(places, key=places.__getitem__)
    if nearest != "context" and _BOTH.search(clause):
        return "total"
    if places[nearest] >= 0 and (is_limit or nearest != "context"):
        return nearest
    if is_limit:
        return "total" if "total" in clause else ""
    return "total" if _ASKED_FOR.search(clause + phrase) else ""


def _settle(figures: list[_Figure]) -> None:
    """Where the words left it open, the smaller of two numbers is the limit."""
    sizes = [figure for figure in figures if figure.subject != "output" and figure.value]
    if len(sizes) == 2 and sizes[0].value != sizes[1].value:
        small, large = sorted(sizes, key=lambda figure: figure.value)
        alike = small.is_limit == large.is_limit and (
            small.subject == large.subject or small.subject == "context"
        )
        unclear = None in (small.is_limit, large.is_limit) and not large.is_limit
        if len(figures) == 2 and (alike or unclear) and small.value >= 100:
            small.is_limit, large.is_limit = True, False
    figures[:] = [figure for figure in figures if figure.is_limit is not None]


def _is_error_code(left: str, right: str) -> bool:
    """Tell whether a number in brackets ends the error, after words that name no size."""
    names_a_size = re.search(rf"(?:{CONTEXT}|tokens?|length|size)(?: \w+)? \($", left)
    return left.endswith("(") and right.strip(". ") == ")" and not names_a_size


def _output_is_named_first(words: str) -> bool:
    both = _BOTH.search(words)
    return bool(both and re.match(OUTPUT, both[0]))


def _last(pattern: str | re.Pattern[str], text: str) -> int:
    return max((match.start() for match in re.finditer(pattern, text)), default=-1)


def _first(figures: list[_Figure], subject: Subject) -> int | None:
    return next((figure.value for figure in figures if figure.subject == subject), None)
