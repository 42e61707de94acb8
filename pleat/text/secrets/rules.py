"""Finds the secrets that one text gives away by itself.

RE2 finds candidates in linear time, without holding the GIL. Each rule's judge then says which
parts of a candidate are secret. Python's `re` can take quadratic time, so a judge gives it only a
bounded piece of text, or a pattern that cannot backtrack.
"""

import re
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import NamedTuple

import re2

from pleat.text.secrets import tables, words
from pleat.text.secrets.issuers import ISSUED, WEBHOOK

Span = tuple[int, int]  # Offsets in UTF-8 bytes.
_LONGEST_WORD = 200  # A longer value after "password" is no remark and no variable's name.


class Candidate(NamedTuple):
    value: str
    cue: str = ""  # The text that the rule matched before the value, such as `password: `.
    before: str = ""  # Some of the text before the cue,
    after: str = ""  # and after the value.


Judge = Callable[[Candidate], Iterator[str]]


def find(data: bytes) -> list[Span]:
    """Return where the secrets are. The spans may overlap."""
    spans: list[Span] = []
    for number in _ANY_RULE.Match(data) or ():  # type: ignore[union-attr] # The stubs say bool.
        if number == len(_COMPILED):
            spans += tables.find(data)
            continue
        pattern, judge = _COMPILED[number]
        end = 0
        while match := pattern.search(data, end):
            cue, (start, end) = match.start(), match.span(1)
            near = data[cue:start], data[max(0, cue - 160) : cue], data[end : end + 600]
            value = data[start:end].decode(errors="surrogatepass")
            candidate = Candidate(value, *[piece.decode(errors="replace") for piece in near])
            for secret in judge(candidate):
                encoded = secret.encode(errors="surrogatepass")
                if (start := data.find(encoded, start, end + 600)) < 0:
                    break
                spans.append((start, start := start + len(encoded)))
            end = max(end, start)
    return spans


def _any_value(found: Candidate) -> Iterator[str]:
    """Yield the value, unless it stands in for a secret, as `${PASSWORD}` does."""
    value = _unquoted(found.value) or found.value
    if not words.is_placeholder(value):
        yield value


def _issued(found: Candidate) -> Iterator[str]:
    """Yield a key, but not a name that starts like one, such as `sk-learn-compatible-models`."""
    pieces = re.split(r"[_.-]", found.value[:_LONGEST_WORD])
    if not all(re.fullmatch(r"[A-Z]?[a-z]{0,14}|v?\d{1,4}", piece) for piece in pieces):
        yield found.value


_CARD = re.compile(
    r"(?<!\d)(?=(\d{13,19}|\d{4}(\D{1,3})(?:\d{6}\2\d{4,5}|\d{4}\2\d{4}\2\d{4}))(?!\d)(\2\d{3}\b)?)"
)
_NETWORKS = re.compile(
    r"4(\d{12}|\d{15}|\d{18})|(5[0-8]|2[2-7])\d{14}|3[47]\d{13}|3[0689]\d{12}|(35|6\d)\d{14,17}"
)
_ASCII_DIGITS = str.maketrans("０１２３４５６７８９", "0123456789", " .\xa0\u3000–-")
_DOUBLED = str.maketrans("0123456789", "0246813579")


def _cards(found: Candidate) -> Iterator[str]:
    """Yield the numbers that a card network could have issued, and whose check digit is right."""
    if len(found.cue) > 1 and found.cue[0] != "\\":  # An order number, a fraction or a path.
        return
    done = 0
    for match in _CARD.finditer(found.value):
        for card in (match[1], match[1] + match[3]) if match[3] else (match[1],):
            number = card.translate(_ASCII_DIGITS)
            if match.start() >= done and _NETWORKS.fullmatch(number):
                luhn = sum(map(int, number[::-2] + number[-2::-2].translate(_DOUBLED)))
                if luhn % 10 == 0:
                    done = match.start() + len(card)
                    yield card


