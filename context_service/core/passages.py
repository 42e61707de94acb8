"""Finds the passages of a transcript that are worth showing again, once their messages are hidden.

The index holds hashes and offsets, never text, and reads each message once.
"""

import re
import threading
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from context_service.core.quotes import OWN_TEXT, Span, label, source, sources
from context_service.core.shorten import keep_ends
from pleat.chat.v1 import chat_pb2 as chat
from pleat.text.ranking import Index, Scores, rank, terms

# A short text is one passage. A longer one splits after a paragraph, line, row, sentence or word.
_PASSAGE = re.compile(
    r".{1,1200}+\Z | .{300,900} \n\n | .{300,900} \n | .{300,900} (?:\},|[.!?]\s|[。！？])"
    r" | .{300,900} [\s,] | .{900}",
    re.DOTALL | re.VERBOSE,
)
_SENTENCE = re.compile(
    r".{20,200}? (?:\n|\},|[.!?]\s|[。！？]) | .{20,200} \s | .{1,200}", re.S | re.X
)
_QUERY_LENGTH = 2000
_LINE_TOKENS, _FENCE_TOKENS = 2, 7  # What a quote of one line adds, and one of several.
_SMALLEST_PART = 40  # Tokens.
_REPLY_LENGTH = 30  # A reply as short as "Yes" means something else each time that it is said.
_MISSES = 8  # The choice ends after this many passages did not fit.

# The weights below were tuned on the development half of `benchmarks.recall`.
_RECENT = 0.15, 0.1, 0.07  # What the last few messages add to the request, newest first.
# The share of a message's best score that its neighbours get. An answer follows its question.
_NEARBY = {-2: 0.15, -1: 0.25, 0: 0.5, 1: 0.5, 2: 0.25}
_ADJACENT = 0.3  # The share that a passage gives to the passages on each side, in its message.
_COMMON = 0.4  # A word in more than this share of the passages says nothing.
_FAINT = 0.25  # A score below this share of a unique word's is no match at all.
_WEAK = 0.15  # A match below this share of the best is noise.
_USER_MATCH = 2
_USERS_CHARACTERS = 1.2  # For each token of room: about a third of it.
_MATCH_WORTH = 4
_HALF_LIFE = 30  # In messages.
_NEW_ENOUGH = 0.2  # The share of a passage that must be missing from the prompt.

Mask = NDArray[np.bool_]  # For each position.
Rows = NDArray[np.int32]  # For each passage, its span and then its message's role.


class Search(NamedTuple):
    """What to choose from, and how much. Numbers are positions in `messages`."""

    messages: Sequence[chat.Message]
    digests: list[bytes]  # They name the messages. Any past the last of them are not looked at.
    request: Sequence[int]
    hidden: Mask
    shown: Iterable[Iterable[int]]  # `lines_of` the prompt so far, which are not repeated.
    tokens: int
    count: Callable[[str], int]


def lines_of(text: str) -> Sequence[int]:
    """Hash each line of a text, whatever its indentation."""
    return array("q", map(hash, map(str.strip, text.split("\n"))))


class Passages:
    """The index of one conversation. Calls may share it, even if their transcripts differ."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._digests: list[bytes] = []
        self._index = Index()
        self._rows = array("i")

    @property
    def size(self) -> int:
        """The bytes that it holds."""
        return self._index.size + 4 * len(self._rows) + 64 * len(self._digests)

    def by_match(self, search: Search) -> tuple[list[Span], set[int]]:
        """Choose the passages that best match the request. Also return all positions that match."""
        rows, value = self._match(search)
        position, _, start, end, role = rows.T
        value[value < _WEAK * value.max(initial=0)] = 0
        is_best = (value > 0) & (value == value.max(initial=0))
        value[role == chat.ROLE_USER] *= _USER_MATCH
        value /= np.where(is_best, 1, (end - start + 100) ** 0.35)
        return _choose(search, rows, value, _REPLY_LENGTH), set(position[value > 0].tolist())

    def by_worth(self, search: Search) -> list[Span]:
        """Choose the passages that later turns are likeliest to need.

        The user's words come first, up to their share. Then come calls and results, by match and
        age, then the rest of the user's words, and last what the model said and can say again.
        """
        rows, match = self._match(search)
        position, call, start, end, role = rows.T
        hidden, age = search.hidden[position], len(search.digests) - position
        value = (1 + _MATCH_WORTH * match / (match.max(initial=0) or 1)) / (1 + age / _HALF_LIFE)
        tier = np.where((role == chat.ROLE_TOOL) | (call != OWN_TEXT), 3, 1)

        # Short messages go first, so that as many as possible are kept whole.
        said = np.flatnonzero(hidden & (role == chat.ROLE_USER))
        value[said] = 1 / np.bincount(position, end - start)[position[said]]
        said = said[np.argsort(-value[said], kind="stable")]
        lengths = (end - start)[said]
        in_share = lengths.cumsum() - lengths < search.tokens * _USERS_CHARACTERS
        tier[said] = np.where(in_share, 4, 2)
        return _choose(search, rows, hidden * (tier + value / (1 + value)))

    def _match(self, search: Search) -> tuple[Rows, Scores]:
        """Score each hidden passage, with a share of its neighbours' scores."""
        with self._lock:
            self._update(search.messages, search.digests)
            rows = np.array(self._rows).reshape(-1, 5)
            own = self._index.scores(_query(search), _COMMON)
        position = rows[:, 0]
        own[np.isin(position, search.request[-8:]) | (own < _FAINT * np.log1p(len(own)))] = 0
        best = np.zeros(len(search.digests) + 4)  # With two empty places at each end.
        np.maximum.at(best, position + 2, own)
        nearby = [share * best[2 - step : len(best) - 2 - step] for step, share in _NEARBY.items()]
        match = own + np.maximum.reduce(nearby)[position]
        together = _ADJACENT * (position[1:] == position[:-1])
        match[1:] += together * own[:-1]
        match[:-1] += together * own[1:]
        return rows, match * search.hidden[position]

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
        for call, text in enumerate(sources(message), OWN_TEXT):
            is_speech = call == OWN_TEXT and message.role != chat.ROLE_TOOL
            # Each part of a file is also found by the file's name.
            subject = [] if is_speech else terms(label(messages, position, call))
            for passage in _PASSAGE.finditer(text):
                self._index.add(terms(passage[0]) + subject)
                self._rows.extend((position, call, *passage.span(), message.role))


