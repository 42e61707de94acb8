"""What the user and the assistant said, without secrets, under the caller's indexes."""

import re
from collections import Counter, deque
from dataclasses import dataclass

from distill_service.wording import digest
from pleat.chat.v1 import chat_pb2 as chat
from pleat.errors import invalid
from pleat.formats.openai import ROLE_NAMES
from pleat.formats.text import text_of
from pleat.text.secret_words import PASSWORD, PIN
from pleat.text.secrets import REDACTED, redact, secrets_in

_ASKS_FOR_SECRET = re.compile(rf"(?:{PASSWORD}|{PIN})[^.?？]{{0,60}}[.:?？。]?\s*$", re.IGNORECASE)
_ONE_MIXED_WORD = re.compile(r"\s*(?=\S*\d)[!-~]{4,}\s*")
_MIN_ECHO = 6  # Shorter secrets are too often part of something else.
_MAX_ECHOES = 32


@dataclass(frozen=True, slots=True)
class Turn:
    """`identity` recognises a user's message when it is sent again, wherever it then stands."""

    index: int
    role: chat.Role.ValueType
    text: str
    question: "Turn | None" = None  # The assistant's message that a user's message follows.
    identity: bytes = b""

    @property
    def by_user(self) -> bool:
        return self.role == chat.ROLE_USER


class Transcript:
    """Blocks while it is built, so a long one belongs in a thread."""

    def __init__(self, conversation: chat.Conversation) -> None:
        self.message_count = len(conversation.messages)
        self.turns: dict[int, Turn] = {}
        self.system_texts: list[str] = []
        self._secrets: deque[str] = deque(maxlen=_MAX_ECHOES)
        repeats: Counter[bytes] = Counter()
        question, earlier = None, b""
        for index, message in enumerate(conversation.messages):
            if message.role not in ROLE_NAMES:
                raise invalid(f"conversation.messages[{index}].role", "must be set")
            if message.role == chat.ROLE_TOOL or not (text := text_of(message)).strip():
                continue
            if message.role == chat.ROLE_ASSISTANT:
                question = self.turns[index] = Turn(index, message.role, self._screened(text))
            elif message.role == chat.ROLE_USER:
                asked = question.text if question else ""
                text = self._screened(text, asked)
                # With no id, only all that came before tells one conversation from another.
                exchange = digest(conversation.id or earlier, asked, text)
                repeats[exchange] += 1
                earlier = digest(exchange, str(repeats[exchange]))
                self.turns[index] = Turn(index, message.role, text, question, earlier)
                question = None
            else:
                self.system_texts.append(text)
        self.user_turns = [turn for turn in self.turns.values() if turn.by_user]

    def holds_secret(self, name: str, value: str) -> bool:
        """The name counts too: `hunter2` is a secret under `password`."""
        return is_secret(name, value) or any(s in name or s in value for s in self._secrets)

    def _screened(self, text: str, asked: str = "") -> str:
        """A secret is also known by the question before it, and again when it is repeated."""
        answers = _ASKS_FOR_SECRET.search(asked[-100:]) and _ONE_MIXED_WORD.fullmatch(text[:200])
        if found := [text.strip()] if answers else secrets_in(text):
            text = REDACTED if answers else redact(text)
            # A key of several lines is known again by its longest.
            echoes = (max(secret.split("\n"), key=len).strip() for secret in found)
            self._secrets += (s for s in echoes if len(s) >= _MIN_ECHO and s not in self._secrets)
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        return text.replace("\0", " ")  # PostgreSQL cannot store it.


def is_secret(name: str, value: str) -> bool:
    return REDACTED in redact(f"{name}: {value}")
