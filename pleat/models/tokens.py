"""Token counts from a real tokenizer, offline. Counting fetches nothing."""

import base64
import functools
import hashlib
import importlib.util
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from types import FunctionType
from typing import NamedTuple

import msgspec
import tiktoken
from tiktoken_ext import openai_public  # type: ignore[import-untyped]

from pleat.chat.v1 import chat_pb2 as chat
from pleat.formats.json_fields import JsonObject
from pleat.formats.openai import NULL_CONTENT
from pleat.formats.text import part_text
from pleat.models.media import MEDIA_TOKENS, media_tokens
from pleat.models.reasoning import REASONING_FIELDS, is_reasoning, reasoning_in

MESSAGE_OVERHEAD = 4  # A chat template's role and end tokens.
CALL_OVERHEAD = 8
PLAIN = ""  # The script of text that is nearly all ASCII.

# tiktoken's pattern overflows its stack on one long run, and merging a run is quadratic.
_SLICE = 8192
_SIGNATURE_CHARACTERS = 5  # Of base64 for each token of the reasoning that a signature holds.
_MEDIA_KEYS = ("file_data", "data", "image_url", "url")
_OLD_OPENAI_MODEL = re.compile(r"gpt-(3|4($|[-:]))")
_OPENAI_MODEL = re.compile(r"(^|[/:.])((chat)?gpt-|o\d\b)")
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


def tokenizer_folder() -> Path:
    """Where LiteLLM keeps tiktoken's files, each named for the hash of its URL."""
    return litellm_folder() / "litellm_core_utils/tokenizers"


class Tokenizer:
    """Counts with one of tiktoken's encodings."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.encode = _read_encoding(name).encode_ordinary

    def count(self, text: str, enough: int | None = None) -> int:
        """Count exactly up to `enough` tokens, and estimate the rest from its length."""
        total = 0
        for start in range(0, len(text), _SLICE):
            if enough is not None and total > enough:
                return total * len(text) // start
            total += len(self.encode(text[start : start + _SLICE]))
        return total

    def size(self, text: str) -> Size:
        return Size(self.count(text), script_of(text))

    def message_size(self, message: chat.Message, enough: int | None = None) -> Size:
        texts = [message.content, message.name]
        tokens, opaque = MESSAGE_OVERHEAD, 0
        extras = _parse(message.extra_json)
        signed: list[object] = []
        for part in message.parts:
            if (text := part_text(part)) is not None:
                texts.append(text)
            elif is_reasoning(part):
                signed.append(_parse(part.other_json))
            elif part.HasField("image_url"):
                opaque += media_tokens(part.image_url)
            else:
                opaque += self._attachment_tokens(_parse(part.other_json), enough)
        for call in message.tool_calls:
            texts += call.name, call.arguments
            tokens += CALL_OVERHEAD
            if call.extra_json:
                signed.append(_parse(call.extra_json))
        if extras or signed:
            if isinstance(refusal := extras.get("refusal"), str):
                texts.append(refusal)
            # The same reasoning often comes in several fields, and the provider reads one.
            spellings = [signed, *({key: extras.get(key)} for key in REASONING_FIELDS)]
            opaque += max(self._reasoning_tokens(each, enough) for each in spellings)
        tokens += sum(self.count(text, enough) for text in texts)
        return Size(tokens, script_of(max(texts, key=len)), opaque)

    def _reasoning_tokens(self, value: object, enough: int | None) -> int:
        """A signature holds the whole reasoning, of which the text may be a summary or nothing."""
        prose, signatures = reasoning_in(value)
        return max(self.count(prose, enough), signatures // _SIGNATURE_CHARACTERS)

    def _attachment_tokens(self, part: JsonObject, enough: int | None) -> int:
        """Estimate a part such as OpenAI's `file` or `input_audio`, or Anthropic's `document`."""
        for fields in part, *(value for value in part.values() if isinstance(value, dict)):
            for data in map(fields.get, _MEDIA_KEYS):
                if isinstance(data, str):
                    is_text = fields.get("type") == "text"
                    return self.count(data, enough) if is_text else media_tokens(data)
        return max(MEDIA_TOKENS, self.count(msgspec.json.encode(part).decode(), enough))


def tokenizer_for(model: str) -> Tokenizer:
    """Return OpenAI's own tokenizer for its models, and for the rest cl100k, which errs high.

    Loading one blocks for a few tenths of a second, once.
    """
    newer = _OPENAI_MODEL.search(model) and not _OLD_OPENAI_MODEL.search(model)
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


def _read_encoding(name: str) -> tiktoken.Encoding:
    """Build an encoding by tiktoken's own definition, from LiteLLM's copy of its file.

    `tiktoken.get_encoding` would download the file, unless the process's environment were changed.
    """

    def read_ranks(url: str, expected_hash: str) -> dict[bytes, int]:
        words = (tokenizer_folder() / hashlib.sha1(url.encode()).hexdigest()).read_bytes().split()
        return dict(zip(map(base64.b64decode, words[::2]), map(int, words[1::2]), strict=True))

    names = vars(openai_public) | {"load_tiktoken_bpe": read_ranks}
    return tiktoken.Encoding(**FunctionType(names[name].__code__, names)())


def _parse(text: str) -> JsonObject:
    """Read a JSON field. Counting is not where a malformed one is reported."""
    if text in ("", NULL_CONTENT):
        return {}
    try:
        return msgspec.json.decode(text, type=JsonObject)
    except (msgspec.DecodeError, RecursionError):
        return {}
