"""Tells a summary from an apology or an error, by what it has in common with its text.

Any sentence shares a few words with a long chat. A summary shares more than that: the chat's main
subjects, or words that are rare, or a great many words.
"""

import math
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from functools import cache

import stop_words

from pleat.models.tokens import tokenizer_for
from pleat.text.ranking import stems

# An answer may repeat the words of the request for it, whether or not it is a summary.
_ASKED = "user assistant summary summarize chat conversation goal facts ask"
_ENDINGS = re.compile("[\u3040-\u309f]|[니습세요]")  # Japanese and Korean attach these to any word.
_WORD = re.compile(r"[A-Za-z][\w-]{2,40}|\d{3,40}", re.ASCII)
_IN_A_LANGUAGE = 0.1  # A chat is in a language if this share of its words are its stop words.
_LEAST_SHARED = 0.3  # Of a short answer's terms.
# How much of each kind of evidence is enough by itself:
_SUBJECTS, _RARE_BITS, _MANY = 0.5, 5, 15
_OTHER_SCRIPT_BITS = 0.6  # Its numbers say nothing of words in other scripts.
_COMMON_BITS = 13  # A tokenizer numbers its tokens by frequency, and the first 2**13 are common.


def is_summary(answer: str, previous: str, turns: Sequence[str]) -> bool:
    """Whether the answer could be a summary of the previous summary and these turns."""
    spread = Counter(stem for text in (previous, *turns) for stem in stems(text))
    filler = _filler(spread)
    spread = Counter({stem: count for stem, count in spread.items() if stem not in filler})
    said = set(stems(answer)) - filler
    if not spread:  # Such as a chat of images alone.
        return bool(stems(answer))
    shared = said & spread.keys()
    if len(shared) < min(max(_LEAST_SHARED * len(said), 2), 2 * _MANY, len(spread)):
        return False

    # A short line that the assistant has itself said in the chat is a reply, such as its apology.
    line = answer.strip(" .!。").casefold()
    replies = (text.casefold() for text in turns if text.startswith("assistant"))
    if len(shared) < _MANY // 2 and any(line in reply for reply in replies):
        return False

    most = sum(count for _, count in spread.most_common(len(said)))
    subjects = sum(spread[term] for term in shared) / most
    # The tokenizer knows English best, so in other languages even the usual word looks rare.
    sample = _WORD.findall(" ".join(turns[:: len(turns) // 50 + 1])[:20_000])
    common = max(_COMMON_BITS, statistics.median(map(_bits, sample or ["the"])))
    words = {word for word in _WORD.findall(answer) if not shared.isdisjoint(stems(word))}
    rare = sum(max(0, _bits(word) - common) for word in words)
    rare += _OTHER_SCRIPT_BITS * sum(not stem.isascii() for stem in shared)
    evidence = subjects / _SUBJECTS + (rare / _RARE_BITS) ** 2 + (len(shared) / _MANY) ** 2

    # A summary speaks of the user, where a reply speaks to them.
    evidence *= 3 if "user" in stems(answer) else 1
    # It takes more to believe one that ends in a question, or keeps nothing of the last summary.
    earlier = set(stems(previous)) - filler
    doubtful = answer.endswith(("?", "？")) or (earlier and earlier.isdisjoint(shared))
    return evidence >= (2 if doubtful else 1)


def _filler(spread: Counter[str]) -> set[str]:
    """Return the chat's stems that say nothing about it: the stop words of its languages.

    In a script without spaces a stem is a pair of characters, either of which may be one.
    """
    stops = set(stems(_ASKED))
    for words in _stop_lists():
        counts = [spread[word] for word in words if word in spread]
        if len(counts) >= _MANY // 2 and sum(counts) > _IN_A_LANGUAGE * spread.total():
            stops |= words
    pairs = {stem for stem in spread if len(stem) == 2 and not stem.isascii()}
    stops |= {pair for pair in pairs if not stops.isdisjoint(pair) or _ENDINGS.search(pair)}
    return stops | {stem for stem in spread if len(stem) == 1}


@cache
def _stop_lists() -> list[frozenset[str]]:
    """English is not among them, since `stems` leaves its stop words out."""
    languages = set(stop_words.AVAILABLE_LANGUAGES) - {"english"}
    return [frozenset(stems(" ".join(stop_words.get_stop_words(each)))) for each in languages]


def _bits(word: str) -> float:
    return math.log2(max(tokenizer_for("").encode(f" {word}")) + 1)
