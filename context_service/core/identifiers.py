"""Finds the words in a text that must be repeated exactly: ids, codes, paths, URLs and dates."""

import re

MAX_LENGTH = 240

_SEPARATORS = str.maketrans(dict.fromkeys("\"'`<>{}|", " "))
_JSON_START = re.compile(r'[\[{]\s*["\[{]')
_CODE_POINT = re.compile(r"\\u([0-9a-fA-F]{4})")
_JSON_KEY = re.compile(r'"[a-z_]{1,40}":')
_SPACED_PATH = re.compile(r'"((?:~?/|[A-Z]:\\)[^"\s]{1,120} [^"\n]{0,120}\.\w{1,5})"')
# Chinese and Japanese put no space before an id, so their characters are not part of one.
_LETTER = r"A-Za-z0-9_\u00c0-\u052f"
_ENDING = (
    r"\.(py|[jt]sx?|go|rs|java|rb|[ch]|cpp|cs|php|sh|sql|md|txt|json|ya?ml|toml|ini|cfg|xml|html"
    r"|css|csv|log|pdf|png|jpe?g|docx|xlsx|zip|com|org|net|io)\b"
)
_MAY_BE_EXACT = re.compile(rf"[0-9/@\\]|{_ENDING}|[A-Z][A-Z]{{5}}")
_MAY_BE_NAME = re.compile(r"[0-9/@\\._-]|[A-Z][A-Z]")
_CANDIDATE = re.compile(
    rf"""
      (?<![a-z]) [a-z][a-z0-9+]{{1,20}}:// [^\s\\\]\u3000-\u303f\uff00-\uffef]++
    | (?<![A-Za-z]) [A-Za-z]:\\ [^\s:,;()\]]++
    | [{_LETTER}/.~@#] (?: [{_LETTER}/.~@+%-]
                         | (?<=/) [\[(] [\w.]{{1,40}} [\])]    # a route's folder, such as /[id]
                         | (?<=T\d\d): | (?<=T\d\d:\d\d):      # a timestamp's colons
                       )++
    """,
    re.VERBOSE,
)
_EXACT = re.compile(
    rf"""
      .*(://|:\\).+ | .+@.+\..+                               # a URL, Windows path or email address
    | [~.]*/.*\w.* | .*\w/.*(/|\.\w).* | [\w.-]+{_ENDING}     # a path or a file's name
    | \+?\d[\d/-]{{4,}} | \#\d+ | v?\d+(\.\d+){{2,}}          # a date, a number or a version
    | (?!\d+(st|nd|rd|th|[ap]m|-[a-z]+)$|[\d-]+T\d)           # not 21st, 3-day or a timestamp,
      (?=.*\d)(?=.*[A-Za-z]).{{4,}}                           # but any other letters with digits
    | [A-Z]{{6}}                                              # a booking code
    """,
    re.VERBOSE,
)
_NAME = re.compile(r"[A-Z][A-Z_-]{2,}|\w+[_/][\w/-]+|\d{4}|[\d-]+T[\d:.+Z-]+|[a-z]+(-[a-z]+){2,}")


def readable(text: str) -> str:
    """JSON with its escapes undone, so that `\\n` does not join two words."""
    if "\\" not in text or not _JSON_START.match(text):
        return text
    pieces = text.split("\\\\")
    for escape, meaning in (("\\n", "\n"), ("\\t", " "), ("\\r", " "), ('\\"', '"'), ("\\/", "/")):
        pieces = [piece.replace(escape, meaning) for piece in pieces]
    return "\\".join(_CODE_POINT.sub(_character, piece) for piece in pieces)


def _character(escape: re.Match[str]) -> str:
    code = int(escape[1], 16)
    return " " if 0xD800 <= code <= 0xDFFF else chr(code)


def identifiers(text: str, *, names: bool = True) -> dict[str, bool]:
    """Each identifier in order, with whether its shape leaves no doubt that it is one.

    The doubtful `names` (`JFK`, `basic_economy`) are most of the work, as code is full of them.
    """
    # Most words are plain or repeated, and dropping those first is far cheaper than a pattern.
    words = dict.fromkeys(_JSON_KEY.sub(" ", text).translate(_SEPARATORS).split())
    unusual = " ".join(filter((_MAY_BE_NAME if names else _MAY_BE_EXACT).search, words))
    found = dict.fromkeys(_SPACED_PATH.findall(text), True)
    for candidate in dict.fromkeys(_CANDIDATE.findall(unusual)):
        word = _without_punctuation(candidate)
        if not 3 <= len(word) <= MAX_LENGTH or (word.isalpha() and not word.isupper()):
            continue
        if _EXACT.fullmatch(word):
            found[word] = True
        elif names and _NAME.fullmatch(word):
            found[word] = False
    return found


def _without_punctuation(word: str) -> str:
    # A URL may end in a bracket that it opened.
    word = word.rstrip(".,;:!?*-")
    if not word.endswith(")"):
        return word
    brackets = len(word) - len(word.rstrip(")"))
    unopened = min(brackets, word.count(")") - word.count("("))
    return word[:-unopened].rstrip(".,") if unopened > 0 else word
