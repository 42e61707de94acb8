"""Finds the secret in a reply to a question such as "What is your password?"."""

import re
from collections.abc import Iterator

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
_WARNING = re.compile(r"(?i)\b(?:never|not|don['’]t)\b")
# These ask about a password, so a plain word in reply is not one.
_ABOUT = re.compile(r"(?i)\W*(?:did|do|does|have|has|is|are|was|when|where|why|how|should|would)\b")
_LEAD_IN = re.compile(
    r"(?i)\s*(?:(?:sure|ok(?:ay)?|yes|yeah|yep|oh|um+|well|hmm+|right|sorry|thanks)\b[,.!:]*\s+)*"
    r"(?:i (?:think|believe) )?(?P<says>(?:(?:it|that|mine|the \w+ one)"
    r"(?:['’]?s| is| was| should be| would be)|here(?:['’]s| is| it is| you go)|try|use"
    r"|es|é|c['’]est|это)\b[:,]?\s+|就?是)?"
)
_first_value = re2.compile(rules.VALUE.encode()).match
_MIXED_WORD = re.compile(r"(?<![!-~])(?=[!-~]*\d)(?=[!-~]*[A-Za-z])[!-~]{6,}")
_NOT_A_PASSWORD = re.compile(r"@.*\.[a-z]{2}|://|^\d+[a-z]{2,}$")
_ASKS_FOR_A_NAME = re.compile(r"(?i)user|login|e-?mail|name|account")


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


def secrets_answering(question: str, reply: str) -> Iterator[str]:
    """Yield the secrets that the reply gives."""
    reply = reply[:_READ]
    if re.search(f"(?i){words.SEED}", question):
        yield from rules.seed_phrase(rules.Candidate("", after=reply))
    opening = list(_opening_secret(question, reply))
    yield from opening
    if not opening or _ASKS_FOR_A_NAME.search(question):
        for match in _MIXED_WORD.finditer(reply[:200]):
            is_reference = re.search(f"(?i){words.NOT_A_CARD}$", reply[: match.start()][-40:])
            if not (is_reference or _NOT_A_PASSWORD.search(match[0])):
                yield match[0].strip("\"'`().,;:?")


def _opening_secret(question: str, reply: str) -> Iterator[str]:
    """Yield the secret with which the reply opens, alone or after words such as "it's"."""
    lead_in = _LEAD_IN.match(reply)
    assert lead_in  # All of it is optional.
    if not (match := _first_value(reply[lead_in.end() :].encode(errors="replace"))):
        return
    value = match.string[: match.end()].decode()
    after = reply[lead_in.end() + len(value) :]
    for secret in rules.password(rules.Candidate(value, after=after)):
        rest = (value + after).partition(secret)[2]
        stands_out = lead_in["says"] or not re.match(r",? [a-z]", rest)
        if secret.isdecimal() and stands_out:
            yield from rules.pin(
                rules.Candidate(secret, "pin" * ("pin" in question.lower()), question)
            )
        elif secret.replace(" ", "").replace("'", "").rstrip("!").isalpha():
            is_reply = secret.split()[0].rstrip("!").lower() in words.REPLIES
            if stands_out and not is_reply and not _ABOUT.match(question):
                yield secret
        elif not (secret.isdecimal() or _NOT_A_PASSWORD.search(secret)):
            yield secret
