"""Counts messages as one model would."""

from msgspec import Struct

from context_service import effort
from context_service.notes import Count, Note, note_of
from pleat.chat.v1 import chat_pb2 as chat
from pleat.models.calibration import Scale
from pleat.models.tokens import Size, Tokenizer


class Item(Struct, frozen=True, gc=False):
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

    def size(self, item: Item) -> Size:
        if count := item.note.count:
            size, tokenizer, exact_up_to = count
            whole = exact_up_to >= self._enough or exact_up_to >= size.tokens
            if whole and tokenizer is self._tokenizer:
                return size
        effort.expect(characters=item.message.ByteSize())
        size = self._tokenizer.message_size(item.message, self._enough)
        item.note.count = Count(size, self._tokenizer, self._enough)
        return size

    def cost(self, item: Item) -> int:
        return self.scale.weigh(self.size(item))

    def text_cost(self, text: str) -> int:
        effort.expect(characters=len(text))
        return self.scale.weigh(self._tokenizer.size(text))
