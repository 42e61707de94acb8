"""Whether a prompt holds what its reply needs, and what it costs, beside the peers' prompts."""

import argparse
import statistics
import tomllib
from collections.abc import Callable
from contextlib import AsyncExitStack
from itertools import count
from pathlib import Path
from typing import NamedTuple

from benchmarks import peers, processes, sides
from benchmarks.chats import Message, coding_agent, dataset, turns_of
from benchmarks.results import table
from benchmarks.sides import Prompt, Side, arguments_of, billed, reuse, text_of
from pleat.client import Client

ANSWER = 500  # Every side leaves this much of the window for the answer.
_CODING_WINDOWS = (8000, 16_000, 32_000)
_SHORTEST_LINE = 12


class Question(NamedTuple):
    text: str
    evidence: list[int]  # The indexes of the messages that answer it.
    answers: tuple[str, ...] = ()  # A right answer holds one of these words.

    def after(self, chat: list[Message]) -> list[Message]:
        return [*chat, {"role": "user", "content": self.text}]


Quiz = tuple[list[Message], list[Question]]
# Gives a side that has seen no chat yet.
NewSide = Callable[[], Side]


def long_chats(half: str) -> list[Quiz]:
    """BEAM's chats of about 120,000 tokens. They are grouped by topic, so halves alternate."""
    chats = dataset("data/long_chats.jsonl")[half == "report" :: 2]
    return [
        (chat["messages"], [Question(q["question"], q["evidence"]) for q in chat["questions"]])
        for chat in chats
    ]


def talk(half: str) -> Quiz:
    """A talk of 600 short turns, in which both sides tell of themselves."""
    dialogues = dataset("data/personas.jsonl")[100 * (half == "report") :]
    chat = [message for dialogue in dialogues for message in dialogue["messages"]][:600]
    asked = tomllib.loads(Path(__file__).with_name("recall_questions.toml").read_text())[half]
    return chat, [Question(text, [index], tuple(words.split())) for text, index, words in asked]


async def evidence(new: NewSide, quizzes: list[Quiz], window: int) -> list[str]:
    """Replay each chat, then ask each of its questions as the next turn."""
    found, turns = [], []
    for chat, questions in quizzes:
        side = new()
        turns.append([await side(chat[:end], window - ANSWER) for end in turns_of(chat)])
        for question in filter(lambda question: question.evidence, questions):
            sent = text_of((await side(question.after(chat), window - ANSWER)).messages)
            found.append([chat[index]["content"].strip() in sent for index in question.evidence])
    return [
        f"{statistics.mean(map(statistics.mean, found)):.1%}",
        f"{sum(map(sum, found)) / sum(map(len, found)):.1%}",
        f"{statistics.mean(map(reuse, turns)):.1%}",
        f"{statistics.mean(map(billed, turns)):,.0f}",
    ]


async def edits(new: NewSide, chat: list[Message]) -> list[str]:
    """Replay an agent's chat at each window, and count the edits whose lines were in sight."""
    needed = {end: _replaced_lines(chat, end) for end in turns_of(chat)}
    shares, prompts = [], dict[int, list[Prompt]]()
    for window in _CODING_WINDOWS:
        side, kept = new(), []
        for end in needed:
            prompt = await side(chat[:end], window - ANSWER)
            prompts.setdefault(window, []).append(prompt)
            sent = text_of(prompt.messages) if needed[end] else ""
            kept += [all(line in sent for line in lines) for lines in needed[end]]
        shares.append(f"{statistics.mean(kept):.1%}")
    middle = prompts[_CODING_WINDOWS[1]]
    return [str(len(kept)), *shares, f"{reuse(middle):.1%}", f"{billed(middle):,}"]


def _replaced_lines(chat: list[Message], end: int) -> list[list[str]]:
    """For each edit in a message, list the lines that it replaces and that the chat has shown."""
    texts = [each["oldText"] for each in arguments_of(chat[end]) if "oldText" in each]
    earlier = text_of(chat[:end]) if texts else ""
    lines = ([line.strip() for line in text.split("\n")] for text in texts)
    known = ([x for x in each if len(x) >= _SHORTEST_LINE and x in earlier] for each in lines)
    return list(filter(None, known))


def _langchain(trimmer: peers.Trimmer) -> Side:
    async def fit(history: list[Message], budget: int) -> Prompt:
        # It counts every message on each call, so it is spared those that it could never keep.
        recent = await sides.newest(history, 2 * budget)
        return await sides.peer(trimmer, "tokenizer")(recent.messages, budget)

    return fit


def _headroom(trimmer: peers.Trimmer) -> Side:
    async def fit(history: list[Message], budget: int) -> Prompt:
        # It compresses but does not fit, so the newest messages of its result are taken.
        recent = await sides.newest(history, 3 * budget)
        smaller = await sides.peer(trimmer, "compress")(recent.messages, budget)
        return await sides.newest(smaller.messages, budget)

    return fit


async def compare(new_sides: dict[str, NewSide], half: str) -> None:
    head = ["Side", "Evidence, by question", "By message", "Prefix reused", "Billed a chat"]
    for title, quizzes, window in (
        ("Long chats", long_chats(half), 16_000),
        ("A talk of 600 turns", [talk(half)], 4000),
    ):
        lines = [[name, *await evidence(new, quizzes, window)] for name, new in new_sides.items()]
        print(f"{title}, at {window:,}:\n\n{table(head, lines)}", flush=True)

    # There is only one recorded chat, and all of it was in view while tuning.
    agents = {
        "The recorded coding chat": dataset("data/coding.jsonl")[0]["messages"],
        "A generated coding chat": coding_agent(500, seed=500 if half == "report" else 7),
    }
    head = ["Side", "Edits", *(f"At {w:,}" for w in _CODING_WINDOWS), "Prefix reused", "Billed"]
    for title, agent in agents.items():
        lines = [[name, *await edits(new, agent)] for name, new in new_sides.items()]
        print(f"{title}:\n\n{table(head, lines)}", flush=True)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", choices=("develop", "report"), default="report")
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        services = await enter(processes.services(await enter(processes.upstream())))
        client, ids = await enter(Client(services.address)), map(str, count())
        new_sides: dict[str, NewSide] = {
            "Pleat": lambda: sides.pleat(client, ANSWER, conversation_id=next(ids)),
            "Pleat, `recall` off": lambda: sides.pleat(
                client, ANSWER, conversation_id=next(ids), recall=False
            ),
            "The newest messages": lambda: sides.newest,
        }
        if not arguments.no_peers:
            langchain = _langchain(stack.enter_context(peers.trimmer("langchain")))
            headroom = _headroom(stack.enter_context(peers.trimmer("headroom")))
            new_sides |= {"LangChain": lambda: langchain, "Headroom": lambda: headroom}
        await compare(new_sides, arguments.half)
