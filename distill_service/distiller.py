"""Asks a model for facts and keeps the well-formed ones. It counts drops and never repairs."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn, TypeGuard

DEFAULT_MODEL = "utility_model"
DEFAULT_MAX_PROPOSALS = 10
MAX_NAME, MAX_VALUE, MAX_TURNS = 120, 500, 20
DROP_REASONS = ("schema", "unknown_key", "oversized", "bad_turns", "duplicate", "capped")

_KEYS = {"name", "value", "confidence", "turns"}
_ASCII_SPACE = " \t\n\v\f\r"
_SURROGATE = re.compile("[\ud800-\udfff]")


class UnusableAnswer(ValueError):
    """The answer is no JSON array. That is a failure, where `[]` means "nothing to remember"."""


@dataclass(frozen=True)
class Proposal:
    name: str
    value: str
    confidence: float | None = None
    turns: list[int] | None = None


@dataclass(frozen=True)
class Distilled:
    """Each item of the answer is either among `proposals` or counted once in `dropped`."""

    proposals: list[Proposal]
    dropped: dict[str, int]


@dataclass(frozen=True)
class Distiller:
    """`ask(prompt, model=..., temperature=0)` returns the text of the model's answer."""

    ask: Callable[..., str | None]
    model: str = DEFAULT_MODEL

    def distill(
        self, prompt: str, message_count: int, max_proposals: int = DEFAULT_MAX_PROPOSALS
    ) -> Distilled:
        """`message_count` is how many messages the prompt shows, which `turns` may cite."""
        answer = self.ask(prompt, model=self.model, temperature=0)
        return sift(parse(answer or ""), message_count, max_proposals)


def parse(answer: str) -> Any:
    """The JSON value of an answer, which may stand in one code fence."""
    text = answer.strip(_ASCII_SPACE)
    text = text.removeprefix("```json" if text.startswith("```json") else "```")
    text = text.removesuffix("```").strip(_ASCII_SPACE)
    try:
        # msgspec would refuse the whole answer for one item's huge number or lone surrogate.
        return json.loads(text, parse_int=_integer, parse_constant=_no_constant)
    except (ValueError, RecursionError):
        raise UnusableAnswer("the answer is not JSON") from None


def sift(items: Any, message_count: int, max_proposals: int) -> Distilled:
    if not isinstance(items, list):
        raise UnusableAnswer("the answer is not a JSON array")
    kept: dict[tuple[str, str], Proposal] = {}
    dropped = dict.fromkeys(DROP_REASONS, 0)
    for item in items:
        if fault := _first_fault(item, message_count):
            dropped[fault] += 1
        elif (item["name"], item["value"]) in kept:
            dropped["duplicate"] += 1
        elif len(kept) >= max_proposals:
            dropped["capped"] += 1
        else:
            kept[item["name"], item["value"]] = Proposal(**item)
    return Distilled(list(kept.values()), dropped)


def _first_fault(item: Any, message_count: int) -> str | None:
    if not isinstance(item, dict):
        return "schema"
    if item.keys() - _KEYS:
        return "unknown_key"
    name, value = item.get("name"), item.get("value")
    confidence, turns = item.get("confidence", 0), item.get("turns", [])
    no_turns = turns is None or turns is False
    if not no_turns and not _are_turns(turns, message_count):
        return "bad_turns"
    if not _is_text(name) or not _is_text(value):
        return "schema"
    if type(confidence) not in (int, float) or no_turns:
        return "schema"
    if len(name) > MAX_NAME or len(value) > MAX_VALUE:
        return "oversized"
    if not 0 <= confidence <= 1:
        return "schema"
    return None


def _are_turns(turns: object, message_count: int) -> bool:
    return (
        isinstance(turns, list)
        and len(turns) <= MAX_TURNS
        and all(type(turn) is int and 0 <= turn < message_count for turn in turns)
    )


def _is_text(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and not _SURROGATE.search(value)


def _integer(digits: str) -> int | float:
    """`int` refuses thousands of digits. So long a number is out of every range anyway."""
    return int(digits) if len(digits) < 100 else float(digits)


def _no_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")
