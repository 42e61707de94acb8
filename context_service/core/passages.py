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
_WORD, _NAME = re.compile(r"\w{4,}", re.ASCII), re.compile("[0-9_]|[A-Za-z][A-Z]")
_MOST_TERMS = 6_000_000  # Of one text, so that its index stays small enough to keep.
_QUERY_LENGTH = 12_000
_LINE_TOKENS, _FENCE_TOKENS = 2, 7  # What a quote of one line adds, and one of several.
_GAP_TOKENS, _LEAST_GAP = 4, 80  # A shorter run of characters is not worth leaving out.
_SMALLEST_PART = 40  # Tokens.
_REPLY_LENGTH = 30  # A reply as short as "Yes" means something else each time that it is said.
_MISSES = 8  # The choice ends after this many passages did not fit.

# The weights below were tuned with `benchmarks.recall`.
_EARLIER = 0.5  # The weight of a request's messages before its last.
_RECENT = 1, 0.7, 0.5  # How the last few messages compare in weight, newest first.
_CONTEXT = 2.5  # Their best score is at most this many times the request's.
# The share of a message's best score that its neighbours get. An answer follows its question.
_NEARBY = {-2: 0.15, -1: 0.25, 0: 0.5, 1: 0.5, 2: 0.25}
_ADJACENT = 0.3  # The share that a passage gives to the passages on each side, in its message.
_COMMON = 0.4  # A word in more than this share of the passages says nothing.
_FAINT = 0.25  # A score below this share of a unique word's is no match at all.
_RARE = 12  # Passages.
_WEAK = 0.15  # A match below this share of the best is noise.
_WHOLE = 2.5  # Characters for each token of room. A message up to that long is taken whole.
_TURN = 400  # Characters.
_USER_MATCH, _WORK_MATCH = 2, 6  # Beside the model's long replies. Work is calls and results.
_USERS_CHARACTERS = 0.8  # For each token of room: about a quarter of it.
_MATCH_WORTH = 1.5
_HALF_LIFE = 25  # In messages.

Mask = NDArray[np.bool_]  # For each position.
Rows = NDArray[np.int32]  # For each passage, its span and then its message's role.


class Search(NamedTuple):
    """What to choose from, and how much. Numbers are positions in `messages`."""

    messages: Sequence[chat.Message]
    digests: list[bytes]  # They name the messages. Any past the last of them are not looked at.
    request: Sequence[int]
    recent: float  # The weight of the last few messages, where the request's is 1.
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
        position, call, start, end, role = rows.T
        value[value < _WEAK * value.max(initial=0)] = 0
        # A message of a few paragraphs is best read whole, so its passages rise and fall together.
        whole = np.bincount(position, end - start)[position]
        is_short = (role != chat.ROLE_TOOL) & (whole <= search.tokens * _WHOLE)
        value = np.where(is_short, _best_of(position, value, len(search.digests))[position], value)
        is_best = (value > 0) & (value == value.max(initial=0))
        # In a talk of short turns both sides matter alike.
        value *= np.select(
            [
                (role == chat.ROLE_TOOL) | (call != OWN_TEXT),
                (role == chat.ROLE_USER) | (whole < _TURN),
            ],
            [_WORK_MATCH, _USER_MATCH],
            1,
        )
        value /= np.where(is_best, 1, (np.where(is_short, whole, end - start) + 100) ** 0.35)
        return _choose(search, rows, value, _REPLY_LENGTH), set(position[value > 0].tolist())

    def names_something_hidden(self, search: Search) -> bool:
        """Say whether the request has a name or a code that only a few hidden passages hold."""
        asked = search.request[-1]
        words = _WORD.findall(_ends(search.messages[asked]))
        names = {term for word in words if _NAME.search(word) for term in terms(word)[:1]}
        with self._lock:
            self._update(search.messages, search.digests)
            position = np.array(self._rows)[::5]
            holders = [position[each] for each in self._index.holders(names)]
        earlier = (each[each < asked] for each in holders)
        return any(0 < len(each) <= _RARE and search.hidden[each].all() for each in earlier)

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
        # A hidden part of the request, such as a long paste, is searched and is not the query.
        visible = [at for at in search.request[-8:] if not search.hidden[at]]
        request = dict.fromkeys(visible, _EARLIER) | dict.fromkeys(visible[-1:], 1.0)
        last = zip(reversed(range(len(search.digests))), _RECENT, strict=False)
        recent = {
            at: search.recent * w for at, w in last if not (at in request or search.hidden[at])
        }
        with self._lock:
            self._update(search.messages, search.digests)
            rows = np.array(self._rows).reshape(-1, 5)
            asked = self._index.scores(_query(search.messages, request), _COMMON)
            context = self._index.scores(_query(search.messages, recent), _COMMON)
        position, faint = rows[:, 0], _FAINT * np.log1p(len(rows))
        asked[np.isin(position, list(request))] = 0
        context[np.isin(position, [*request, *recent])] = 0
        # However well the last few messages match, they must not drown the request's matches.
        wanted = asked * search.hidden[position]
        if (top := wanted.max(initial=0)) >= faint > 0:
            context *= min(1, _CONTEXT * top / max(context.max(), top))
            context[wanted == top] = context.max()
        own = np.where(asked + context < faint, 0, asked + context)
        best = _best_of(position + 2, own, len(search.digests) + 4)  # Padded at each end.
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
            # A passage is also found by its speaker's name, or by its call's, such as a file's.
            subject = terms(message.name[:64] if is_speech else label(messages, position, call))
            left = _MOST_TERMS
            for passage in _PASSAGE.finditer(text):
                self._index.add(found := terms(passage[0]) + subject)
                self._rows.extend((position, call, *passage.span(), message.role))
                if (left := left - len(found)) < 0:
                    break


