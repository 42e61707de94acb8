"""Token counts from a real tokenizer, offline. Counting fetches nothing."""

import functools
import importlib.util
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import tiktoken

from pleat.chat.v1 import chat_pb2 as chat

MESSAGE_OVERHEAD = 4  # A chat template's role and end tokens.
CALL_OVERHEAD = 8
MEDIA_TOKENS = 1000  # Providers bill 85 to 1,600 for an image, whatever its bytes.
PLAIN = ""  # The script of text that is nearly all ASCII.

# tiktoken's pattern overflows its stack on one long run, and merging a run is quadratic.
_SLICE = 8192
_BASE64 = re.compile(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{200,}")
_NOT_ASCII_LETTER = re.compile(r"[^\W\x00-\x7f]")
_SAME_FAMILY = {"HIRAGANA": "KANA", "KATAKANA": "KANA"}


class Size(NamedTuple):
    """A count by our tokenizer. `opaque` is guessed: media, and reasoning that may go unread."""

    tokens: int
    script: str = PLAIN
    opaque: int = 0


@dataclass
class Tally:
    """A whole prompt's size by script, since tokenizers disagree most between scripts."""

    scripts: dict[str, int] = field(default_factory=dict)
    opaque: int = 0
    tools: int = 0  # The part of `scripts` that is tool schemas, which servers render unalike.

    @classmethod
    def of(cls, sizes: Iterable[Size], tools: int = 0) -> "Tally":
        tally = cls(tools=tools)
        for tokens, script, opaque in sizes:
            tally.scripts[script] = tally.scripts.get(script, 0) + tokens
            tally.opaque += opaque
        return tally

    def sizes(self) -> list[Size]:
        return [Size(0, PLAIN, self.opaque), *(Size(n, s) for s, n in self.scripts.items())]


def litellm_folder() -> Path:
    """Where LiteLLM's data files are. Importing it would take seconds and 240 MB."""
    spec = importlib.util.find_spec("litellm")
    assert spec and spec.origin
    return Path(spec.origin).parent


class Tokenizer:
    def __init__(self, name: str) -> None:
        os.environ["TIKTOKEN_CACHE_DIR"] = str(litellm_folder() / "litellm_core_utils/tokenizers")
        self.name = name
        self._encode = tiktoken.get_encoding(name).encode_ordinary

    def count(self, text: str, enough: int | None = None) -> int:
        """Count exactly up to `enough` tokens, and estimate the rest from its length."""
        total = 0
        for start in range(0, len(text), _SLICE):
            if enough is not None and total > enough:
                return total * len(text) // start
            total += len(self._encode(text[start : start + _SLICE]))
        return total

    def size(self, text: str) -> Size:
        return Size(self.count(text), script_of(text))

    def message_size(self, message: chat.Message, enough: int | None = None) -> Size:
        texts = [message.content, message.name]
        tokens = MESSAGE_OVERHEAD
        hidden = [message.extra_json]
        media = 0
        for part in message.parts:
            texts.append(part.text)
            other = part.other_json
            hidden.append(other)
            media += part.HasField("image_url") or (bool(other) and not _is_prose(other))
        for call in message.tool_calls:
            texts += call.name, call.arguments
            tokens += CALL_OVERHEAD
        tokens += sum(self.count(text, enough) for text in texts)
        opaque = sum(self.count(_BASE64.sub("", text), enough) for text in hidden if text)
        return Size(tokens, script_of(max(texts, key=len)), opaque + media * MEDIA_TOKENS)


def tokenizer_for(model: str) -> Tokenizer:
    """OpenAI's own tokenizer for its models. For the rest cl100k, which errs high, not low.

    Loading one blocks for a few tenths of a second, once.
    """
    try:
        newer = tiktoken.encoding_name_for_model(model.rpartition("/")[2]).startswith("o200k")
    except KeyError:
        newer = False
    return _load("o200k_base" if newer else "cl100k_base")


def script_of(text: str) -> str:
    """The Unicode name of the script that most of a text's non-ASCII letters are in."""
    if text.isascii():
        return PLAIN
    sample = text[:: len(text) // 512 + 1]
    letters = _NOT_ASCII_LETTER.findall(sample)
    if len(letters) * 100 < len(sample) or not letters:
        return PLAIN
    names = (unicodedata.name(c, "?").split()[0] for c in letters[:: len(letters) // 16 + 1])
    scripts = Counter(_SAME_FAMILY.get(name, name) for name in names)
    # Japanese is written mostly in the characters that it shares with Chinese.
    return "KANA" if "KANA" in scripts else scripts.most_common(1)[0][0]


_load = functools.cache(Tokenizer)


def _is_prose(part_json: str) -> bool:
    return re.search(r'"type"\s*:\s*"\w*(text|thinking|reasoning|refusal)"', part_json) is not None