def pin(found: Candidate) -> Iterator[str]:
    """Yield a PIN, unless it is an Indian postal code: six digits in an address."""
    around = f"{found.before}{found.cue} {found.after[:80]}"
    is_postal = (
        re.fullmatch(r"[1-9]\d{5}", found.value)
        and "pin" in found.cue.lower()
        and not words.HAS_A_PIN.search(found.before[-24:] + found.cue)
        and (words.ADDRESS.search(around) or _after_a_place(found))
    )
    if not is_postal:
        yield found.value


def _after_a_place(found: Candidate) -> bool:
    """Tell whether the cue follows names with commas between them: `Aluva, Ernakulam, PIN`."""
    return bool(re.search(r",\s+[A-Z][a-z]+[,\s–-]+$", found.before[-40:]))


# An expression or a name in source code, where a value would be quoted.
_CODE = re.compile(r"[(\[]*(?:[A-Za-z_][\w.]*[(\[](?:\D.*)?|[a-z_]+(?:\.[A-Za-z_]+)+[,;:)\]}]*)")
_MIXED = re.compile(r"\d|[a-z][A-Z](?:[A-Z]*+[a-z]++[A-Z]){2}|[A-Za-z]{24}")


def _token(found: Candidate) -> Iterator[str]:
    """Yield only a long, mixed value, since words such as "token" have other meanings too."""
    token = re.split(r"[&,;)\]}]", _unquoted(found.value) or found.value, maxsplit=1)[0]
    token = token.rstrip(".!?")
    if (
        len(token) >= 8
        and re.fullmatch(r"[\w+/=.~|:!@#%*-]++", token)
        and _MIXED.search(token[:_LONGEST_WORD])
        and not _CODE.fullmatch(token[:_LONGEST_WORD])
        and not words.OPENS_NOTHING.search(found.before[-16:] + found.cue[:5])
    ):
        yield from _any_value(Candidate(token))


_PLAIN_WORD = re.compile(r"[^\W\d_]++(?:['’-][^\W\d_]++)?!?")
_MORE_WORDS = re.compile(r"(?: [a-z]+\b){0,11}")
_PASSWORD_WORD = re.compile(words.PASSWORD)


def password(found: Candidate) -> Iterator[str]:
    """Yield whatever is said to be the password, unless it is code or a remark about one."""
    value, cue = found.value, found.cue
    if _unquoted(value) or len(value) > _LONGEST_WORD:
        yield from _any_value(found)
        return
    assigned, labelled = cue.endswith("="), cue.rstrip("* \t").endswith(("=", ":"))
    if assigned:
        value = re.split(r"[&;](?=\w+=)", value)[0]
    word = value.rstrip(".,;:)]}?…")
    in_env_file = assigned and cue.isupper()
    is_variable = re.fullmatch(r"[a-z_]+", word) and _PASSWORD_WORD.search(word)
    is_code = labelled and not in_env_file and (is_variable or _CODE.fullmatch(value))
    if is_code or words.is_placeholder(word) or ("PWD" in cue and word.startswith("/")):
        return
    if in_env_file or not _PLAIN_WORD.fullmatch(word):
        yield from [word] if len(word) >= 4 else ()
        return
    rest = _MORE_WORDS.findall(found.after[:200])[0] if word == found.value else ""
    starts_a_sentence = labelled and word.istitle() and found.after[:1] == " "
    is_verb = cue.endswith(" to ") and not words.CHANGING.search(found.before[-40:] + cue)
    if not (starts_a_sentence or is_verb):
        yield from _plain_words(word, [] if assigned else rest.split())


def _plain_words(word: str, rest: list[str]) -> Iterator[str]:
    """Yield a word, or a passphrase that opens with it."""
    opening = word.rstrip("!").lower()
    if opening in words.GRAMMAR:
        return
    more = list(takewhile(lambda each: each not in words.GRAMMAR, rest))
    if len(more) >= 2 and not (words.is_remark(more[0]) or opening.endswith(("ed", "ing"))):
        yield " ".join([word, *more])
    elif len(opening) >= 4 and not words.is_remark(opening):
        yield word


