"""Finds what the transcript says for a proposal. Code quotes it, never the model."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from distill_service.distiller import Proposal
from distill_service.transcript import Transcript, Turn
from distill_service.wording import plain, sentences, terms
from pleat.distill.v1 import distill_pb2 as pb

_MAX_QUOTES = 4
_MAX_QUOTE = 1000
_MAX_SEARCHED = 50_000  # Characters of one message that the model was not shown.
# Words that a model adds when it restates a fact. No negation is among them.
_FILLER = terms(
    "a an the i my me we our user they their he his she her it is am are was be has have had do "
    "does to of in on at for and or with as from that like love enjoy prefer named called"
)
_NO = re.compile(r"\W*(?:(?:no|nope|not|never|non|não|nein|nee|нет)\b|不|没|いいえ|아니)")
_QUESTION_MARKS = ("?", "？", "؟")


@dataclass(frozen=True)
class Support:
    """`sources` are the user's turns on which the proposal rests."""

    sources: list[Turn]
    quotes: list[pb.Evidence]
    grounded: bool


class Finder:
    """Searches one part, and the messages that the model cites. Blocks."""

    def __init__(self, transcript: Transcript, shown: Sequence[Turn]) -> None:
        self._transcript = transcript
        self._shown: dict[int, list[str]] = {}
        for piece in shown:
            self._shown.setdefault(piece.index, []).append(piece.text)
        self._terms = functools.cache(terms)

    def support(self, proposal: Proposal) -> Support | None:
        """None unless the proposal cites a message of the user, or has its value in one."""
        wanted = _wanted(proposal)
        turns = self._transcript.turns
        cited = [turns[i] for i in dict.fromkeys(proposal.turns or ()) if i in turns]
        searched = {turn.index: turn for turn in [*cited, *map(turns.__getitem__, self._shown)]}
        said = [t for t in searched.values() if t.by_user and self._holds(self._text(t), wanted)]
        if said:
            return Support(said, self._quotes(said, wanted), grounded=True)
        by_user = [turn for turn in cited if turn.by_user]
        for turn in by_user:
            if turn.question and self._confirms(turn, turn.question, wanted):
                return Support([turn], self._quotes([turn.question, turn], wanted), grounded=True)
        if not by_user or self._only_in_system_prompt(by_user, wanted):
            return None
        quoted = sorted(cited, key=lambda turn: not turn.by_user)
        return Support(by_user, self._quotes(quoted, wanted | terms(proposal.name)), grounded=False)

    def _text(self, turn: Turn) -> str:
        pieces = self._shown.get(turn.index)
        shown = "".join(pieces) if pieces else turn.text[:_MAX_SEARCHED]
        return turn.text if len(turn.text) <= _MAX_SEARCHED else shown

    def _holds(self, text: str, wanted: set[str]) -> bool:
        return bool(wanted) and wanted <= self._terms(text)

    def _confirms(self, answer: Turn, question: Turn, wanted: set[str]) -> bool:
        asked = [s for s in sentences(question.text[-_MAX_QUOTE:]) if s.endswith(_QUESTION_MARKS)]
        return self._holds(" ".join(asked), wanted) and not _NO.match(plain(answer.text[:100]))

    def _only_in_system_prompt(self, cited: list[Turn], wanted: set[str]) -> bool:
        """A greeting that answers no question is no evidence for what the operator wrote."""
        for turn in cited:
            answers = turn.question and turn.question.text.rstrip().endswith(_QUESTION_MARKS)
            if answers or len(self._terms(self._text(turn))) > 2:
                return False
        texts = self._transcript.system_texts[:_MAX_QUOTES]
        return any(self._holds(text[:_MAX_SEARCHED], wanted) for text in texts)

    def _quotes(self, turns: list[Turn], wanted: set[str]) -> list[pb.Evidence]:
        quotes = [
            pb.Evidence(index=turn.index, role=turn.role, quote=quote)
            for turn in turns[:_MAX_QUOTES]
            for quote in self._best_sentences(self._text(turn), wanted)
        ]
        return sorted(quotes[:_MAX_QUOTES], key=lambda evidence: evidence.index)

    def _best_sentences(self, text: str, wanted: set[str]) -> list[str]:
        """The fewest sentences that hold the wanted terms, or else the first."""
        candidates = [window for sentence in sentences(text) for window in _windows(sentence)]
        missing, chosen = wanted & self._terms(text), list[str]()
        while candidates and len(chosen) < _MAX_QUOTES:
            best = max(candidates, key=lambda sentence: len(missing & self._terms(sentence)))
            if chosen and not missing & self._terms(best):
                break
            chosen.append(best)
            missing -= self._terms(best)
        return sorted(chosen, key=candidates.index)


def _wanted(proposal: Proposal) -> set[str]:
    """The terms that a message must have to hold the value."""
    every = terms(proposal.value)
    return (every - _FILLER - terms(proposal.name)) or (every - _FILLER) or every


def _windows(sentence: str) -> list[str]:
    """Text with no sentence breaks is quoted in overlapping stretches."""
    step = _MAX_QUOTE // 2
    return [sentence[i : i + _MAX_QUOTE] for i in range(0, max(1, len(sentence) - step), step)]
