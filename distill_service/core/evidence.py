"""Finds what the transcript says for a proposal. Code quotes it, never the model."""

import functools
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from distill_service.core.transcript import Transcript, Turn
from distill_service.distiller import Proposal
from pleat.text.ranking import terms

GAP = " … "
FORGOTTEN = "[forgotten]"
_MAX_QUOTED = 3  # Messages of the user, for one proposal.
_MAX_MATCHES = 2  # Sentences of one long message, each quoted with its neighbours.
_MAX_WHOLE = 600  # Characters of a message that is quoted whole.
_MAX_SENTENCE = 300
_MAX_SEARCHED = 50_000  # Characters of one message, beyond those that the model was shown.
_SHORT_ANSWER = 30  # Characters. So short a message means little without its question.
# Words that a model adds when it restates a fact. No negation is among them.
_FILLER = frozenset(terms("user like love enjoy prefer named called"))
_QUESTION_MARKS = ("?", "？", "؟")
_SENTENCE_END = re.compile(
    r"(?:(?<!\b[A-Z])(?<!\b[DMS][rst])(?<!\bMrs)\.|[!?])[\"'”’)]?[ \t]+"
    r"|[。！？।؟][”」]?|\n(?![a-z])"
)


@dataclass(frozen=True)
class Support:
    """What the transcript says for one proposal."""

    sources: list[Turn]  # The user's turns on which it rests.
    quotes: list[Turn]  # The best of them and their questions, in order, each cut to its quote.
    holds_value: bool  # The user's own message has the value's words.
    by_others: bool  # Only other speakers said it.


class Finder:
    """Searches one chunk, and the messages that the model cites."""

    def __init__(self, transcript: Transcript, shown: Sequence[Turn]) -> None:
        self._transcript = transcript
        self._shown: dict[int, list[str]] = {}
        for piece in shown:
            self._shown.setdefault(piece.index, []).append(piece.text)
        self._terms = functools.cache(lambda text: frozenset(terms(text)))

    def support(self, proposal: Proposal, among: Container[int] | None = None) -> Support | None:
        """Return None unless the proposal cites a message of the user, or has its value in one.

        With `among`, only the messages with those indexes count.
        """
        turns, cites = self._transcript.turns, proposal.turns or []
        searched = [
            turns[index]
            for index in dict.fromkeys([*cites, *reversed(self._shown)])
            if index in turns and turns[index].by_user and (among is None or index in among)
        ]
        holding = [turn for turn in searched if self._holds(self._text(turn), proposal)]
        sources = holding or [turn for turn in searched if turn.index in cites]
        if not sources or (not holding and self._only_in_system_prompt(sources, proposal)):
            return None
        own = [turn for turn in sources if turn.speaker not in self._transcript.others]
        quoted = (own or sources)[:_MAX_QUOTED]
        questions = [
            turn.question
            for turn in quoted
            if turn.question
            and (turn.question.index in cites or _asked(turn))
            and (not holding or len(turn.text) <= _SHORT_ANSWER)
        ]
        quotes = [self._quote(turn, proposal) for turn in (*quoted, *questions)]
        # "Pregnant? Me?" has the word only because the question had it.
        stated = bool(holding) and any(not self._holds(_asked(turn), proposal) for turn in own)
        return Support(sources, sorted(quotes, key=lambda turn: turn.index), stated, not own)

    def _text(self, turn: Turn) -> str:
        if len(turn.text) <= _MAX_SEARCHED:
            return turn.text
        shown = "".join(self._shown.get(turn.index) or [turn.text[:_MAX_SEARCHED]])
        return (
            shown if turn.text.startswith(shown) else f"{turn.text[:_MAX_SENTENCE]}{GAP}\n{shown}"
        )

    def _wanted(self, proposal: Proposal) -> frozenset[int]:
        """Return the terms that a text must have to hold the value."""
        every = self._terms(proposal.value)
        return (every - _FILLER - self._terms(proposal.name)) or (every - _FILLER) or every

    def _holds(self, text: str, proposal: Proposal) -> bool:
        if wanted := self._wanted(proposal):
            return wanted <= self._terms(text)
        return bool(_whole_words(proposal.value).search(text))  # Such as the size M.

    def _only_in_system_prompt(self, cited: list[Turn], proposal: Proposal) -> bool:
        """A greeting that answers no question is no evidence for what the operator wrote."""
        if any(_asked(turn) or len(self._terms(self._text(turn))) > 2 for turn in cited):
            return False
        texts = self._transcript.system_texts[:_MAX_QUOTED]
        return any(self._holds(text[:_MAX_SEARCHED], proposal) for text in texts)

    def _quote(self, turn: Turn, proposal: Proposal) -> Turn:
        """Keep a short message whole. Of a long one, keep its ends and what surrounds a match.

        The ends say what a message is: "This is for my mother", "please don't remember that".
        """
        text = self._text(turn)
        if len(text) <= _MAX_WHOLE:
            return replace(turn, text=text.strip())
        sentences = _sentences(text)
        kept = {0, len(sentences) - 1}
        missing = self._wanted(proposal) or self._terms(proposal.name)
        for _ in range(_MAX_MATCHES):
            found = [len(missing & self._terms(sentence)) for sentence in sentences]
            if max(found):
                best = found.index(max(found))
                kept |= {best - 1, best, best + 1}
                missing -= self._terms(sentences[best])
        runs = "".join(each if n in kept else "\0" for n, each in enumerate(sentences)).split("\0")
        return replace(turn, text=GAP.join(run.strip() for run in runs if run.strip()))


def sentence_ends(text: str) -> list[int]:
    return [match.end() for match in _SENTENCE_END.finditer(text)]


def words_to_mask(values: Sequence[str], quotes: Sequence[str]) -> list[re.Pattern[str]]:
    """Return patterns for a forgotten fact: its values, or the quotes that only paraphrase them."""
    patterns = [_whole_words(value) for value in dict.fromkeys(values)]
    paraphrases = [quote for quote in quotes if not any(p.search(quote) for p in patterns)]
    sentences = (
        each for quote in paraphrases for run in quote.split(GAP) for each in _sentences(run)
    )
    # A bare "Yes." says nothing, and other quotes have one of their own.
    return [*(_whole_words(each) for each in sentences if len(terms(each)) > 1), *patterns]


def masked(quote: str, patterns: Sequence[re.Pattern[str]]) -> str:
    for pattern in patterns:
        quote = pattern.sub(FORGOTTEN, quote)
    return quote


def _whole_words(text: str) -> re.Pattern[str]:
    """Match the text in any case and spacing, but not inside a longer word."""
    words = r"\s+".join(map(re.escape, (text.strip().rstrip(".。") or text).split()))
    return re.compile(rf"(?<![a-z0-9])(?<![a-z]['’]){words}(?![a-z0-9])", re.IGNORECASE)


def _sentences(text: str) -> list[str]:
    """Split a text, losing nothing. A very long sentence is cut between words if it has any."""
    bounds = pairwise([0, *sentence_ends(text), len(text)])
    piece = rf"(?s).{{1,{_MAX_SENTENCE}}}(?:\s|\Z)|.{{1,{_MAX_SENTENCE}}}"
    return [each for start, end in bounds for each in re.findall(piece, text[start:end])]


def _asked(answer: Turn) -> str:
    """Return the questions that the assistant asked just before a message of the user."""
    sentences = _sentences(answer.question.text[-_MAX_WHOLE:]) if answer.question else []
    return "".join(each for each in sentences if each.rstrip().endswith(_QUESTION_MARKS))
