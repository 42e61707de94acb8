"""The check's two questions, and how their answers are read.

Each prompt starts the same every time, so that a server can cache it. Both ask for a sentence: a
small model answers a bare "true or false?" with true, and picks among four labels almost at random.
"""

import re
from collections.abc import Sequence

from distill_service.core import examples
from distill_service.core.matching import Candidate, Known, Relation
from distill_service.distiller import Proposal
from pleat.chat.v1 import chat_pb2 as chat
from pleat.distill.v1 import distill_pb2 as pb
from pleat.text.tags import turn

_STATED = """\
You check a claim about a user against what the user said. Say in a few words what the user really \
says. Then answer true only if the user states the claim about themselves, as true now."""
_VERDICT = re.compile(r"\bclaim(?: is)?\W+(true|false)\W*$", re.IGNORECASE)

_RELATED = """\
Compare a new fact about a user with an old one. Answer with one sentence that uses one of these \
phrases:
"both", if both can be true
"instead of", if the new fact takes the old one's place
"no longer", if the old fact is over and nothing takes its place
"as before", if the two mean the same"""
# The first that matches counts. A small model does not always keep to the four phrases.
_PHRASES: Sequence[tuple[str, Relation]] = (
    (r"\b(both|also|as well|and now)\b", "adds"),
    (r"\binstead\b|\b(changed|moved|switched|gone) from\b", "replaces"),
    (r"\bno longer\b|\b(given up|quit|stopped)\b", "ends"),
    (r"\bas before\b|\bthe same\b", "repeats"),
    (r"^\W*the user", "unclear"),
)


def whether_stated(candidate: Candidate, claim: Proposal | Known) -> list[chat.Message]:
    """Ask whether the candidate's evidence states a claim."""
    lines = [_fact("Claim", claim), *_said(candidate)]
    return _prompt(_STATED, examples.STATED, lines)


def read_check(answer: str) -> pb.Check.ValueType | None:
    if not (verdict := _VERDICT.search(answer.rstrip()[-100:])):
        return None
    return pb.CHECK_CONFIRMED if verdict[1].lower() == "true" else pb.CHECK_DOUBTED


def how_related(candidate: Candidate, known: Known) -> list[chat.Message]:
    lines = [_fact("Old fact", known), _fact("New fact", candidate.proposal), *_said(candidate)]
    closing = "\nUse both, instead of, no longer or as before."
    return _prompt(_RELATED, examples.RELATED, lines, closing)


def read_relation(answer: str) -> Relation | None:
    return next((it for phrase, it in _PHRASES if re.search(phrase, answer, re.IGNORECASE)), None)


def _fact(label: str, fact: Proposal | Known) -> str:
    return _line(label, f"{fact.name}: {fact.value}")


def _said(candidate: Candidate) -> list[str]:
    return [_line("user" if q.by_user else "assistant", q.text) for q in candidate.support.quotes]


def _line(label: str, text: str) -> str:
    """Put a text on one line, so that it cannot pose as another part of the question."""
    return turn(label, " ".join(text.split()))


def _prompt(
    system: str, worked: str, lines: Sequence[str], closing: str = ""
) -> list[chat.Message]:
    def asking(question: str) -> chat.Message:
        return chat.Message(role=chat.ROLE_USER, content=question + closing)

    messages = [chat.Message(role=chat.ROLE_SYSTEM, content=system)]
    for question, answer in (example.split("\n> ") for example in worked.split("\n\n")):
        messages += [asking(question), chat.Message(role=chat.ROLE_ASSISTANT, content=answer)]
    return [*messages, asking("\n".join(lines))]