def _query(messages: Sequence[chat.Message], asked: dict[int, float]) -> dict[int, float]:
    """Weigh the terms of some messages, given each position's weight."""
    weights: defaultdict[int, float] = defaultdict(float)
    for position, weight in asked.items():
        found = dict.fromkeys(terms(_ends(messages[position])))
        # A long message has more terms, but should not have much more say.
        weight /= min(max(len(found) / 8, 1) ** 0.5, 3)
        for term in found:
            weights[term] += weight
    return weights


def _choose(search: Search, rows: Rows, value: Scores, may_repeat: int = 0) -> list[Span]:
    """Take the best passages that fit, without the lines that the prompt has already.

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
        is_speech = span.call == OWN_TEXT and rows[row, 4] != chat.ROLE_TOOL
        parts = [span] if len(whole) <= may_repeat else _new_parts(span, whole, seen)
        if not parts:
            continue
        parts = [span] if is_speech else parts  # What somebody said is quoted without gaps.
        words = "".join(whole[part.start : part.end] for part in parts)
        room = tokens - (_LINE_TOKENS if words == whole and "\n" not in words else _FENCE_TOKENS)
        room -= _GAP_TOKENS * (len(parts) - 1)
        room -= 0 if span[:2] in labelled else search.count(label(messages, *span[:2])) + 1
        cost = search.count(words)
        if cost > room >= _SMALLEST_PART and not misses:
            parts = [_best_part(search, span, whole, len(words) * room * 9 // (10 * cost))]
            words, misses = whole[parts[0].start : parts[0].end], 1
            cost = search.count(words)
        if words and cost <= room:
            tokens = room - cost
            seen.update(lines_of(words))
            labelled.add(span[:2])
            chosen += parts
        elif (misses := misses + 1) >= _MISSES:
            break
    return _joined(sorted(chosen))


def _new_parts(span: Span, whole: str, seen: set[int]) -> list[Span]:
    """Leave out a passage's long runs of lines that are in the prompt, or later in the passage.

    An edit's arguments repeat the lines around the change, and so do the reads before it.
    """
    parts: list[Span] = []
    later, end = set[int](), span.end
    for line in reversed(whole[span.start : span.end].splitlines(keepends=True)):
        key, start = hash(line.strip()), end - len(line)
        if line.strip() and key not in seen and key not in later:
            is_near = (parts[-1].start if parts else span.end) - end < _LEAST_GAP
            stop = (parts.pop().end if parts else span.end) if is_near else end
            parts.append(span._replace(start=start, end=stop))
        later.add(key)
        end = start
    if parts and parts[-1].start - span.start < _LEAST_GAP:
        parts[-1] = parts[-1]._replace(start=span.start)
    return parts


def _best_part(search: Search, span: Span, whole: str, length: int) -> Span:
    """Narrow a passage to its best sentence and those after it, or to nothing if none matches."""
    sentences = _SENTENCE.findall(whole, span.start, span.end)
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


def _best_of(position: Rows, scores: Scores, count: int) -> Scores:
    """Return the best score at each position."""
    best = np.zeros(count)
    np.maximum.at(best, position, scores)
    return best


def _ends(message: chat.Message) -> str:
    return keep_ends("\n".join(sources(message)), _QUERY_LENGTH)
