"""What the user and the assistant said, without secrets, under the caller's indexes."""

import re
from collections import Counter
from dataclasses import dataclass

from distill_service.core.keys import digest
from pleat.chat.v1 import chat_pb2 as chat
from pleat.errors import invalid
from pleat.formats.openai import ROLE_NAMES
from pleat.formats.text import speaker, text_of
from pleat.text.secrets import Redactor
from pleat.text.tags import turn

# A caller may send back a prompt that Pleat fitted. Its facts and summary are not the user's words.
_PLEAT_BLOCK = re.compile(r"<pleat_\w++[^<>]*+>(?:[^<]++|<(?!/?pleat_))*+</pleat_\w++>\s*")
_MAX_SPEAKER = 64


@dataclass(frozen=True, slots=True)
class Turn:
    """A message of the user or the assistant, or a piece of one."""

    index: int
    role: chat.Role.ValueType
    text: str
    speaker: str = ""  # The message's `name`.
    question: "Turn | None" = None  # The assistant's message that a user's message follows.
    identity: bytes = b""  # Recognises a user's message when it is sent again, at any index.

    @property
    def by_user(self) -> bool:
        return self.role == chat.ROLE_USER

    @property
    def line(self) -> str:
        """The turn as a model is shown it."""
        label = speaker(chat.Message(role=self.role, name=self.speaker))
        return turn(f"[{self.index}] {label}", self.text)


class Transcript:
    """The turns of a conversation. Building one takes time in proportion to its length."""

    def __init__(self, conversation: chat.Conversation) -> None:
        self.message_count = len(conversation.messages)
        self.turns: dict[int, Turn] = {}
        self.system_texts: list[str] = []
        self.redactor = Redactor()
        repeats: Counter[bytes] = Counter()
        question, earlier = None, b""
        for index, message in enumerate(conversation.messages):
            if message.role not in ROLE_NAMES:
                raise invalid(f"conversation.messages[{index}].role", "must be set")
            text = self.redactor.read(message, _PLEAT_BLOCK.sub("", text_of(message)))
            if message.role == chat.ROLE_TOOL or not text.strip():
                continue
            text, name = (_storable(each) for each in (text, self._name(message)))
            if message.role == chat.ROLE_ASSISTANT:
                question = self.turns[index] = Turn(index, message.role, text, name)
            elif message.role == chat.ROLE_USER:
                # With no id, only all that came before tells one conversation from another.
                exchange = digest(
                    conversation.id or earlier, question.text if question else "", text
                )
                repeats[exchange] += 1
                earlier = digest(exchange, str(repeats[exchange]))
                self.turns[index] = Turn(index, message.role, text, name, question, earlier)
                question = None
            else:
                self.system_texts.append(text)
        self.user_turns = [turn for turn in self.turns.values() if turn.by_user]
        speakers = {turn.speaker for turn in self.user_turns}
        # Among several speakers, the user is the one with no name or with the scope's.
        self.others = speakers - {"", conversation.scope.user} if len(speakers) > 1 else set()

    def _name(self, message: chat.Message) -> str:
        return message.name and self.redactor.redact(message.name)[:_MAX_SPEAKER]


def _storable(text: str) -> str:
    return text.replace("\0", " ")  # PostgreSQL cannot store it.