def _mixed_password(found: Candidate) -> Iterator[str]:
    """Yield a value that looks like a password, where the cue alone is not enough."""
    if re.search(r"\d", found.value) and re.match(r"\W?[\w!@#$%^&*-]{6}", found.value, re.ASCII):
        yield from password(found)


def _argument(found: Candidate) -> Iterator[str]:
    """Yield a command's argument, which may be any word but another flag or help's `PASSWORD`."""
    is_prose = found.value in words.GRAMMAR or found.value.rstrip(".,") in words.ABOUT_A_FLAG
    if not is_prose and not re.fullmatch(
        r"-.*|[\[<]?[A-Z_]*(?:PASS|PW)[A-Z_]*\W*", found.value[:40]
    ):
        yield from _any_value(found)


_SEED_WORD = rf"(?!(?:{words.NEVER_IN_A_SEED})\b)[A-Za-z]{{3,12}}\b"
_SEED_GAP = r"""(?:\d:|[\s\d,.)"'-]|\\+[nr"]){1,12}+"""
_SEED = re.compile(rf"(?s).{{0,80}}?\b({_SEED_WORD}(?:{_SEED_GAP}{_SEED_WORD}){{11,25}})")


def seed_phrase(found: Candidate) -> Iterator[str]:
    """Yield the list of twelve or more words that follows, however it is laid out."""
    text = found.after.replace("\\n", "  ")  # Of the same length, so that offsets hold.
    match = _SEED.match(text)
    if match and not re.search(r"[a-z]\. [A-Z]", match[1][:80]):  # That would be prose.
        yield found.after[match.start(1) : match.end(1)]


def _unquoted(value: str) -> str:
    """Return what stands between the value's quotes, or "" if it has none."""
    inner = value.lstrip("\\")
    if len(inner) > 2 and inner[0] in "\"'`“‘«„「" and inner[-1] in "\"'`”’»“」":
        return inner[1:-1].rstrip("\\").strip()
    return ""


_START = r"(?:\b|\\[nrt])"  # JSON text spells a line break with a letter.
_QUOTE = r"""\\*["'`]"""
_QUOTED = r"""\\*"(?:[^"\\\n]|\\[^"\n])+\\*"|'[^'\n]+'|`[^`\n]+`"""
_QUOTED += r"|[“‘«„「][^‘«„「”’»“」\n]+[”’»“」]"
_BARE = r"""(?:[^\s"`\\\x{2e80}-\x{ffef}]|\\[^\s"nrt])+"""  # Chinese sets no space after it.
VALUE = rf"({_QUOTED}|{_BARE})"
_SET = rf"(?:{_QUOTE})?[\]*]{{0,2}}[ \t]*(?::=|=>|[:=：])(?:\*\* )?[ \t]*"
_SAID = rf"(?:{words.OF_WHAT})?(?:{words.IS})[:：]?\s*"
_PRIVATE = r"[A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"
_KEY_LINES = r"(?:(?:\s|\\+[nr])*(?:[A-Za-z0-9+/=]{16,}|(?:Proc-Type|DEK-Info): [\w,-]+))+"
_DIGIT, _GAP = "[0-9０-９]", r"(?:[ .\xa0\x{3000}–-]| - )"
_COOKIE = r"""(?:\w{3}, [\w :-]+ GMT|"[^"\n;]+"|[^\s"'`;\\]+)"""
_COMMAND = r"(?:[^\n|;&]|\\\n)*? "  # The rest of one shell command, up to a flag.
_PASSWORD_FLAGS = (
    rf"\b(?:mysql|mariadb|7z[ar]?\b|(?:un)?rar\b){_COMMAND}-p",
    rf"\b(?:sshpass|mongo\w*|(?:docker|podman|buildah|helm registry|az|oc|cf) login){_COMMAND}-p ?",
    rf"\b(?:sqlcmd|bcp|(?:un)?zip|mosquitto_[ps]ub|ipmitool)\b{_COMMAND}-P ?",
    rf"\b(?:redis|valkey)-cli{_COMMAND}-a |\bldap[a-z]+{_COMMAND}-w |\bhtpasswd -\w*b\w* \S+ \S+ ",
    r"--(?:[a-z]+-)?(?:password|passwd|passphrase|pass)[ =]| -(?:[Pp]assword|storepass|keypass) ",
    rf"\b(?:smbclient|rpcclient){_COMMAND}-U ?[^\s%]+%",
    r" -pass(?:in|out)? pass:|ConvertTo-SecureString (?:-String )?",
)

