"""The ways to fit a chat that are compared, behind one interface, and measures of their prompts."""

import json
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise, takewhile
from typing import Any, NamedTuple

from benchmarks.chats import Message
from benchmarks.peers import Trimmer
from pleat.client import Client
from tests.support.model_server import count

_CACHED_PRICE = 0.1


class Prompt(NamedTuple):
    messages: list[Message]
    summary_tokens: int = 0  # What was spent on summaries to make it.


# From a history and the tokens that its prompt may take.
Side = Callable[[list[Message], int], Awaitable[Prompt]]


def pleat(client: Client, answer: int, **options: Any) -> Side:
    """`Fit`, with a window that holds the budget and `answer` tokens more."""

    async def fit(history: list[Message], budget: int) -> Prompt:
        sizes = {"window": budget + answer, "max_output_tokens": answer}
        fitted = await client.fit(history, model="short", **sizes, **options)
        return Prompt(fitted.messages, sum(cost.spent for cost in fitted.report.costs))

    return fit


def peer(trimmer: Trimmer, method: str) -> Side:
    async def fit(history: list[Message], budget: int) -> Prompt:
        return Prompt(trimmer.trim(method, history, budget).messages)

    return fit


async def newest(history: list[Message], budget: int) -> Prompt:
    """Keep the system message and the newest messages that fit, but no result without its call."""
    system = [message for message in history[:1] if message["role"] == "system"]
    room, start = budget - tokens(system), len(history)
    while start > len(system) and (room := room - tokens([history[start - 1]])) >= 0:
        start -= 1
    while start < len(history) and history[start]["role"] == "tool":
        start += 1
    return Prompt(system + history[start:])


def tokens(messages: Sequence[Message]) -> int:
    return sum(_tokens(json.dumps(message)) for message in messages)


def text_of(messages: Sequence[Message]) -> str:
    """Return all that a model can read in the messages, with the calls' arguments unescaped."""
    return "\n".join(text for message in messages for text in _texts(message))


def arguments_of(message: Message) -> list[dict[str, Any]]:
    return [json.loads(call["function"]["arguments"]) for call in message.get("tool_calls") or ()]


def strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from strings_in(each)


def reuse(prompts: Sequence[Prompt]) -> float:
    """Return the share of bytes sent that are whole messages which began the last prompt too."""
    repeated = sum(len(json.dumps(message)) for message in _repeated(prompts))
    return repeated / sum(len(json.dumps(m)) for prompt in prompts for m in prompt.messages)


def billed(prompts: Sequence[Prompt]) -> int:
    """Return the tokens paid for, with a repeated prefix at a tenth and summaries in full."""
    sent = sum(tokens(prompt.messages) + prompt.summary_tokens for prompt in prompts)
    return round(sent - (1 - _CACHED_PRICE) * tokens(list(_repeated(prompts))))


def _repeated(prompts: Sequence[Prompt]) -> Iterator[Message]:
    for before, after in pairwise(prompts):
        pairs = zip(before.messages, after.messages, strict=False)
        yield from (message for message, _ in takewhile(lambda two: two[0] == two[1], pairs))


def _texts(message: Message) -> Iterator[str]:
    return strings_in([message.get("content"), arguments_of(message)])


@lru_cache(maxsize=20_000)
def _tokens(message: str) -> int:
    return count([json.loads(message)])
