"""Counts messages as one model would."""

from typing import NamedTuple

from context_service.notes import Count, Note, note_of
from pleat.chat.v1 import chat_pb2 as chat
from pleat.models.calibration import Scale
from pleat.tokens import Size, Tokenizer


class Item(NamedTuple):
    """A message on its way to the model, with the index of the request's message behind it."""

    origin: int
    message: chat.Message
    note: Note

    @classmethod
    def of(cls, origin: int, message: chat.Message) -> "Item":
        return cls(origin, message, note_of(message, origin))


class Meter:
    """A text of several windows can never be sent, so its count stops early, as an estimate."""

    def __init__(self, tokenizer: Tokenizer, scale: Scale, window: int) -> None:
        self.scale = scale
        self._tokenizer = tokenizer
        self._enough = scale.most_tokens_in(window)

    def known(self, note: Note) -> Size | None:
        count = note.count
        if count is None or count.tokenizer is not self._tokenizer:
            return None
        stopped_too_soon = count.exact_up_to < min(self._enough, count.size.tokens)
        return None if stopped_too_soon else count.size

    def size(self, item: Item) -> Size:
        size = self.known(item.note)
        if size is None:
            size = self._tokenizer.message_size(item.message, self._enough)
            item.note.count = Count(size, self._tokenizer, self._enough)
        return size

    def cost(self, item: Item) -> int:
        return self.scale.weigh(self.size(item))

    def text_cost(self, text: str) -> int:
        return self.scale.weigh(self._tokenizer.size(text))
