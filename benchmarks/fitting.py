"""Whether fitted prompts are valid and keep the identifiers that are needed, beside the peers'."""

import asyncio
import re
from collections import Counter
from contextlib import AsyncExitStack
from itertools import product

from benchmarks import peers, processes, sides
from benchmarks.chats import Message, airline, coding_agent, turns_of
from benchmarks.results import table
from benchmarks.sides import Side, arguments_of, strings_in, text_of, tokens
from pleat.client import Client
from tests.support.model_server import broken_rules

FAULTS = (
    "Over budget",
    "Invalid",
    "Lost the system message or the request",
    "Lost the newest message",
)
_BUDGETS = (1600, 2500, 4000)
_IDENTIFIER_BUDGET = 2500
_IDENTIFIER = re.compile(r"(?=.*[\d/])[\w./:@-]{4,}")
_TURN_SECONDS = 0.1  # The time that a turn gives the summariser.
_ANSWER = 32

Try = tuple[list[Message], int]


def tries() -> tuple[list[Try], list[Try]]:
    """Pair the last turn of each airline run with each budget that it is over.

    In the second list no choice of whole messages fits, so only a side that cuts text can pass.
    """
    histories = [run[: turns_of(run)[-1]] for run in airline()]
    over = [(h, budget) for h, budget in product(histories, _BUDGETS) if tokens(h) > budget]
    return (
        [(h, budget) for h, budget in over if tokens(_essentials(h)) <= budget],
        [(h, budget) for h, budget in over if tokens(_essentials(h)) > budget],
    )


async def faults(side: Side, tried: list[Try]) -> list[object]:
    found: Counter[str] = Counter()
    for history, budget in tried:
        fitted = (await side(history, budget)).messages
        text, newest = text_of(fitted), history[-1]
        lost = any(m["content"] not in text for m in (history[0], _request(history)))
        if newest["role"] == "tool":  # A result may be shortened.
            has_newest = bool(fitted) and fitted[-1].get("tool_call_id") == newest["tool_call_id"]
        else:
            has_newest = newest["content"] in text
        # A rule that the history itself breaks is not the side's fault.
        invalid = bool(broken_rules(fitted)) and not broken_rules(history)
        wrong = tokens(fitted) > budget, invalid, lost, not has_newest
        found.update(dict(zip(FAULTS, wrong, strict=True)), any=any(wrong))
    return [f"{found['any']} of {len(tried)}", *(int(found[fault]) for fault in FAULTS)]


async def identifiers(side: Side, chats: list[list[Message]]) -> str:
    """Count the calls whose identifiers, where the history had them, are all in the prompt."""
    kept = []
    for chat in chats:
        for end in turns_of(chat):
            history, values = chat[:end], strings_in(arguments_of(chat[end]))
            before = text_of(history)
            used = [value for value in values if _IDENTIFIER.fullmatch(value) and value in before]
            if used and tokens(history) > _IDENTIFIER_BUDGET:
                after = text_of((await side(history, _IDENTIFIER_BUDGET)).messages)
                kept.append(all(value in after for value in used))
    return f"{sum(kept) / len(kept):.1%} of {len(kept)}"


async def folds_in_time(client: Client) -> str:
    chat, reports = coding_agent(500, seed=400), []
    for end in turns_of(chat):
        reports.append((await client.fit(chat[:end], model="short", window=32_000)).report)
        await asyncio.sleep(_TURN_SECONDS)
    folds = len({report.summary.covers for report in reports} - {0})
    waits = sum(report.folded for report in reports)
    return f"{folds - waits} of {folds} folds were ready before they were needed."


def _request(history: list[Message]) -> Message:
    return next(message for message in reversed(history) if message["role"] == "user")


def _essentials(history: list[Message]) -> list[Message]:
    """Return the system message, the request and, after it, the newest call with its results."""
    last_round = history[turns_of(history)[-1] :] if history[-1]["role"] == "tool" else []
    return [history[0], _request(history), *last_round]


async def main() -> None:
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        services = await enter(processes.services(await enter(processes.upstream())))
        client = await enter(Client(services.address))
        langchain, litellm = map(stack.enter_context, map(peers.trimmer, ("langchain", "litellm")))
        compared: dict[str, Side] = {
            "Pleat": sides.pleat(client, _ANSWER, compact=False),
            "LangChain, guessing": sides.peer(langchain, "guess"),
            "LangChain, tokenizer": sides.peer(langchain, "tokenizer"),
            "LiteLLM": sides.peer(litellm, "trim"),
        }
        possible, too_tight = tries()
        lines = [[name, *await faults(side, possible)] for name, side in compared.items()]
        lines += [
            ["Pleat, where no whole messages fit", *await faults(compared["Pleat"], too_tight)]
        ]
        print(table(["Side", "Bad requests", *FAULTS], lines), flush=True)

        data = airline(), [coding_agent(60, seed) for seed in range(300, 320)]
        lines = [[name, *[await identifiers(s, d) for d in data]] for name, s in compared.items()]
        print(table(["Side", "Airline calls", "Coding agent's calls"], lines), flush=True)
        print(await folds_in_time(client))
