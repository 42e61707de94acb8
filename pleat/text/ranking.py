"""Search by words, in any script: text becomes terms, and BM25 ranks documents by them."""

import re
import string
import unicodedata
from array import array
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from operator import add

import numpy as np
import regex
from numpy.typing import NDArray
from Stemmer import Stemmer
from xxhash import xxh32_intdigest

Scores = NDArray[np.float64]

# BM25's usual constants: how soon a repeated term stops counting, and how much length counts.
_K1, _B = 1.2, 0.75
_LONGEST = 3  # Times the mean. Uncapped, a long document among short ones could never match.
_FEW = 4

_NOT_IN_WORDS = (string.punctuation.replace("_", "") + "".join(map(chr, range(32)))).encode()
_TO_SPACES = bytes.maketrans(_NOT_IN_WORDS, b" " * len(_NOT_IN_WORDS))
# Scripts without spaces, and Korean, which joins its particles to the word before.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_RUNS = regex.compile(rf"(?V1)([{_UNSPACED}]+)|([\w--[{_UNSPACED}]]+)")
_HAN = regex.compile(r"\p{Han}")
_NAME_PARTS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_ACCENTS = re.compile("[\u0300-\u036f]")
_ESCAPES = re.compile(r"(?:\\++u[0-9a-fA-F]{4})++|\\++[nrt]?")
_LONGEST_WORD = 48
_STEMMERS = {
    "ARABIC": "arabic",
    "ARMENIAN": "armenian",
    "CYRILLIC": "russian",
    "DEVANAGARI": "hindi",
    "GREEK": "greek",
    "TAMIL": "tamil",
}
# Leaving these out halves an English index. In other languages BM25 gives such words no weight.
_STOP_WORDS = frozenset(
    """a about again all also am an and any are as at be because been being both but by can could
    d did didn do does doesn doing don for from had has have having he her here hers him his how i
    if in into is isn it its just ll m me my of on or our ours please re s she should so some such
    t than that the their them then there these they this those to too us ve very was we were what
    when where which while who whom why will with would you your yours""".split()  # noqa: SIM905
)


def terms(text: str) -> list[int]:
    """Return a 32-bit hash for each of the text's stems, in order."""
    return list(chain.from_iterable(map(_TERMS.__getitem__, _words(text))))


def stems(text: str) -> list[str]:
    """Return the text's distinct stems, in order. Each is `plain`."""
    return list(dict.fromkeys(chain.from_iterable(map(_stems, dict.fromkeys(_words(text))))))


def plain(text: str) -> str:
    """Return the text in lower case, with no accents and no variant forms such as full width."""
    text = _unescaped(text)
    if text.isascii():
        return text.lower()
    letters = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    letters = letters.replace("\u064a", "\u06cc").replace("\u0643", "\u06a9")  # Persian has both.
    return unicodedata.normalize("NFC", letters).lower()


def rank(query: str, texts: Sequence[str]) -> list[int]:
    """Return the indexes of the texts that share a term with the query, best first."""
    index = Index()
    for text in texts:
        index.add(terms(text))
    return index.best(terms(query))


class Index:
    """A BM25 index that grows a document at a time and holds no text. It is not thread-safe.

    A posting is one integer: 32 bits of term, 24 of document and 8 of count. Postings lie in a few
    sorted segments, each at most half as long as the last, so adding seldom sorts the old ones.
    """

    def __init__(self) -> None:
        self._lengths = array("I")
        self._segments: list[NDArray[np.uint64]] = []
        self._sorted = 0  # The number of documents in the segments.
        self._unsorted = array("I")  # The terms of the others.

    def __len__(self) -> int:
        return len(self._lengths)

    @property
    def size(self) -> int:
        """The bytes that it holds."""
        postings = sum(segment.nbytes for segment in self._segments)
        return postings + 4 * (len(self._lengths) + len(self._unsorted))

    def add(self, terms: Sequence[int]) -> int:
        """Add a document and return its number, counting from 0."""
        self._lengths.append(len(terms))
        self._unsorted.extend(terms)
        return len(self._lengths) - 1

    def truncate(self, count: int) -> None:
        """Forget all but the first `count` documents."""
        if count < len(self):
            self._sort()
            self._segments = [each[_documents(each) < count] for each in self._segments]
            del self._lengths[count:]
            self._sorted = count

    def scores(self, query: Mapping[int, float], common: float = 1) -> Scores:
        """Return each document's score for terms with weights. It is 0 where none occurs.

        A term counts for nothing if more than a few documents, and the `common` share, hold it.
        """
        term, postings = self._postings(query)
        documents, counts = _documents(postings), (postings & 0xFF).astype(np.float64)

        holders = np.bincount(term, minlength=len(query))
        rarity = np.log1p((len(self) - holders + 0.5) / (holders + 0.5))
        rarity[holders > max(common * len(self), _FEW)] = 0
        weights = rarity * np.fromiter(query.values(), np.float64, len(query))
        lengths = np.array(self._lengths)
        relative = np.minimum(
            lengths[documents] / max(lengths.sum() / (len(self) or 1), 1), _LONGEST
        )
        damping = _K1 * (1 - _B + _B * relative)
        gains = weights[term] * counts * (_K1 + 1) / (counts + damping)
        return np.bincount(documents, gains, len(self)).astype(np.float64, copy=False)

    def holders(self, query: Collection[int]) -> list[NDArray[np.intp]]:
        """Return the documents that hold each term."""
        term, postings = self._postings(query)
        documents = _documents(postings)[np.argsort(term, kind="stable")]
        return np.split(documents, np.bincount(term, minlength=len(query)).cumsum())[:-1]

    def best(self, query: Iterable[int]) -> list[int]:
        """Return the documents that hold any of the terms, best first. Ties keep their order."""
        scores = self.scores(dict.fromkeys(query, 1.0))
        best: list[int] = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)].tolist()
        return best

    def _postings(self, query: Collection[int]) -> tuple[NDArray[np.intp], NDArray[np.uint64]]:
        self._sort()
        lowest = np.fromiter(query, np.uint64, len(query)) << np.uint64(32)
        found = [_look_up(each, lowest) for each in self._segments or [np.zeros(0, np.uint64)]]
        term, postings = map(np.concatenate, zip(*found, strict=True))
        return term, postings

    def _sort(self) -> None:
        if self._unsorted:
            numbers = np.arange(self._sorted, len(self), dtype=np.uint64) << np.uint64(8)
            postings = np.array(self._unsorted, np.uint64) << np.uint64(32)
            postings |= np.repeat(numbers, self._lengths[self._sorted :])
            segment, counts = np.unique(postings, return_counts=True)
            segment |= np.minimum(counts, 0xFF).astype(np.uint64)
            while self._segments and len(self._segments[-1]) < 2 * len(segment):
                segment = np.sort(np.concatenate([self._segments.pop(), segment]), kind="stable")
            self._segments.append(segment)
        self._sorted, self._unsorted = len(self), array("I")


