"""Replaces the secrets in one text, or in a whole transcript."""

import copy
import re
from collections.abc import Iterable, Iterator

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

from pleat.chat.v1 import chat_pb2 as chat
from pleat.text.secrets import rules, words
from pleat.text.secrets.answers import question_in, secrets_answering, secrets_named_by
from pleat.text.secrets.rules import Span

REDACTED = "[secret]"
_ECHO_BYTES = range(4, 257)
_QUESTION = re.compile(r'"([^"]{1,300}[?？])"')  # A JSON string.
_PIECE = re.compile(rb"[\w+/.%-]{12,256}")


def redact(text: str) -> str:
    """Return the text with `[secret]` in place of each secret."""
    data = _encoded(text)
    return _replaced(text, data, rules.find(data))


def secrets_in(text: str) -> list[str]:
    data = _encoded(text)
    return [_decoded(data[start:end]) for start, end in _merged(rules.find(data))]


class Redactor:
    """Redacts one transcript, whose messages it must `read` in order.

    It also finds the answer to "What is your password?", and any secret that is repeated later.
    Each method returns the very text that it was given if there is nothing to replace.
    """

    def __init__(self) -> None:
        self._echoes = _Echoes()
        self._question = ""  # The open request for a secret.
        self._through_tool = False
        self._last_said = ""  # By the user, if nobody has replied yet.

    def copy(self) -> "Redactor":
        """Return a redactor that can read on while this one is in use."""
        other = copy.copy(self)
        other._echoes = self._echoes.copy()
        return other

    def read(self, message: chat.Message, text: str) -> str:
        """Learn the secrets in the next message's text, and return it without them."""
        data = _encoded(text)
        spans = rules.find(data)
        # An agent may put its question to the user through a tool, whose result is the answer.
        answers = message.role == (chat.ROLE_TOOL if self._through_tool else chat.ROLE_USER)
        if answers and self._question:
            for answer in map(_encoded, secrets_answering(self._question, text)):
                if (start := data.find(answer)) >= 0:
                    spans.append((start, start + len(answer)))
        if message.role == chat.ROLE_USER:
            self._heard(text, answered=bool(spans))
        elif message.role == chat.ROLE_ASSISTANT:
            self._asked(text, [call.arguments for call in message.tool_calls])
        if spans:
            self._echoes.add(data[start:end] for start, end in spans)
        return _replaced(text, data, [*spans, *self._echoes.find(data)])

    def redact(self, text: str) -> str:
        """Redact any text, such as a summary, with all that was read so far. Learn nothing."""
        data = _encoded(text)
        return _replaced(text, data, [*rules.find(data), *self._echoes.find(data)])

    def holds_secret(self, text: str) -> bool:
        """Tell whether the text holds a secret, or the mark of one that was redacted."""
        return REDACTED in self.redact(text)

    def _heard(self, text: str, *, answered: bool) -> None:
        """Note a user's own announcement of a secret, just before it or just after."""
        if not answered and self._last_said:
            self._echoes.add(map(_encoded, secrets_named_by(text, self._last_said)))
        announces = text.rstrip()[-3:].endswith((":", " is")) or (len(text) < 60 and not answered)
        still_open = "" if answered or self._through_tool else self._question
        self._question = (announces and question_in(text)) or still_open
        self._through_tool, self._last_said = False, text[:200]

    def _asked(self, text: str, arguments: list[str]) -> None:
        """Note the assistant's question, and learn the secrets in its calls' arguments."""
        through_tool = ""
        for each in arguments:
            data = _encoded(each)
            if spans := rules.find(data):
                self._echoes.add(data[start:end] for start, end in spans)
            through_tool = through_tool or question_in(" ".join(_QUESTION.findall(each[:1000])))
        if text or through_tool or self._through_tool:
            self._question = through_tool or question_in(text)
        self._through_tool, self._last_said = bool(through_tool), ""


class _Echoes:
    """A growing set of secrets, searched for all at once and without regard to ASCII case.

    An automaton cannot grow, and rebuilding one for each new secret would take quadratic time.
    So there are a few, each under half the size of the one before it.
    """

    def __init__(self) -> None:
        self._known = {word.encode() for word in words.DEFAULTS}  # These are never searched for.
        self._groups: list[tuple[list[bytes], BytesAhoCorasick]] = []

    def copy(self) -> "_Echoes":
        other = _Echoes()
        other._known, other._groups = self._known.copy(), self._groups.copy()
        return other

    def add(self, secrets: Iterable[bytes]) -> None:
        forms = {form for secret in secrets for form in _forms(secret.lower())}
        if not (group := list(forms - self._known)):
            return
        self._known.update(group)
        while self._groups and len(self._groups[-1][0]) <= 2 * len(group):
            group += self._groups.pop()[0]
        automaton = BytesAhoCorasick(group, MatchKind.LeftmostLongest, Implementation.ContiguousNFA)
        self._groups.append((group, automaton))

    def find(self, data: bytes) -> Iterator[Span]:
        data = data.lower() if self._groups else data
        for _, automaton in self._groups:
            for _, start, end in automaton.find_matches_as_indexes(data):
                # A word or a number counts only when it is not part of a longer one.
                inside = data[end : end + 1].isalnum() or (
                    data[start - 1 : start].isalnum() and data[start - 2 : start - 1] != b"\\"
                )
                echo = data[start:end]
                if not (inside and (len(echo) < 6 or echo.isalpha() or echo.isdigit())):
                    yield start, end


def _forms(secret: bytes) -> Iterator[bytes]:
    """Yield a secret, and the parts that may be repeated alone: a key's line, a cookie's value."""
    if len(secret) in _ECHO_BYTES or (len(secret) == 3 and secret.isdigit()):  # A card's CVV.
        yield secret
    yield from (piece for piece in _PIECE.findall(secret) if re.search(rb"\d", piece))


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _decoded(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _replaced(text: str, data: bytes, spans: list[Span]) -> str:
    if not spans:
        return text
    pieces, done = [], 0
    for start, end in _merged(spans):
        pieces.append(data[done:start])
        done = end
    return _decoded(REDACTED.encode().join([*pieces, data[done:]]))
