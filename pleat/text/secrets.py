"""Takes secrets out of text: keys, tokens, card numbers and stated passwords.

A secret is known by its issuer's format or by the words before it, never by looking random:
hashes, ids and booking codes look random too. RE2 finds candidates in one linear pass, without
holding the GIL, and each rule's judge then says which part of a candidate is secret.
"""

import re
from collections.abc import Callable, Iterator
from itertools import takewhile

import re2

from pleat.chat.v1 import chat_pb2 as chat
from pleat.text import secret_words as words

REDACTED = "[secret]"

_START = r"(?:\b|\\[nrt])"  # JSON text spells a line break with a letter.
_QUOTE = r"""\\*["'`]"""
_QUOTED = r"""\\*"(?:[^"\\\n]|\\[^"\n])+\\*"|'[^'\n]+'|`[^`\n]+`"""
_QUOTED += r"|[“‘«„「][^‘«„「”’»“」\n]+[”’»“」]"
_BARE = r"""(?:[^\s"`\\\x{2e80}-\x{ffef}]|\\[^\s"nrt])+"""  # Chinese sets no space after it.
_VALUE = rf"({_QUOTED}|{_BARE})"
_PHRASE = rf"{_VALUE}((?: [a-z]+\b){{0,7}})"
_KEY_LINES = r"(?:(?:\s|\\+[nr])*(?:[A-Za-z0-9+/=]{16,}|(?:Proc-Type|DEK-Info): [\w,-]+))+"
_PRIVATE = r"[A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"
_DIGIT, _GAP = "[0-9０-９]", r"(?:[ .\xa0\x{3000}–-]| - )"
_ISSUED = "|".join(
    [
        r"(?:sk|xai|pplx|nvapi)-[\w-]{16,}",  # OpenAI, Anthropic and their likes
        r"(?:[sr]k_(?:live|test)|whsec|github_pat|lsv2_[ps][tk])_\w{10,}",
        r"(?:gh[pousr]|hf|gsk|r8|npm|do[opr]_v1|shp(?:at|ca|pa|ss)|lin_api|ntn)_[A-Za-z0-9]{20,}",
        r"(?:gl(?:pat|dt|rt|ptt)-|GOCSPX-|dckr_pat_|pypi-AgE|sq0(?:atp|csp)-|hv[sb]\.)[\w-]{20,}",
        r"(?:xox[abeoprs]|xapp)-[\w-]{10,}",  # Slack
        r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",  # AWS
        r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}",  # Google
        r"SG\.[\w-]{16,}\.[\w-]{16,}|dapi[0-9a-f]{32}|AGE-SECRET-KEY-1\w+",
        r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w.-]*[\w-]",  # JSON web tokens
        r"\d{8,10}:AA[\w-]{33}",  # Telegram
    ]
)

_CARD = re.compile(
    r"(?<!\d)(?=(\d{13,19}|\d{4}(\D+)(?:\d{6}\2\d{4,5}|\d{4}\2\d{4}\2\d{4}))(?!\d)(\2\d{3}\b)?)"
)
_NETWORKS = re.compile(
    r"4(\d{12}|\d{15}|\d{18})|(5[0-8]|2[2-7])\d{14}|3[47]\d{13}|3[0689]\d{12}|(35|6\d)\d{14,17}"
)
_PLACEHOLDER = re.compile(
    r"\[secret.*|[\W_x]*|<.*>|\$?\{.*|\$\(.*|\$[A-Z_]+|%\(?\w+[%)]s?|your[\W_].*", re.IGNORECASE
)
# An expression or a name in source code, where a value would be quoted.
_CODE = re.compile(r"[(\[]*(?:[A-Za-z_][\w.]*[(\[](?:\D.*)?|[a-z_]+(?:\.[A-Za-z_]+)+[,;:)\]}]*)")


def redact(text: str) -> str:
    """The text with `[secret]` in place of each secret."""
    data = text.encode(errors="surrogatepass")
    pieces, done = [], 0
    for start, end in sorted(_spans(data)):
        if start >= done:
            pieces += [data[done:start], REDACTED.encode()]
        done = max(done, end)
    return b"".join([*pieces, data[done:]]).decode(errors="surrogatepass") if pieces else text