def _documents(postings: NDArray[np.uint64]) -> NDArray[np.intp]:
    return (postings >> np.uint64(8) & np.uint64(0xFFFFFF)).astype(np.intp)


def _look_up(
    segment: NDArray[np.uint64], lowest: NDArray[np.uint64]
) -> tuple[NDArray[np.intp], NDArray[np.uint64]]:
    """Return the postings of some terms, and for each posting the index of its term."""
    starts = segment.searchsorted(lowest)
    counts = segment.searchsorted(lowest | np.uint64(0xFFFFFFFF), "right") - starts
    term = np.repeat(np.arange(len(lowest)), counts)
    return term, segment[np.arange(len(term)) + (starts - counts.cumsum() + counts)[term]]


def _unescaped(text: str) -> str:
    """Undo JSON's escapes, which hide other scripts and join an `n` to each line's first word."""
    if "\\" not in text or not ('"' in text or "\\u" in text):
        return text
    return _ESCAPES.sub(_meaning, text)


def _meaning(escapes: re.Match[str]) -> str:
    digits = escapes[0].replace("\\", "")
    if digits.startswith("u"):
        return bytes.fromhex(digits.replace("u", "")).decode("utf-16-be", "replace")
    # After a doubled backslash, as in a Windows path, the letter starts a word.
    return " " if (len(escapes[0]) - len(digits)) % 2 else f" {digits}"


def _words(text: str) -> list[bytes]:
    # Splitting bytes is several times faster than a pattern. `_stems` splits what is not ASCII.
    return _unescaped(text).encode(errors="replace").translate(_TO_SPACES).split()


def _stems(word: bytes) -> Iterator[str]:
    if word.isascii():
        yield from _stems_of_spaced(word.decode())
        return
    for unspaced, spaced in _RUNS.findall(unicodedata.normalize("NFKC", word.decode())):
        if spaced:
            yield from _stems_of_spaced(spaced)
        else:
            # Pairs of characters stand in for words, and a Chinese character may be a word alone.
            yield from map(add, unspaced, unspaced[1:])
            yield from _HAN.findall(unspaced) if len(unspaced) > 1 else unspaced


def _stems_of_spaced(word: str) -> Iterator[str]:
    """Stem a word. A name such as `parseHttpDate` or `max_size` also gives its parts' stems."""
    word = word[:_LONGEST_WORD]
    parts = _NAME_PARTS.findall(word) if word.isascii() else []
    # The many parts of a hash or of base64 mean nothing.
    is_name = parts != [word] and (len(parts) <= 2 or 3 * len(parts) <= len(word))
    for each in map(str.lower, [word, *parts] if is_name else [word]):
        if each[-1].isdigit():
            yield each
        elif each not in _STOP_WORDS:
            script = unicodedata.name(each[0], "").partition(" ")[0]
            # A stemmer must not be shared between threads, and making one is cheap.
            yield plain(Stemmer(_STEMMERS.get(script, "english"), 0).stemWord(each) or each)


class _TermCache(dict[bytes, tuple[int, ...]]):
    """Remembers the terms of recent words, since stemming costs 50 times as much as a look-up."""

    def __missing__(self, word: bytes) -> tuple[int, ...]:
        if word.isdigit():  # Numbers are many, and need no stemming.
            return (xxh32_intdigest(word),)
        found = tuple(map(xxh32_intdigest, map(str.encode, _stems(word))))
        if len(word) <= _LONGEST_WORD:
            if len(self) >= 50_000:
                self.clear()
            self[word] = found
        return found


_TERMS = _TermCache()
