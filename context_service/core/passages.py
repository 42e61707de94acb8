"""Finds the passages of a transcript that are worth showing again, once their messages are hidden.

The index holds hashes and offsets, never text, and reads each message once.
"""

import re
import threading
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import groupby
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from context_service.core.shorten import keep_ends
from pleat.chat.v1 import chat_pb2 as chat
from pleat.formats.text import speaker, text_of
from pleat.text.ranking import Index, Scores, terms

OWN_TEXT = -1  # A span's `call`, when it is in none.

# A short text is one passage. A longer one splits after a paragraph, line, sentence or word.
_PASSAGE = re.compile(
    r".{1,1200}+\Z | .{300,900} \n\n | .{300,900} \n | .{300,900} (?:[.!?]\s|[。！？])"
    r" | .{300,900} \s | .{900}",
    re.DOTALL | re.VERBOSE,
)
_QUERY_LENGTH = 2000
_LABEL_LENGTH = 100
_MOST_CALLS = 64  # How far back a result's call is looked for.
_GAP_TOKENS = 3
_REPLY_LENGTH = 30  # A reply as short as "Yes" means something else each time that it is said.
_MISSES = 8  # The choice ends after this many passages did not fit.

# The weights below were tuned on the development half of `benchmarks.recall`.
_RECENT = 0.15, 0.1, 0.07  # What the last few messages add to the request, newest first.
# The share of a message's best score that its neighbours get. An answer follows its question.
_NEARBY = {-2: 0.15, -1: 0.25, 0: 0.5, 1: 0.5, 2: 0.25}
_ADJACENT = 0.3  # The share that a passage gives to the passages on each side, in its message.
_FAINT = 0.25  # A score below this share of a unique word's is no match at all.
_WEAK = 0.15  # A match below this share of the best is noise.
_USER_MATCH, _USER_WORTH = 2, 3
_PROSE_WORTH = 0.3  # The model can say its own words again.
_MATCH_WORTH = 2
_HALF_LIFE = 30  # In messages.
_NEW_ENOUGH = 0.2  # The share of a passage that must be missing from the prompt.


class Span(NamedTuple):
    """Where a passage is: in a message's own text, or in the arguments of one of its calls."""

    position: int
    call: int
    start: int
    end: int


class Recalled(NamedTuple):
    spans: Sequence[Span] = ()
    matched: frozenset[int] = frozenset()  # The positions that match, chosen or not.


def text(message: chat.Message, span: Span) -> str:
    """Return the words that a span covers."""
    return _source(message, span.call)[span.start : span.end]


def quote(messages: Sequence[chat.Message], spans: Iterable[Span]) -> str:
    """Return the spans' words, each after who said them. A blank line marks a jump in time."""
    quotes: list[str] = []
    last = None
    for (position, call), group in groupby(spans, lambda span: span[:2]):
        source, pieces, done = _source(messages[position], call), [], 0
        for span in group:
            pieces += ["[...]"] * (span.start > done) + [source[span.start : span.end]]
            done = span.end
        pieces += ["[...]"] * (done < len(source))
        quotes += [""] * (last is not None and position > last + 1)
        last = position
        quotes.append(f"{_label(messages, position, call)}: " + "\n".join(pieces))
    return "\n".join(quotes)