class Redactor:
    """Redacts one transcript. It knows the answer to "what is your password?", and later echoes."""

    def __init__(self) -> None:
        self._known: set[str] = set()
        self._asked = False

    def read(self, message: chat.Message, text: str) -> str:
        """Learn the secrets in the text of the next message, and return it without them."""
        found = secrets_in(text)
        if message.role == chat.ROLE_ASSISTANT:
            self._asked = bool(re.search(f"(?i){words.PASSWORD}|{words.PIN}", text[-100:]))
        elif self._asked and re.fullmatch(r"(?=\S*\d)[!-~]{4,200}", text.strip()):
            found.append(text.strip())
        self._known.update(secret for secret in found if len(secret) >= 6)
        return self.redact(text)

    def redact(self, text: str) -> str:
        text = redact(text)
        for secret in self._known:
            text = text.replace(secret, REDACTED)
        return text

    def holds_secret(self, text: str) -> bool:
        return REDACTED in self.redact(text)


def secrets_in(text: str) -> list[str]:
    data = text.encode(errors="surrogatepass")
    return [data[start:end].decode(errors="surrogatepass") for start, end in _spans(data)]


def _spans(data: bytes) -> Iterator[tuple[int, int]]:
    for rule in _ANY.Match(data) or ():  # type: ignore[union-attr] # The stubs say bool.
        pattern, judge = _COMPILED[rule]
        position = 0
        while match := pattern.search(data, position):
            start, position = match.span(1)
            lead = data[match.start() : start].decode(errors="surrogatepass")
            candidate = data[start : match.end(pattern.groups)].decode(errors="surrogatepass")
            for text in judge(candidate, lead):
                secret = text.encode(errors="surrogatepass")
                start = data.index(secret, start)
                yield start, (start := start + len(secret))


def _always(value: str, _lead: str) -> Iterator[str]:
    if not _PLACEHOLDER.fullmatch(value):
        yield value


def _issued(value: str, _lead: str) -> Iterator[str]:
    """`sk-learn-compatible-models` has a key's prefix too."""
    if not re.fullmatch(r"sk(-[a-z]{0,14}|-\d{1,4})+", value):
        yield value


def _cards(digits: str, lead: str) -> Iterator[str]:
    done = 0
    for match in _CARD.finditer(digits) if len(lead) < 2 or lead[0] == "\\" else ():
        for card in (match[1], match[1] + (match[3] or "")):
            number = [int(digit) for digit in card if digit.isdecimal()]
            luhn = sum(number[::-2]) + sum(sum(divmod(2 * n, 10)) for n in number[-2::-2])
            issued = _NETWORKS.fullmatch("".join(map(str, number)))
            if luhn % 10 == 0 and issued and match.start() >= done:
                done = match.start() + len(card)
                yield card


def _token(value: str, _lead: str) -> Iterator[str]:
    """After a word that has other meanings too, only a long, mixed value counts."""
    token = re.split(r"[&,;)\]}]", _unquoted(value) or value)[0].rstrip(".!?")
    mixed = re.search(r"\d|[a-z][A-Z].*[a-z][A-Z].*[a-z][A-Z]|[A-Za-z]{24}", token[:200])
    if len(token) >= 8 and mixed and re.fullmatch(r"[\w+/=.~|:!@#%*-]+", token):
        yield from () if _CODE.fullmatch(token) else _always(token, "")


def _access_token(value: str, lead: str) -> Iterator[str]:
    if not re.match(words.HARMLESS_TOKEN, lead, re.IGNORECASE):
        yield from _token(value, lead)