# A pattern's one group is the candidate's value.
_RULES: list[tuple[str, Judge]] = [
    (rf"(-----BEGIN {_PRIVATE}(?:(?:-?[^-])*-----END {_PRIVATE}|{_KEY_LINES}))", _any_value),
    (rf"Private-Lines: \d+({_KEY_LINES})", _any_value),
    (rf"{_START}({ISSUED})", _issued),
    (rf"(?:{WEBHOOK})/([\w/@-]{{20,}})", _any_value),
    (r"""://[^\s:/@"\[]*:([^\s/"]+)@[\w\[]""", _any_value),
    (rf"""\bcurl\b{_COMMAND}(?:-u|--user)[ =]?["']?[^\s:]*:([^\s"'\\]+)""", _any_value),
    (rf"(?:{'|'.join(_PASSWORD_FLAGS)}){VALUE}", _argument),
    (
        r"(?i)(?:identified (?:with \w+ )?by|(?:with|encrypted|login) password) ('[^'\n]+')",
        _any_value,
    ),
    (r"(?i)(?:\bbearer|authorization\W+\w+) +([\w+/=.~-]{8,})", _token),
    (
        rf"""(?:{_START}(?i:cookie){_SET}|(?:--cookie| -b) )(?:{_QUOTE})?"""
        rf"((?:[\w.%-]+=; ?)*[\w.%-]+={_COOKIE}(?:; ?[\w.%-]+(?:={_COOKIE}?)?)*)",
        _any_value,
    ),
    (
        rf"(?:(?i:{words.NOT_A_CARD})|\d\.|\w/|{_START}|^|[^\w０-９])"
        rf"([2-6２-６]{_DIGIT}{{12,}}\w*|{_DIGIT}{{4}}(?:{_GAP}{_DIGIT}{{3,}}){{2,}})",
        _cards,
    ),
    (rf"(?i)(?:{words.PIN})(?:{_SET}|{_SAID}| )(?:{_QUOTE})?(\d{{3,8}})\b", pin),
    (rf"(?i)(?:{words.SEED})(\W)", seed_phrase),
    (rf"(?i)(?:{words.PASSWORD})(?:{_SET}|{_SAID}){VALUE}", password),
    # A name and a value in separate fields, as in a Kubernetes manifest.
    (rf"""(?i)(?:{words.PASSWORD})(?:[\s",']|\\+[n"])+value{_SET}{VALUE}""", password),
    (rf"(?i)(?:{words.PASSWORD})(?: |[:：?]\s+| - ){VALUE}", _mixed_password),
    (
        rf"(?i)\b(?:login|creds|credentials)(?:{_SET}| are | is )[\w.@-]+(?::| ?/ ?){VALUE}",
        _mixed_password,
    ),
    (rf"(?i)({_BARE}) (?:is|as) (?:my|the|our) (?:\w+ )?password", _mixed_password),
    (r"(?i)<password>([^<\n]+)</", _any_value),
    (rf"(?i)(?:{words.KEY})(?:{_SET}|{_SAID}| ){VALUE}", _token),
]
_COMPILED = [(re2.compile(pattern.encode()), judge) for pattern, judge in _RULES]
# One pass tells which rules match at all. For most texts none does.
_options = re2.Options()
_options.max_mem = 32 << 20  # For the states that it caches. With too little it is far slower.
_ANY_RULE = re2.Set.SearchSet(_options)
for _pattern in [*(pattern for pattern, _ in _RULES), tables.HEADING]:
    _ANY_RULE.Add(_pattern.encode())
_ANY_RULE.Compile()
