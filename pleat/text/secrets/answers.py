"""Finds the secret in a reply to a question such as "What is your password?"."""

import re
from collections.abc import Iterator
from itertools import islice

import re2

from pleat.text.secrets import rules, words

_SECRET = rf"(?i){words.PASSWORD}|(?:{words.PIN})\b|{words.SEED}|api[_ -]?key|(?:api|access) token"
_names_a_secret = re2.compile(_SECRET.encode()).search
_READ = 600  # How much of a question's end, and of a reply's start, is read.

_SENTENCE = re.compile(r"(?:[^.!?？。\n]|\n(?=\s{0,4}(?:[-*•]|\d)|\n)|(?<=\d)\.)+[?？]?")
_REQUEST = re.compile(
    r"(?i)[?？:：]$|\b(?:enter|type|provide|give|send|share|tell|paste|confirm|need|please|here|is$"
    r"|ingres|introdu|digit|inform|saisi|entre[zr]|indiqu|geben|введите|укажите)|请|請|ください|주세요"
)
_WARNING = re.compile(r"(?i)(?:never|not|n['’]t)(?: \w+)? (?:share|give|send|tell|ask|need|enter)")
# These ask about a password, so a plain word in reply is not one.
_ABOUT = re.compile(
    r"(?i)\W*(?:did|do|does|have|has|is|are|was|when|where|why|how|should)\b"
    r"(?! you (?:have|know|remember))"
)
_ASKS_FOR_A_NAME = re.compile(r"(?i)user|login|e-?mail|name|account")

_GREETING = re.compile(r"(?i)\s*(?:(?:sure|ok|okay|yes|yeah|yep|oh|um|well|hmm|thanks)\b\W+)*")
_LEAD_IN = re.compile(
    r"(?i)(?:\b(?:(?:it|that|mine|one)(?:['’]?s| is| was| should be| would be)|here(?:['’]s| is)"
    r"|try|es ist|lautet|es|é|c['’]est|это)[:,]?|:)\s+|是"
)
_first_value = re2.compile(rules.VALUE.encode()).match
_MIXED_WORD = re.compile(r"(?<![!-~])(?=[!-~]*\d)(?=[!-~]*[A-Za-z])[!-~]{6,}")
_NOT_A_PASSWORD = re.compile(r"@.*\.[a-z]{2}|://|^\d+[a-z]{2}$")  # An address, a link, "1500km".


def question_in(text: str) -> str:
    """Return the sentence with which a message asks for a secret or announces one, or ""."""
    ending = text[-_READ:]
    if not _names_a_secret(ending.encode(errors="replace")):
        return ""
    for sentence in map(str.strip, reversed(_SENTENCE.findall(ending))):
        asks = _REQUEST.search(sentence) and not _WARNING.search(sentence)
        if asks and _names_a_secret(sentence.encode(errors="replace")):
            return sentence
    return ""


def secrets_answering(question: str, reply: str) -> list[str]:
    """Return the secrets that the reply gives."""
    reply = reply[:_READ]
    found: list[str] = []
    if re.search(f"(?i){words.SEED}", question):
        found += rules.seed_phrase(rules.Candidate("", after=reply))
    found += _opening(question, _GREETING.sub("", reply, count=1), introduced=False)
    for lead_in in islice(_LEAD_IN.finditer(reply), 4):
        found = found or [*_opening(question, reply[lead_in.end() :], introduced=True)]
    if not found or _ASKS_FOR_A_NAME.search(question):
        for match in _MIXED_WORD.finditer(reply[:200]):
            is_reference = re.search(f"(?i){words.NOT_A_CARD}$", reply[: match.start()][-40:])
            if not (is_reference or _NOT_A_PASSWORD.search(match[0])):
                found.append(match[0].strip("\"'`().,;:?"))
    return [secret for secret in found if secret]


def secrets_named_by(remark: str, earlier: str) -> list[str]:
    """Return the earlier message if it is one mixed word, and the remark calls it a secret."""
    names_one = len(remark) < 60 and _names_a_secret(remark.encode(errors="replace"))
    word = earlier.strip()
    return (
        [word]
        if names_one and _MIXED_WORD.fullmatch(word) and not _NOT_A_PASSWORD.search(word)
        else []
    )


def _opening(question: str, text: str, *, introduced: bool) -> Iterator[str]:
    """Yield the secret with which the text opens.

    Unless words such as "it's" have introduced it, a plain word must stand alone.
    """
    if not (match := _first_value(text.encode(errors="replace"))):
        return
    value = text[: len(match.string[: match.end()].decode())]
    if (digits := value.rstrip(".,!")).isdecimal() and len(digits) >= 3:
        cue = "pin" if "pin" in question.lower() else ""
        secrets = rules.pin(rules.Candidate(digits, cue, before=question))
    else:
        secrets = rules.password(rules.Candidate(value, after=text[len(value) :]))
    for secret in secrets:
        runs_on = not introduced and re.match(r",? \S|:", text.partition(secret)[2])
        is_reply = secret.split()[0].rstrip("!").lower() in words.REPLIES or _ABOUT.match(question)
        is_prose = (runs_on or is_reply) and re.sub("[ '’!]", "", secret).isalpha()
        if not (is_prose or _NOT_A_PASSWORD.search(secret)):
            yield secret
