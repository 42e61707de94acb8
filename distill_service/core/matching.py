"""How a proposal stands to what the ledger already has."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, Literal, TypeVar

from distill_service.core.evidence import Finder, Support
from distill_service.core.keys import digest, fact_key, name_key, normalised
from distill_service.core.transcript import Transcript, Turn
from distill_service.distiller import Proposal
from pleat.distill.v1 import distill_pb2 as pb
from pleat.text.ranking import Index, terms

K = TypeVar("K")
Relation = Literal["repeats", "adds", "replaces", "ends", "unclear"]

_MAX_RELATED = 3
_MAX_SHOWN = 150
_SENTENCE = 40  # Characters. A shorter value means something else under another name.

# One thing goes by many names, and "I moved" shares no word with `city`. Names are mostly English,
# since the extraction prompt is.
_SYNONYMS = (
    "city town village country location address residence home hometown live move relocate",
    "job work occupation profession career role employer employment company workplace retire",
    "diet dietary food eat meat vegetarian vegan",
    "allergy allergic intolerance intolerant",
    "health condition illness disease diagnosis medical",
    "pet animal dog cat",
    "family child children kid son daughter",
    "marital relationship partner spouse wife husband married divorced",
    "car vehicle drive",
    "hobby interest pastime",
    "age born birthday birthdate",
    "education school university degree study student",
    "language speak",
)
_SUBJECTS = {term: number for number, words in enumerate(_SYNONYMS) for term in terms(words)}


@dataclass(frozen=True, slots=True)
class Known:
    """A fact's value, a pending proposal or a refusal."""

    standing: Literal["fact", "pending", "refused"]
    seq: int
    key: bytes
    name: str
    value: str
    said_at: int


@dataclass(frozen=True)
class Candidate:
    """An item that passed the filter and has evidence, on its way to the ledger."""

    proposal: Proposal
    support: Support
    related: Sequence[Known] = ()  # What the check compares it with.
    check: pb.Check.ValueType = pb.CHECK_UNSPECIFIED
    repeats: Known | None = None
    replaces: Known | None = None
    retracts: bool = False
    withheld: str | None = None

    @cached_property
    def key(self) -> bytes:
        key = fact_key(self.proposal.name, self.proposal.value)
        return digest(key, "retracts") if self.retracts else key

    @property
    def needs_check(self) -> bool:
        return bool(self.related) or not (self.withheld or self.check)

    @property
    def grounded(self) -> bool:
        return self.check == pb.CHECK_CONFIRMED if self.check else self.support.holds_value

    @property
    def rank(self) -> tuple[bool, bool]:
        """Sorts grounded candidates first, and doubted ones last."""
        return self.check == pb.CHECK_DOUBTED, not self.grounded


class Search(Generic[K]):
    """Ranks facts against a text. Of each fact it holds a key, and hashes of its words."""

    def __init__(self, facts: Iterable[Sequence[Any]]) -> None:
        self.keys: set[K] = set()
        self._in_order: list[K] = []
        self._index = Index()
        self.add(facts)

    def add(self, facts: Iterable[Sequence[Any]]) -> None:
        """Add facts, each given as its key, name and value."""
        for key, name, value in facts:
            if key not in self.keys:
                self.keys.add(key)
                self._in_order.append(key)
                self._index.add(_with_subjects(name) + terms(value))

    @property
    def size(self) -> int:
        return self._index.size

    def best(self, text: str) -> list[K]:
        """Return the keys of the facts that match, best first."""
        return [self._in_order[position] for position in self._index.best(_with_subjects(text))]


