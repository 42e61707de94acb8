"""When two texts say the same thing, in any script."""

import hashlib
import re
import unicodedata

# Thai, Lao, Myanmar, Khmer, Japanese and Chinese set no spaces, and Korean joins its particles.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_VOWEL_SIGNS = "\u0900-\u0963\u0966-\u0dff"  # Indic scripts, whose marks are no `\w`.
_TERM = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[{_VOWEL_SIGNS}])+[+#]*)")
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_CONTRACTION = re.compile(r"(?<=\w)['’](?:s|m|re|ve|d|ll)\b")
_SUFFIX = re.compile(r"(?<=[a-z]{3})(?:ing|ed|es|(?<!s)s|e)$")
_SENTENCE_END = re.compile(
    r"(?:(?<!\b[A-Z])(?<!\b[DMS][rst])(?<!\bMrs)\.|[!?])[\"'”’)]?[ \t]+"
    r"|[。！？।؟][”」]?|\n(?![a-z])"
)


def plain(text: str) -> str:
    """Without the differences that no reader would mind: case, width and spacing."""
    return " ".join(unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).casefold().split())


def name_key(name: str) -> bytes:
    return digest(plain(re.sub("[_-]", " ", name)))


def fact_key(name: str, value: str) -> bytes:
    return digest(name_key(name), plain(value).rstrip(".。"))


def digest(*parts: str | bytes) -> bytes:
    hasher = hashlib.sha256()
    for part in parts:
        data = part.encode() if isinstance(part, str) else part
        hasher.update(len(data).to_bytes(8) + data)
    return hasher.digest()[:16]


def terms(text: str) -> set[str]:
    """Words without their English endings. Unspaced scripts give characters and their pairs."""
    found: set[str] = set()
    for run, word in set(_TERM.findall(_spelt_out(plain(text)))):
        found.update(run, map(str.__add__, run, run[1:]))
        if word:
            found.add(_SUFFIX.sub("", word))
    return found


def sentences(text: str) -> list[str]:
    ends = [match.end() for match in _SENTENCE_END.finditer(text)]
    pieces = (text[start:end].strip() for start, end in zip([0, *ends], [*ends, None], strict=True))
    return [piece for piece in pieces if piece]


def _spelt_out(text: str) -> str:
    return _CONTRACTION.sub("", text.replace("n't", " not").replace("n’t", " not"))