class Passages:
    """The index of one conversation. Calls may share it, even if their transcripts differ.

    `digests` names each message, and messages past the last of them are not looked at.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._digests: list[bytes] = []
        self._index = Index()
        self._rows = array("i")  # For each passage, its span and then its message's role.

    @property
    def size(self) -> int:
        """The bytes that it holds."""
        return self._index.size + 4 * len(self._rows) + 64 * len(self._digests)

    def recall(
        self,
        messages: Sequence[chat.Message],
        digests: Sequence[bytes],
        *,
        query: Sequence[int],
        shown: Iterable[chat.Message],
        hidden: Collection[int],
        tokens: int,
        count: Callable[[str], int],
    ) -> Recalled:
        """Choose the passages of `hidden` messages that best match the messages at `query`."""
        rows, match = self._search(messages, digests, query)
        position, _, start, end, role = rows.T
        value = match * _among(position, hidden, len(messages))
        value[value < _WEAK * value.max(initial=0)] = 0
        value[role == chat.ROLE_USER] *= _USER_MATCH
        value /= (end - start + 100) ** 0.35
        spans = _choose(messages, rows, value, shown, tokens, count, may_repeat=_REPLY_LENGTH)
        return Recalled(spans, frozenset(position[value > 0].tolist()))

    def worth(
        self,
        messages: Sequence[chat.Message],
        digests: Sequence[bytes],
        *,
        query: Sequence[int],
        shown: Iterable[chat.Message],
        hidden: Collection[int],
        tokens: int,
        count: Callable[[str], int],
        stale: Collection[int] = (),
    ) -> list[Span]:
        """Choose the passages of `hidden` messages that later turns are likeliest to need."""
        rows, match = self._search(messages, digests, query)
        position, call, start, end, role = rows.T
        value = 1 + _MATCH_WORTH * match / (match.max(initial=0) or 1)
        value /= 1 + (len(messages) - position) / _HALF_LIFE
        value[(role == chat.ROLE_ASSISTANT) & (call == OWN_TEXT)] *= _PROSE_WORTH
        # The user's words do not age. Short messages go first, and each is kept whole if it can be.
        whole = np.bincount(position, end - start)[position]
        by_user = role == chat.ROLE_USER
        value[by_user] = _USER_WORTH
        value /= np.sqrt(np.where(by_user, whole, end - start) + 100)
        value *= _among(position, hidden, len(messages)) & ~_among(position, stale, len(messages))
        return _choose(messages, rows, value, shown, tokens, count)

    def _search(
        self, messages: Sequence[chat.Message], digests: Sequence[bytes], query: Sequence[int]
    ) -> tuple[NDArray[np.int32], Scores]:
        """Return each passage's row, and its score with a share of its neighbours' scores."""
        with self._lock:
            self._update(messages, list(digests))
            rows = np.array(self._rows).reshape(-1, 5)
            own = self._index.scores(_query(messages, len(digests), query))
        position = rows[:, 0]
        own[_among(position, query, len(messages))] = 0
        own[own < _FAINT * np.log1p(len(own))] = 0
        best = np.zeros(len(messages) + 4)  # With two empty places at each end.
        np.maximum.at(best, position + 2, own)
        nearby = [share * np.roll(best, offset)[2:-2] for offset, share in _NEARBY.items()]
        match = own + np.maximum.reduce(nearby)[position]
        together = _ADJACENT * (position[1:] == position[:-1])
        match[1:] += together * own[:-1]
        match[:-1] += together * own[1:]
        return rows, match

    def _update(self, messages: Sequence[chat.Message], digests: list[bytes]) -> None:
        """Forget the messages that were edited or removed, and index those that are new."""
        known = len(self._digests)
        if digests[:known] != self._digests:
            pairs = enumerate(zip(digests, self._digests, strict=False))
            known = next((at for at, (new, old) in pairs if new != old), len(digests))
            kept = int(np.searchsorted(np.array(self._rows)[::5], known))
            self._index.truncate(kept)
            del self._rows[5 * kept :], self._digests[known:]
        for position in range(known, len(digests)):
            self._add(messages, position)
            self._digests.append(digests[position])

    def _add(self, messages: Sequence[chat.Message], position: int) -> None:
        message = messages[position]
        for call in range(OWN_TEXT, len(message.tool_calls)):
            is_speech = call == OWN_TEXT and message.role != chat.ROLE_TOOL
            # Each part of a file is also found by the file's name.
            subject = [] if is_speech else terms(_label(messages, position, call))
            for passage in _PASSAGE.finditer(_source(message, call)):
                self._index.add(terms(passage[0]) + subject)
                self._rows.extend((position, call, *passage.span(), message.role))


def _query(messages: Sequence[chat.Message], end: int, request: Sequence[int]) -> dict[int, float]:
    """Weigh the terms of the request and, for less, those of the last few messages."""
    weights: defaultdict[int, float] = defaultdict(float)
    recent = dict(zip(reversed(range(end)), _RECENT, strict=False))
    for position, weight in (recent | dict.fromkeys(request, 1.0)).items():
        words = keep_ends("\n".join(_sources(messages[position])), _QUERY_LENGTH)
        found = dict.fromkeys(terms(words))
        # A long message has more terms, but should not have more say.
        weight /= max(len(found) / 8, 1) ** 0.5
        for term in found:
            weights[term] += weight
    return weights


def _choose(
    messages: Sequence[chat.Message],
    rows: NDArray[np.int32],
    value: Scores,
    shown: Iterable[chat.Message],
    tokens: int,
    count: Callable[[str], int],
    may_repeat: int = 0,
) -> list[Span]:
    """Take the best passages that fit, but none whose lines are mostly in the prompt already.

    Messages of up to `may_repeat` characters are taken even so.
    """
    if tokens <= 0 or not value.any():
        return []
    seen = _lines("\n".join(source for message in shown for source in _sources(message)))
    source = cache(lambda position, call: _source(messages[position], call))
    chosen: list[Span] = []
    labelled = set()
    misses = 0
    # Of equal passages the newer wins. Looking at no more than `tokens` of them bounds the time.
    best_first = np.argsort(value, kind="stable")[::-1][: min(np.count_nonzero(value), tokens)]
    for span in map(Span._make, rows[best_first, :4].tolist()):
        whole = source(span.position, span.call)
        words = whole[span.start : span.end]
        lines = _lines(words)
        is_new = sum(map(len, lines - seen)) > _NEW_ENOUGH * sum(map(len, lines))
        if not is_new and len(whole) > may_repeat:
            continue
        cost = count(words) + _GAP_TOKENS
        if span[:2] not in labelled:
            cost += count(_label(messages, span.position, span.call))
        if cost <= tokens:
            tokens -= cost
            seen |= lines
            labelled.add(span[:2])
            chosen.append(span)
        elif (misses := misses + 1) == _MISSES:
            break
    return _joined(sorted(chosen))


def _joined(spans: list[Span]) -> list[Span]:
    joined: list[Span] = []
    for span in spans:
        if joined and joined[-1][:2] == span[:2] and joined[-1].end == span.start:
            span = span._replace(start=joined.pop().start)
        joined.append(span)
    return joined


def _among(position: NDArray[np.int32], some: Collection[int], count: int) -> NDArray[np.bool_]:
    mask = np.zeros(count, np.bool_)
    mask[list(some)] = True
    return mask[position]


def _lines(words: str) -> set[str]:
    return set(map(str.strip, words.split("\n")))


def _sources(message: chat.Message) -> Iterator[str]:
    return map(partial(_source, message), range(OWN_TEXT, len(message.tool_calls)))


def _source(message: chat.Message, call: int) -> str:
    """Return a message's own text, or a call's arguments with their strings unescaped."""
    if call == OWN_TEXT:
        return text_of(message)
    arguments = message.tool_calls[call].arguments
    try:
        fields = msgspec.json.decode(arguments, type=dict[str, msgspec.Raw])
        return "\n".join(f"{name}:{_unescaped(value)}" for name, value in fields.items())
    except (msgspec.DecodeError, RecursionError):
        return arguments


def _unescaped(value: msgspec.Raw) -> str:
    words = str(value, "utf-8")
    if words[0] == '"':
        words = msgspec.json.decode(value, type=str)
    return f"\n{words}" if "\n" in words else f" {words}"


def _label(messages: Sequence[chat.Message], position: int, call: int) -> str:
    """Say who wrote a source. For a call or its result, that includes the call's start."""
    message = messages[position]
    if call != OWN_TEXT:
        return f"{speaker(message)} called {_brief(message.tool_calls[call])}"
    if message.role == chat.ROLE_TOOL:
        earlier = (messages[at] for at in reversed(range(position)[-_MOST_CALLS:]))
        caller = next((each for each in earlier if each.role != chat.ROLE_TOOL), message)
        for each in caller.tool_calls:
            if each.id == message.tool_call_id:
                return f"result of {_brief(each)}"
    return speaker(message)


def _brief(call: chat.ToolCall) -> str:
    return " ".join(f"{call.name} {call.arguments[:_LABEL_LENGTH]}".split())