class Matcher:
    """Matches one call's proposals with what was known when it began."""

    def __init__(
        self, known: Sequence[Known], transcript: Transcript, unread: Container[int]
    ) -> None:
        self._known = known
        self._by_key = {each.key: each for each in reversed(known)}
        self._refused_sentences = {
            normalised(each.value): each
            for each in known
            if each.standing == "refused" and len(each.value) >= _SENTENCE
        }
        self._search = Search[Known]((each, each.name, each.value) for each in known)
        self._transcript = transcript
        self._unread = unread

    def to_show(self, turns: Sequence[Turn]) -> list[Known]:
        """Return what extraction should know: what these turns touch on, and then the newest."""
        best = self._search.best("\n".join(turn.text for turn in turns if turn.by_user))
        return list(dict.fromkeys([*best[:_MAX_SHOWN], *self._known[:_MAX_SHOWN]]))[:_MAX_SHOWN]

    def screen(
        self, proposals: Iterable[Proposal], shown: Sequence[Turn]
    ) -> tuple[list[Candidate], list[str]]:
        """Return the candidates, best first, and the reasons for which the rest are withheld."""
        finder = Finder(self._transcript, shown)
        results = [self._screen(proposal, finder) for proposal in proposals]
        candidates = [each for each in results if isinstance(each, Candidate)]
        reasons = [each for each in results if isinstance(each, str)]
        return sorted(candidates, key=lambda each: each.rank), reasons

    def _screen(self, proposal: Proposal, finder: Finder) -> Candidate | str:
        name, value = proposal.name, proposal.value
        # The name counts too: `hunter2` is a secret under `password`.
        if self._transcript.redactor.holds_secret(f"{name}: {value}"):
            return "secret"
        if not all(normalised(text) and "\0" not in text for text in (name, value)):
            return "no_evidence"
        same = self._by_key.get(fact_key(name, value))
        same = same or self._refused_sentences.get(normalised(value))
        if same and same.standing == "fact":
            # Extraction restates a fact that a new message may have ended. The check finds out.
            support = finder.support(proposal, among=self._unread)
            if not support or support.by_others:
                return "known"
            return Candidate(proposal, support, [same], withheld="known")
        if not (support := finder.support(proposal)):
            return "no_evidence"
        if same or not any(turn.index in self._unread for turn in support.sources):
            return Candidate(proposal, support, withheld=as_repeat_of(same))
        if support.by_others:
            return Candidate(proposal, support, check=pb.CHECK_DOUBTED)
        best = self._search.best(f"{name} {value}")[:_MAX_RELATED]
        # A fact comes first, since it is what an approval would replace.
        related = sorted(best, key=lambda each: each.standing != "fact")
        return Candidate(proposal, support, related)


def relate(candidate: Candidate, known: Known, relation: Relation, said_at: int) -> Candidate:
    """Apply what the check said of a candidate and a related item. Returns it as it is for none."""
    # What was said earlier corrects nothing that was said later, and a refusal is not a value.
    open_to_change = known.said_at <= said_at and known.standing != "refused"
    # A value cannot take its own place, so a change to a fact that was restated is its end.
    if relation == "replaces" and candidate.key == known.key:
        relation = "ends"
    # With no clear answer the name decides. A reviewer who sees `replaces` can still keep both.
    if relation == "unclear" and candidate.key != known.key:
        relation = (
            "replaces" if name_key(candidate.proposal.name) == name_key(known.name) else "adds"
        )
    if relation == "ends" and open_to_change and known.standing == "fact":
        ended = replace(candidate.proposal, name=known.name, value=known.value)
        check = pb.CHECK_CONFIRMED
        return Candidate(ended, candidate.support, check=check, replaces=known, retracts=True)
    if relation == "repeats":
        return replace(candidate, repeats=known)
    if relation == "replaces" and open_to_change:
        return replace(candidate, replaces=known)
    return candidate


def as_repeat_of(known: Known | None) -> str:
    """Return the reason for which a repeat of this item is withheld."""
    return "refused_before" if known and known.standing == "refused" else "known"


def _with_subjects(text: str) -> list[int]:
    """Return the text's terms, and one more for each that belongs to a group of synonyms."""
    found = terms(text)
    return [*found, *(_SUBJECTS[term] for term in found if term in _SUBJECTS)]
