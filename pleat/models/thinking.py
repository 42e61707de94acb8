"""Separating a leading `<think>` block from an answer as it streams, or after it."""

import re
from collections.abc import Iterable

_OPEN, _CLOSE = "<think>", "</think>"
_CLOSE_AT_LINE_EDGE = re.compile(rf"^{_CLOSE}|{_CLOSE}(?=\r?$)", re.MULTILINE)


def split_unopened(text: str, prompt: Iterable[str]) -> tuple[str, str]:
    """Split a whole answer into (reasoning, answer) at a `</think>` that has no opening tag.

    Some chat templates put the opening tag in the prompt. A stream cannot wait to find that out.
    """
    at = text.find(_CLOSE)
    if at >= 0 and any(_CLOSE in said for said in prompt):  # The answer may be quoting it.
        found = _CLOSE_AT_LINE_EDGE.search(text)
        at = found.start() if found else -1
    if at < 0 or text[:at].count(_OPEN) > text[:at].count(_CLOSE):
        return "", text
    return text[:at], text[at + len(_CLOSE) :].lstrip()


class ThinkSplitter:
    """Holds back only what may yet turn out to be one of the two tags."""

    def __init__(self) -> None:
        self._blank: list[str] = []
        self._held = ""
        self.feed = self._start  # The state: turns more text into (reasoning, answer).

    def flush(self) -> tuple[str, str]:
        held = "".join(self._blank) + self._held
        return (held, "") if self.feed == self._thinking else ("", held)

    def _start(self, text: str) -> tuple[str, str]:
        if not self._held:
            rest = text.lstrip()
            self._blank.append(text[: len(text) - len(rest)])
            text = rest
        text, self._held = self._held + text, ""
        if text.startswith(_OPEN):
            self._blank.clear()
            self.feed = self._thinking
            return self._thinking(text.removeprefix(_OPEN))
        if _OPEN.startswith(text):
            self._held = text
            return "", ""
        text, self._blank = "".join(self._blank) + text, []
        self.feed = self._answer
        return "", text

    def _thinking(self, text: str) -> tuple[str, str]:
        thought, closed, rest = (self._held + text).partition(_CLOSE)
        self._held = ""
        if closed:
            self.feed = self._gap
            return thought, self._gap(rest)[1]
        tag = thought.rfind("<")
        if tag >= 0 and _CLOSE.startswith(thought[tag:]):
            thought, self._held = thought[:tag], thought[tag:]
        return thought, ""

    def _gap(self, text: str) -> tuple[str, str]:
        if text := text.lstrip():
            self.feed = self._answer
        return "", text

    def _answer(self, text: str) -> tuple[str, str]:
        return "", text
