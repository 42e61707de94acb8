"""The conversations that benchmarks run on, as OpenAI-format dicts."""

import json
import os
import random
import re
import string
import sysconfig
from functools import cache
from pathlib import Path
from typing import Any

Message = dict[str, Any]
SHARED = Path(os.environ.get("BENCH_DATA", Path(__file__).parents[2] / "shared"))
_LIBRARY = Path(sysconfig.get_path("stdlib"))
_ROOT = "/home/dev/project"


def dataset(name: str) -> list[dict[str, Any]]:
    """The lines of a public data set, such as `data/airline.jsonl`."""
    path = SHARED / name
    if not path.exists():
        raise SystemExit(f"This benchmark needs {name}. Set BENCH_DATA to the folder that has it.")
    return [json.loads(line) for line in path.read_text().split("\n") if line]


def airline() -> list[list[Message]]:
    return [run["messages"] for run in dataset("data/airline.jsonl")]


def joined_airline(count: int) -> list[Message]:
    """Airline runs, one after another under one system message."""
    runs = airline()
    return [runs[0][0], *(message for run in runs for message in run[1:])][:count]


def airline_with_reads(count: int, seed: int = 0) -> list[Message]:
    """Airline runs, over and over, in which the agent reads a file after every third request."""
    agent, runs = _Agent(random.Random(seed)), airline()
    agent.messages, requests = [runs[0][0]], 0
    while len(agent.messages) < count:
        for message in unseen(runs[agent.chance.randrange(len(runs))][1:]):
            agent.messages.append(message)
            if message["role"] == "user" and (requests := requests + 1) % 3 == 0:
                agent.read(agent.chance.choice(list(_sources())))
    return agent.messages[:count]


def coding_agent(count: int, seed: int = 0) -> list[Message]:
    """A generated agent that searches, reads and edits the source of Python's own library.

    It has the proportions of recorded chats: 1.7 MB to 1,000 messages, 57% of it tool results
    and 32% arguments. Most calls use a path or URL from earlier, the recent ones more often.
    """
    agent = _Agent(random.Random(seed))
    while len(agent.messages) < count:
        agent.task()
    return agent.messages[:count]


def turns_of(chat: list[Message]) -> list[int]:
    """The length of the history each time that the model was asked."""
    return [index for index, message in enumerate(chat) if message["role"] == "assistant"]


def unseen(chat: list[Message]) -> list[Message]:
    """A copy in which no message has been cached: each ends in a new word or has a new call id."""
    mark = "".join(random.choices(string.ascii_lowercase, k=6))
    text = json.dumps(chat).replace('"call_', f'"call_{mark}')
    return [
        m | {"content": f"{m['content']} {mark}"} if m["role"] != "tool" and m["content"] else m
        for m in json.loads(text)
    ]


@cache
def _sources() -> dict[str, str]:
    skipped = {"site-packages", "test", "tests", "idlelib", "lib2to3", "encodings", "pydoc_data"}
    files = (p for p in sorted(_LIBRARY.rglob("*.py")) if skipped.isdisjoint(p.parts))
    texts = {f"{_ROOT}/{p.relative_to(_LIBRARY)}": p.read_text(errors="replace") for p in files}
    return {path: text for path, text in texts.items() if len(text) > 6000}


class _Agent:
    def __init__(self, chance: random.Random) -> None:
        self.messages: list[Message] = [
            {"role": "system", "content": "You are a coding agent. Work with the tools. " * 20}
        ]
        self.chance = chance
        self._paths = list(_sources())
        self._known: list[str] = []
        self._shown: dict[str, str] = {}  # What the last read of each file gave.

    def task(self) -> None:
        chance = self.chance
        path = chance.choice(self._paths)
        url = f"https://tracker.example.org/project/issues/{chance.randrange(1000, 99999)}"
        self._known.append(path)
        self._say("user", f"The bug in {url} seems to come from {path}. Please fix it.")
        steps = chance.choices([self._search, self.read, self._edit], [2, 4, 4], k=8)
        steps.insert(chance.randrange(8), lambda: self._call("fetch", self._text(path), url=url))
        for step in steps[: chance.randrange(3, 10)]:
            step()
        self._say("assistant", f"I changed it. For reference:\n{self._text(path, 1100)}")

    def _search(self) -> None:
        hits = self.chance.sample(self._paths, self.chance.randrange(2, 12))
        lines = [f"{path}:{n * 37 + 5}: {self._text(path, 40)!r}" for n, path in enumerate(hits)]
        word = self.chance.choice(re.findall(r"[a-z]{4,}", _sources()[hits[0]]))
        self._call("search", "\n".join(lines), pattern=word)
        self._known += self.chance.sample(hits, 2)

    def read(self, path: str = "") -> None:
        path = path or self._recall()
        self._shown[path] = self._text(path, 4700)
        self._call("read_file", self._shown[path], path=path)

    def _edit(self) -> None:
        path = self._recall()
        old = self._part(self._shown.get(path) or _sources()[path], 1200)
        new = self._text(path, 1800)
        result = "Edited." if self.chance.random() > 0.02 else None  # A few were interrupted.
        self._call("edit_file", result, path=path, oldText=old, newText=new)

    def _recall(self) -> str:
        back = min(int(self.chance.expovariate(1 / 3)), len(self._known) - 1)
        self._known.append(self._known.pop(-1 - back))
        return self._known[-1]

    def _text(self, path: str, mean: int = 1500) -> str:
        return self._part(_sources()[path], mean)

    def _part(self, source: str, mean: int) -> str:
        length = min(int(mean * self.chance.lognormvariate(-0.5, 1)) + 1, 58_000)
        start = self.chance.randrange(max(1, len(source) - length))
        return source[start : start + length]

    def _say(self, role: str, content: str) -> None:
        self.messages.append({"role": role, "content": content})

    def _call(self, tool: str, result: str | None, **arguments: str) -> None:
        call_id = f"call_{self.chance.getrandbits(64):016x}"
        function = {"name": tool, "arguments": json.dumps(arguments)}
        call = {"id": call_id, "type": "function", "function": function}
        self.messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        if result is not None:
            self.messages.append({"role": "tool", "tool_call_id": call_id, "content": result})
