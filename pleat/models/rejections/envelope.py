"""Finding a server's words in the JSON, stream or page that they came in."""

import html
import re
from dataclasses import dataclass, field
from typing import Any

import msgspec

_HEAD, _TAIL = 1500, 500  # A longer message is quoting something in its middle.
_MAX_VALUES = 2000
_MAX_DEPTH = 12
_PROSE = re.compile(
    r"message|msg|err|detail|description|raw|cause|title|text|exception|body|info|reason|^$", re.I
)
_CODE = re.compile(r"(type|code|status|delay)$", re.I)
_FIGURE = re.compile(r"token|ctx|context|len|limit|max|^(actual|requested)", re.I)
# Where a server repeats the request, or the part of a reply that came before the error.
_ECHOES = {"input", "inputs", "messages", "prompt", "request", "choices", "content", "usage"}
_ECHOES |= {"failed_generation", "flagged_input", "headers", "delta", "output", "instructions"}
# The status of an error that is named in words only, as inside a stream.
_STATUSES = {"invalid_request_error": 400, "BadRequestError": 400, "validation": 422}
_STREAM_LINE = re.compile(r"^(?:data|error): ?(.+)", re.MULTILINE)
_MARKUP = re.compile(r"<[/!]?[a-zA-Z][^<>]{0,200}>")


@dataclass
class Envelope:
    message: str
    codes: str  # Such as `context_length_exceeded`.
    param: str  # The request's field that is at fault.
    figures: str  # Numeric fields such as `n_ctx`, each as a short sentence.
    status: int | None


@dataclass
class _Found:
    prose: dict[str, None] = field(default_factory=dict)
    codes: list[str] = field(default_factory=list)
    figures: list[str] = field(default_factory=list)
    about: str = ""
    status: int | None = None
    values: int = 0

    def visit(self, value: Any, key: str = "", depth: int = 0) -> None:
        self.values += 1
        if self.values > _MAX_VALUES or depth > _MAX_DEPTH:
            return
        if isinstance(value, dict):
            for name, child in value.items():
                if name not in _ECHOES and not (name == "body" and isinstance(child, dict)):
                    self.visit(child, name[:60], depth + 1)
        elif isinstance(value, list):
            for child in value[:_MAX_VALUES]:
                self.visit(child, key, depth + 1)
        elif key in ("param", "loc") and isinstance(value, str):
            if " " in value and len(value) > 40:
                self.prose[value] = None
            elif value.lower() not in ("none", "null"):
                self.about = value[:60]
        elif _CODE.search(key) and isinstance(value, str | int):
            code = str(value)[:100]
            if re.fullmatch(r"[45][0-9][0-9]", code):
                self.status = int(code)
            else:
                self.status = self.status or _STATUSES.get(code)
                self.codes.append(f"retry in {code}" if key.endswith("Delay") else code)
        elif isinstance(value, str) and _PROSE.search(key):
            self._visit_text(value, depth)
        elif type(value) is int and _FIGURE.search(key):
            self.figures.append(f". {key} {value}")

    def _visit_text(self, text: str, depth: int) -> None:
        """Proxies pass the provider's JSON on inside their own message."""
        start, end = text.find("{"), text.rfind("}") + 1
        if 0 <= start < end and (inner := _json(text[start:end])):
            self.prose[text[:start].strip(" [")] = None
            self.visit(inner, "", depth + 1)
            text = text[end:].strip(" ]")
        self.prose[text.strip()] = None


def open_envelope(body: str) -> Envelope:
    body = body.encode(errors="replace").decode("utf-8-sig").strip()
    found = _Found()
    if (whole := _json(body)) is not None:
        found.visit(whole)
    elif lines := _STREAM_LINE.findall(body):
        for line in lines[-3:]:  # An error ends a stream.
            if line.strip() != "[DONE]":
                found.visit(_json(line) or line)
    else:
        found.visit(html.unescape(_MARKUP.sub(" ", body)) if body.startswith("<") else body)
    message = "\n".join(filter(None, found.prose))
    if message and found.about not in message and "token" not in message:
        message = f"{found.about}: {message}"  # A validator's "must be under 4096" needs its field.
    if len(message) > _HEAD + _TAIL:
        message = f"{message[:_HEAD]} … {message[-_TAIL:]}"
    codes, figures = ". ".join(found.codes[:20]), "".join(found.figures[:20])
    return Envelope(message, codes, found.about, figures.replace("_", " ").lower(), found.status)


def _json(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return None
