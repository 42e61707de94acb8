"""Digests that recognise the same name, fact or message. They are stored, so they never change."""

import hashlib
import re
import unicodedata

_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")


def normalised(text: str) -> str:
    """Return the text without the differences that no reader would mind: case, width, spacing."""
    return " ".join(unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).casefold().split())


def name_key(name: str) -> bytes:
    return digest(normalised(re.sub("[_-]", " ", name)))


def fact_key(name: str, value: str) -> bytes:
    return digest(name_key(name), normalised(value).rstrip(".。"))


def digest(*parts: str | bytes) -> bytes:
    hasher = hashlib.sha256()
    for part in parts:
        data = part.encode() if isinstance(part, str) else part
        hasher.update(len(data).to_bytes(8) + data)
    return hasher.digest()[:16]
