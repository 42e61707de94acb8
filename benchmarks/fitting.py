"""Whether fitted prompts are right, beside the peers': `python -m benchmarks.fitting`."""

import asyncio
import json
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack
from functools import partial
from itertools import pairwise, product, takewhile

from benchmarks import peers, processes
from benchmarks.chats import Message, airline, coding_agent, turns_of
from benchmarks.results import table
from pleat.client import Client, Fitted
from tests.support.model_server import broken_rules, count

Fit = Callable[[list[Message], int], Awaitable[list[Message]]]
FAULTS = ("Over budget", "Invalid", "Lost the system message or the request")
_BUDGETS = (1600, 2500, 4000)
_RECALL_BUDGET = 2500
_IDENTIFIER = re.compile(r"(?=.*[\d/])[\w./:@-]{4,}")
_WINDOW = 32_000
_TURN_SECONDS = 0.1  # The time that a turn gives the summariser.
_ANSWER = 32


async def faults(fit: Fit) -> list[object]:
    """On the last turn of each airline run, at each budget that it is over."""
    found: Counter[str] = Counter()
    histories = [run[: turns_of(run)[-1]] for run in airline()]
    tries = [(h, b) for h, b in product(histories, _BUDGETS) if count(h) > b]
    for history, budget in tries:
        fitted = await fit(history, budget)
        request = next(m for m in reversed(history) if m["role"] == "user")
        text = "\n".join(m.get("content") or "" for m in fitted)
        lost = any(m["content"] not in text for m in (history[0], request))
        # A rule that the history itself breaks is not the trimmer's fault.
        invalid = bool(broken_rules(fitted)) and not broken_rules(history)
        wrong = count(fitted) > budget, invalid, lost
        found.update(dict(zip(FAULTS, wrong, strict=True)), any=any(wrong))
    return [f"{found['any']} of {len(tries)}", *(int(found[fault]) for fault in FAULTS)]


async def recall(fit: Fit, chats: list[list[Message]]) -> str:
    """The calls whose identifiers, where the history had them, are all in the fitted prompt."""
    kept = []
    for chat in chats:
        for end in turns_of(chat):
            calls, history = chat[end].get("tool_calls") or (), chat[:end]
            values = _strings([json.loads(call["function"]["arguments"]) for call in calls])
            before = json.dumps(history)
            used = [v for v in values if _IDENTIFIER.fullmatch(v) and v in before]
            if used and count(history) > _RECALL_BUDGET:
                after = json.dumps(await fit(history, _RECALL_BUDGET))
                kept.append(all(value in after for value in used))
    return f"{sum(kept) / len(kept):.1%} of {len(kept)}"


def reuse(prompts: list[list[Message]]) -> str:
    """The share of all bytes sent that are whole messages which began the previous prompt too."""
    repeated = sum(
        len(json.dumps(message))
        for before, after in pairwise(prompts)
        for message, _ in takewhile(lambda two: two[0] == two[1], zip(before, after, strict=False))
    )
    return f"{repeated / sum(len(json.dumps(m)) for prompt in prompts for m in prompt):.1%}"


async def replay(client: Client, chat: list[Message], *, compact: bool) -> list[Fitted]:
    turns, options = [], {"window": _WINDOW, "compact": compact}
    for end in turns_of(chat):
        turns.append(
            await client.using(user=str(compact)).fit(chat[:end], model="short", **options)
        )
        await asyncio.sleep(_TURN_SECONDS * compact)
    return turns


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)


async def _by_pleat(client: Client, messages: list[Message], budget: int) -> list[Message]:
    options = {"window": budget + _ANSWER, "max_output_tokens": _ANSWER, "compact": False}
    return (await client.fit(messages, model="short", **options)).messages


async def _by_peer(
    peer: peers.Trimmer, method: str, messages: list[Message], budget: int
) -> list[Message]:
    return peer.trim(method, messages, budget).messages


async def main() -> None:
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        services = await enter(processes.services(await enter(processes.upstream())))
        client = await enter(Client(services.address))
        langchain, litellm = map(stack.enter_context, map(peers.trimmer, ("langchain", "litellm")))
        sides: dict[str, Fit] = {
            "Pleat": partial(_by_pleat, client),
            "LangChain, guessing": partial(_by_peer, langchain, "guess"),
            "LangChain, tokenizer": partial(_by_peer, langchain, "tokenizer"),
            "LiteLLM": partial(_by_peer, litellm, "trim"),
        }
        lines = [[name, *await faults(fit)] for name, fit in sides.items()]
        print(table(["Side", "Bad requests", *FAULTS], lines), flush=True)

        data = airline(), [coding_agent(60, seed) for seed in range(300, 320)]
        lines = [[name, *[await recall(fit, d) for d in data]] for name, fit in sides.items()]
        print(table(["Side", "Airline calls", "Coding agent's calls"], lines), flush=True)

        chat = coding_agent(1000, seed=400)
        folding, cutting = [await replay(client, chat, compact=on) for on in (True, False)]
        slide = sides["LangChain, guessing"]
        lines = [
            ["Pleat", reuse([turn.messages for turn in folding])],
            ["Pleat, `compact` off", reuse([turn.messages for turn in cutting])],
            [
                "LangChain's sliding window",
                reuse([await slide(chat[:n], 28_000) for n in turns_of(chat)]),
            ],
        ]
        print(table(["Side", "Bytes that repeat the last prompt's prefix"], lines))
        folds = len({turn.report.summary.covers for turn in folding} - {0})
        waits = sum(turn.report.folded for turn in folding)
        print(f"{folds - waits} of {folds} folds were ready before they were needed.")


if __name__ == "__main__":
    asyncio.run(main())