def _password(value: str, lead: str) -> Iterator[str]:
    """Whatever is said to be the password, unless it is code or a remark about one."""
    if quoted := _unquoted(value):
        yield from _always(quoted, lead)
        return
    first, *rest = value.split(" ")
    if lead.endswith("="):
        first, rest = re.split(r"[&;](?=\w+=)", first)[0], []
    word = first.rstrip(".,;:)]}?…")
    in_env_file = lead.endswith("=") and lead.isupper()
    is_variable = re.fullmatch(rf"[a-z_]*(?:{words.PASSWORD})[a-z_]*", word)
    is_code = lead.rstrip().endswith(("=", ":")) and (is_variable or _CODE.fullmatch(first))
    is_path = "PWD" in lead and word.startswith("/")
    if _PLACEHOLDER.fullmatch(word) or is_path or (is_code and not in_env_file):
        return
    if not re.fullmatch(r"[^\W\d_]+(?:['’-][^\W\d_]+)?!?", word) or in_env_file:
        yield from [word] if len(word) >= 4 else ()
    elif (opening := word.rstrip("!").lower()) not in words.GRAMMAR:
        more = list(takewhile(lambda w: w not in words.GRAMMAR, rest)) if word == first else []
        if len(more) >= 2 and not (words.is_remark(more[0]) or opening.endswith(("ed", "ing"))):
            yield " ".join([word, *more])
        elif len(opening) >= 4 and not words.is_remark(opening):
            yield word


def _mixed_password(value: str, lead: str) -> Iterator[str]:
    """With no word to say that it is the password, it must look like one."""
    if re.search(r"\d", value) and re.match(r"\W?[\w!@#$%^&*-]{6}", value, re.ASCII):
        yield from _password(value, lead)


def _unquoted(value: str) -> str:
    quoted = re.fullmatch(r"""\\*["'`“‘«„「](.*[^\\])\\*["'`”’»“」]""", value)
    return quoted[1].strip() if quoted else ""


_SET = rf"(?:{_QUOTE})?[\]*]{{0,2}}[ \t]*(?::=|=>|[:=：])(?:\*\* )?[ \t]*"
_SAID = rf"(?:{words.OF_WHAT})?(?:{words.IS})[:：]?\s*"

# The groups of a pattern are the candidate. The search goes on after the first of them.
_RULES: list[tuple[str, Callable[[str, str], Iterator[str]]]] = [
    (rf"(-----BEGIN {_PRIVATE}(?:(?:-?[^-])*-----END {_PRIVATE}|{_KEY_LINES}))", _always),
    (rf"Private-Lines: \d+({_KEY_LINES})", _always),
    (rf"{_START}({_ISSUED})", _issued),
    (r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]{20,})", _always),
    (r"""://[^\s:/@"\[]*:([^\s/"]+)@[\w\[]""", _always),
    (r"""\bcurl [^\n]*?(?:-u|--user) ["']?[^\s:]+:([^\s"'\\]+)""", _always),
    (r"(?i)(?:\bbearer|authorization\W+\w+) +([\w+/=.~-]{8,})", _token),
    (
        rf"(?:(?i:{words.NOT_A_CARD})|\d\.|\w/|{_START}|^|[^\w０-９])"
        rf"({_DIGIT}{{13,}}\w*|{_DIGIT}{{4}}(?:{_GAP}{_DIGIT}{{3,}}){{2,}})",
        _cards,
    ),
    (rf"(?i)(?:{words.PIN})(?:{_SET}|{_SAID}| )(?:{_QUOTE})?(\d{{3,8}})\b", _always),
    (rf"(?i)(?:{words.PASSWORD})(?:{_SET}|{_SAID}){_PHRASE}", _password),
    (rf"(?i)(?:{words.PASSWORD})(?: |[:：?]\s+| - ){_VALUE}", _mixed_password),
    (rf"(?i)({_BARE}) (?:is|as) (?:my|the|our) (?:\w+ )?password", _mixed_password),
    (r"(?i)<password>([^<\n]+)</", _always),
    (
        rf"(?i)(?:(?:(?:{words.HARMLESS_TOKEN})[_ -]?)?token|{words.KEY})"
        rf"(?:{_SET}|{_SAID}| ){_VALUE}",
        _access_token,
    ),
]
_COMPILED = [(re2.compile(pattern.encode()), judge) for pattern, judge in _RULES]
_ANY = re2.Set.SearchSet()
for _pattern, _ in _RULES:
    _ANY.Add(_pattern.encode())
_ANY.Compile()
