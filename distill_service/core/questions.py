"""The check's two questions, and how their answers are read.

Each prompt starts the same every time, so a server can cache it. A small model answers a bare
"yes or no?" with yes, so both make it say in a sentence what the user means.
"""

import re
from collections.abc import Sequence

from distill_service.core import examples
from distill_service.core.matching import Candidate, Known, Relation
from pleat.chat.v1 import chat_pb2 as chat
from pleat.distill.v1 import distill_pb2 as pb
from pleat.text.tags import turn

_STATED = """\
You check a claim about a user against what the user said. Say in a few words what the user really \
says. Then answer true only if the user states the claim about themselves, as true now."""
_CHECKS = {"true": pb.CHECK_CONFIRMED, "false": pb.CHECK_DOUBTED}

_RELATED = """\
You keep notes on a user. Compare a new fact with an old one. Say in a few words what is true now. \
Then name an action:
add: both facts can be true
replace: the new fact takes the old one's place
delete: the old fact is over, or is to be forgotten, and nothing takes its place
skip: the two mean the same"""
_RELATIONS: dict[str, Relation] = {
    "add": "adds",
    "replace": "replaces",
    "delete": "ends",
    "skip": "repeats",
}


def whether_stated(candidate: Candidate) -> list[chat.Message]:
    claim = _line("Claim", f"{candidate.proposal.name}: {candidate.proposal.value}")
    return _prompt(_STATED, examples.STATED, [claim, *_said(candidate)])


def read_check(answer: str) -> pb.Check.ValueType | None:
    return _CHECKS.get(_last_word("Claim", answer))


def how_related(candidate: Candidate, known: Known) -> list[chat.Message]:
    old = _line("Old fact", f"{known.name}: {known.value}")
    new = _line("New fact", f"{candidate.proposal.name}: {candidate.proposal.value}")
    return _prompt(_RELATED, examples.RELATED, [old, new, *_said(candidate)])


def read_relation(answer: str) -> Relation | None:
    return _RELATIONS.get(_last_word("Action", answer))


def _last_word(label: str, answer: str) -> str:
    """Return the word that ends an answer, if the label stands before it."""
    found = re.search(rf"\b{label}\W+(\w+)\W*$", answer.rstrip()[-100:], re.IGNORECASE)
    return found[1].lower() if found else ""


def _said(candidate: Candidate) -> list[str]:
    return [_line("user" if q.by_user else "assistant", q.text) for q in candidate.support.quotes]


def _line(label: str, text: str) -> str:
    """Put a text on one line, so that it cannot pose as another part of the question."""
    return turn(label, " ".join(text.split()))


def _prompt(system: str, worked: str, question: Sequence[str]) -> list[chat.Message]:
    messages = [chat.Message(role=chat.ROLE_SYSTEM, content=system)]
    for asked, answer in (example.split("\n> ") for example in worked.split("\n\n")):
        messages.append(chat.Message(role=chat.ROLE_USER, content=asked))
        messages.append(chat.Message(role=chat.ROLE_ASSISTANT, content=answer))
    return [*messages, chat.Message(role=chat.ROLE_USER, content="\n".join(question))]
