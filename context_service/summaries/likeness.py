"""Tells a summary from an apology or an error, by what it has in common with its text.

Any sentence shares a few words with a long chat. A summary shares more than that: the chat's main
subjects, or words that are rare in any text, or a great many words.
"""

import math
from collections import Counter
from collections.abc import Sequence

from pleat.models.tokens import tokenizer_for
from pleat.text.ranking import terms

# An answer may repeat the words of the request for it, whether or not it is a summary.
_ASKED = frozenset(terms("user assistant summary summarize chat conversation goal facts ask"))
_LEAST_SHARED = 0.3  # Of a short answer's terms.
# How much of each kind of evidence is enough by itself:
_SUBJECTS, _RARE_BITS, _MANY = 0.5, 5, 16
_COMMON_BITS = 13  # A tokenizer numbers its tokens by frequency, and the first 2**13 are common.


def is_summary(answer: str, previous: str, turns: Sequence[str]) -> bool:
    """Whether the answer could be a summary of the previous summary and these turns."""
    earlier = set(terms(previous)) - _ASKED
    spread = Counter(term for text in (previous, *turns) for term in set(terms(text)) - _ASKED)
    said = set(terms(answer)) - _ASKED
    shared = said & spread.keys()
    if not shared or len(shared) < min(max(_LEAST_SHARED * len(said), 2), 3 * _MANY, len(spread)):
        return bool(said and not spread)  # Such as a chat of images alone.

    # A short line that the assistant has itself said in the chat is a reply, such as its apology.
    line = answer.strip(" .!。").casefold()
    replies = (text.casefold() for text in turns if text.startswith("assistant"))
    if len(shared) < _MANY // 2 and any(line in reply for reply in replies):
        return False

    most = sum(count for _, count in spread.most_common(len(said)))
    subjects = sum(spread[term] for term in shared) / most
    words = {word.strip(".,;:!?()[]*'\"") for word in answer.split() if word.isascii()}
    rare = sum(_rarity(word) for word in words if shared.intersection(terms(word)))
    evidence = subjects / _SUBJECTS + (rare / _RARE_BITS) ** 2 + (len(shared) / _MANY) ** 2
    # More is at stake when it would replace a summary of which it keeps nothing.
    return evidence >= (2 if earlier and earlier.isdisjoint(shared) else 1)


def _rarity(word: str) -> float:
    rarest = max(tokenizer_for("").encode(f" {word}"))
    return max(0.0, math.log2(rarest + 1) - _COMMON_BITS)
