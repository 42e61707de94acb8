"""Reads saved chats: an OpenAI request body, a bare list of messages, or JSON Lines of either.

JSON Lines may also hold one message a line, which together are one chat.
"""

import re
import sys
from pathlib import Path
from typing import Annotated, Any

import msgspec

from pleat.errors import PleatError, invalid
from pleat.formats.json_fields import JsonObject

_Count = Annotated[int, msgspec.Meta(ge=1, lt=2**31)]


class Chat(msgspec.Struct):
    messages: Annotated[list[JsonObject], msgspec.Meta(min_length=1)]
    model: str | None = None
    tools: list[JsonObject] | None = None
    max_completion_tokens: _Count | None = None
    max_tokens: _Count | None = None


def read_chats(path: str) -> dict[str, Chat]:
    """Return each chat by where it is, such as `chats.jsonl, line 3`."""
    values = read_json(path)
    if any(isinstance(value, dict) and "role" in value for value in values.values()):
        values = {path: list(values.values())}
    return {place: _chat(value, place) for place, value in values.items()}


def read_json(path: str) -> dict[str, Any]:
    """Return each value of a JSON or JSON Lines file by where it is. `-` is standard input."""
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
        text = data.decode("utf-8-sig")
    except OSError as error:
        raise invalid(path, f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise invalid(path, "is not UTF-8 text. Save it as UTF-8.") from None
    # splitlines() would also split at characters that a JSON string may hold.
    lines = {n: line for n, line in enumerate(re.split(r"\r\n?|\n", text), 1) if line.strip()}
    if not lines:
        raise invalid(path, "is empty")
    if len(lines) > 1 and _is_whole_value(lines[min(lines)]):
        return {f"{path}, line {n}": _parse(line, path, n) for n, line in lines.items()}
    return {path: _parse(text, path, 1)}


def _is_whole_value(line: str) -> bool:
    try:
        _parse(line, "", 1)
    except PleatError:
        return False
    return True


def _parse(text: str, path: str, first_line: int) -> Any:
    try:
        return msgspec.json.decode(text)
    except RecursionError:
        raise invalid(path, "is nested too deeply") from None
    except msgspec.DecodeError as error:
        problem, _, byte = str(error).removesuffix(")").partition(" (byte ")
        line = first_line + text.encode().count(b"\n", 0, int(byte) if byte else None)
        raise invalid(f"{path}, line {line}:", problem) from None


def _chat(value: Any, place: str) -> Chat:
    try:
        return msgspec.convert({"messages": value} if isinstance(value, list) else value, Chat)
    except msgspec.ValidationError as error:
        expected = "an OpenAI request body or a list of messages, each with a `role`"
        raise invalid(place, f"is not {expected}: {error}") from None
