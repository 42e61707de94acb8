"""Shows untrusted text so that it cannot move the cursor, hide words or pose as our output."""

import json
import re

from rich.console import Console
from rich.text import Text

from pleat.formats.json_fields import JsonObject

# Control characters, line separators and the overrides of text direction.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

console = Console(markup=False, emoji=False, highlight=False)


def one_line(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], " ".join(text.split()))


def plain(text: str, style: str = "") -> Text:
    return Text(one_line(text), style)


def print_json(result: JsonObject) -> None:
    print(json.dumps(result))  # Unlike msgspec, it escapes every control character.
