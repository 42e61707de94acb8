"""What a scripted model is asked, and what it can be told to do."""

import asyncio
import json
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pleat.models.tokens import tokenizer_for

Json = dict[str, Any]
_PROMPT_FIELDS = ("system", "messages", "instructions", "input", "system_instruction", "contents")


class Gate:
    """Holds a reply until the test calls `open()`. `await gate.reached()` waits for a caller."""

    def __init__(self) -> None:
        self._reached = threading.Event()
        self._opened = threading.Event()

    def open(self) -> None:
        self._opened.set()

    async def reached(self) -> None:
        await _until(self._reached)

    async def wait(self) -> None:
        self._reached.set()
        await _until(self._opened)


@dataclass
class Say:
    """An answer. In a list of pieces, a `Gate` or a number of seconds pauses the stream."""

    text: str | Sequence[str | Gate | float] = ""
    reasoning: str = ""
    calls: Sequence[tuple[str, str, str]] = ()  # Each is (id, name, arguments).
    signature: str = ""  # Signs the reasoning, on Anthropic's wire.
    refusal: str = ""  # This and the citations are sent only on OpenAI's wires.
    annotations: Sequence[Json] = ()
    finish: str = "stop"
    usage: bool = True
    input_tokens: int | None = None  # Default: the model's own count.
    cached_tokens: int = 0
    gate: Gate | None = None  # Before the response's headers, as is `delay`.
    delay: float = 0
    # In place of the finish reason: end cleanly, reset, go silent, or send an error event.
    fault: "Literal['end', 'reset', 'stall', 'garbage'] | Refuse | None" = None

    @property
    def pieces(self) -> Sequence[str | Gate | float]:
        if isinstance(self.text, str):
            return [self.text[at : at + 16] for at in range(0, len(self.text), 16)]
        return self.text


@dataclass
class Refuse:
    """An error in the wire's own envelope."""

    status: int
    message: str
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass
class Raw:
    """Exactly this response. `Raw()` is an empty 200."""

    body: str | bytes = ""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass
class Call:
    """One request. `closed` turns true when its reply has ended or its caller has left."""

    path: str
    headers: Mapping[str, str]
    body: Json
    tokens: int
    refused: bool = False  # By the model's `window` or `strict`.
    closed: bool = False

    @property
    def messages(self) -> list[Json]:
        return self.body["messages"]

    @property
    def text(self) -> str:
        """All the text of its messages."""
        return "\n".join(_texts([self.body.get(field) for field in _PROMPT_FIELDS]))

    @property
    def max_tokens(self) -> int | None:
        body = self.body | self.body.get("options", {})
        names = ("max_tokens", "max_completion_tokens", "num_predict")
        return next((body[name] for name in names if name in body), None)


Step = str | Say | Refuse | Raw | Callable[[Call], Any]


@dataclass
class ScriptedModel:
    window: int | None = None  # Refuses a prompt and output allowance that are over it.
    ratio: float = 1.0  # Its token count over cl100k's.
    names_window: bool = True  # Whether that refusal has numbers. Ollama's never does.
    listed: bool = False  # Whether the server's listing tells the window.
    truncates: bool = False  # Reads only `window` tokens and answers 200, rather than refuse.
    strict: bool = False  # Refuses messages that have `broken_rules`.
    default: Step = "OK"
    calls: list[Call] = field(default_factory=list)
    steps: deque[Step] = field(default_factory=deque)

    def script(self, *steps: Step) -> None:
        self.steps.extend(steps)


def count(messages: Sequence[Json], tools: Sequence[Json] = (), ratio: float = 1.0) -> int:
    """The server's own count: text and calls, 4 a message, 500 an image, and the tools' JSON."""
    texts = [*_texts(messages), json.dumps(tools, separators=(",", ":")) if tools else ""]
    parts = [p for m in messages if isinstance(m.get("content"), list) for p in m["content"]]
    images = sum(part["type"].startswith("image") for part in parts)
    return round((sum(map(tokens_in, texts)) + 4 * len(messages)) * ratio) + 500 * images


def tokens_in(text: str) -> int:
    return tokenizer_for("").count(text)


def _texts(value: Any) -> list[str]:
    if isinstance(value, dict):
        keys = ("content", "parts", "text", "tool_calls", "function", "name", "arguments", "input")
        value = [
            json.dumps(value[k]) if k in keys[-2:] and isinstance(value[k], dict) else value[k]
            for k in keys
            if k in value
        ]
    if isinstance(value, list | tuple):
        return [text for item in value for text in _texts(item)]
    return [value] if isinstance(value, str) else []


async def _until(event: threading.Event) -> None:
    while not event.is_set():  # noqa: ASYNC110 (it is set from another thread's loop)
        await asyncio.sleep(0.002)