def _query(search: Search) -> dict[int, float]:
    """Weigh the terms of the request and, for less, those of the last few messages."""
    weights: defaultdict[int, float] = defaultdict(float)
    recent = dict(zip(reversed(range(len(search.digests))), _RECENT, strict=False))
    for position, weight in (recent | dict.fromkeys(search.request[-8:], 1.0)).items():
        found = dict.fromkeys(terms(_ends(search.messages[position])))
        # A long message has more terms, but should not have more say.
        weight /= max(len(found) / 8, 1) ** 0.5
        for term in found:
            weights[term] += weight
    return weights


def _choose(search: Search, rows: Rows, value: Scores, may_repeat: int = 0) -> list[Span]:
    """Take the best passages that fit, but none whose lines are mostly in the prompt already.

    Messages of up to `may_repeat` characters are taken even so.
    """
    messages, tokens = search.messages, search.tokens
    if tokens <= 0 or not value.any():
        return []
    seen = set[int]().union(*search.shown)
    source_at = cache(lambda position, call: source(messages[position], call))
    chosen: list[Span] = []
    labelled, misses = set(), 0
    # Of equal passages the newer wins. Looking at no more than `tokens` of them bounds the time.
    best_first = np.argsort(value, kind="stable")[::-1][: min(np.count_nonzero(value), tokens)]
    for row in best_first:
        span = Span(*rows[row, :4].tolist())
        whole = source_at(span.position, span.call)
        words = whole[span.start : span.end]
        lines = set(map(str.strip, words.split("\n")))
        new = [line for line in lines if hash(line) not in seen]
        is_new = sum(map(len, new)) > _NEW_ENOUGH * sum(map(len, lines))
        if not is_new and len(whole) > may_repeat:
            continue
        room = tokens - (_LINE_TOKENS if words == whole and len(lines) == 1 else _FENCE_TOKENS)
        room -= 0 if span[:2] in labelled else search.count(label(messages, *span[:2])) + 1
        cost = search.count(words)
        if cost > room >= _SMALLEST_PART and not misses:
            span = _best_part(search, span, words, len(words) * room * 9 // (10 * cost))
            cost, misses = search.count(whole[span.start : span.end]), 1
        if cost <= room and span.end > span.start:
            tokens = room - cost
            seen.update(map(hash, new))
            labelled.add(span[:2])
            chosen.append(span)
        elif (misses := misses + 1) >= _MISSES:
            break
    return _joined(sorted(chosen))


def _best_part(search: Search, span: Span, words: str, length: int) -> Span:
    """Narrow a passage to its best sentence and those after it, or to nothing if none matches."""
    sentences = _SENTENCE.findall(words)
    request = " ".join(_ends(search.messages[position]) for position in search.request[-1:])
    best = next(iter(rank(request, sentences)), len(sentences))
    start = end = span.start + sum(map(len, sentences[:best]))
    for sentence in sentences[best:]:
        if end + len(sentence) - start > length:
            break
        end += len(sentence)
    return span._replace(start=start, end=end)


def _joined(spans: list[Span]) -> list[Span]:
    joined: list[Span] = []
    for span in spans:
        if joined and joined[-1][:2] == span[:2] and joined[-1].end == span.start:
            span = span._replace(start=joined.pop().start)
        joined.append(span)
    return joined


def _ends(message: chat.Message) -> str:
    return keep_ends("\n".join(sources(message)), _QUERY_LENGTH)
