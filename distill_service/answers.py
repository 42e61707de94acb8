"""From a model's reply to the JSON that the filter reads: all that is about a provider."""

from typing import Any

from distill_service.distiller import UnusableAnswer, parse
from distill_service.prompt import WRAPPER
from pleat.models.interface import Reply

CAUSES = {
    "cut_off": "it was cut off by the output limit",
    "only_reasoning": "its content is empty, and all of its text is reasoning",
    "empty": "it is empty",
    "not_an_array": "it is not a JSON array",
}
_TOKENS_PER_ITEM = 200
_TOKENS_TO_THINK = 1000


class Unusable(UnusableAnswer):
    def __init__(self, cause: str) -> None:
        super().__init__(CAUSES[cause])
        self.cause = cause


def allowance(items: int) -> int:
    """The output tokens that an answer of so many items may need."""
    return _TOKENS_TO_THINK + items * _TOKENS_PER_ITEM


def items_within(tokens: int) -> int:
    """How many items of the usual, short kind so many output tokens hold."""
    return max(1, tokens * 2 // _TOKENS_PER_ITEM)


def items_of(reply: Reply, *, wrapped: bool) -> list[Any]:
    """With `wrapped` we asked for an object and allowed nulls, so we take both away again."""
    if reply.finish_reason == "length":
        raise Unusable("cut_off")
    if not reply.message.content.strip():
        raise Unusable("only_reasoning" if reply.reasoning else "empty")
    try:
        items = parse(reply.message.content)
    except UnusableAnswer:
        items = None
    if wrapped and isinstance(items, dict) and items.keys() == {WRAPPER}:
        items = items[WRAPPER]
    if not isinstance(items, list):
        raise Unusable("not_an_array")
    return [_without_nulls(item) for item in items] if wrapped else items


def _without_nulls(item: Any) -> Any:
    if not isinstance(item, dict):
        return item
    return {k: v for k, v in item.items() if v is not None or k not in ("confidence", "turns")}
