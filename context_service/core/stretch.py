"""A run of messages that is ready to send, with its totals, so that runs can be added up."""

from dataclasses import dataclass, field

from context_service.core.transcript import Item
from pleat.context.v1 import context_pb2 as context
from pleat.models.tokens import Size, Tally

Repairs = list[tuple[context.RepairKind.ValueType, int]]  # Each with the index that needed it.


@dataclass(frozen=True)
class Stretch:
    items: list[Item] = field(default_factory=list)
    repairs: Repairs = field(default_factory=list)
    shortened: list[int] = field(default_factory=list)  # Positions.
    sizes: list[Size] = field(default_factory=list)
    images: int = 0
    bytes: int = 0

    def __add__(self, other: "Stretch") -> "Stretch":
        return Stretch(
            self.items + other.items,
            self.repairs + other.repairs,
            self.shortened + other.shortened,
            Tally.of(self.sizes + other.sizes).sizes(),
            self.images + other.images,
            self.bytes + other.bytes,
        )


@dataclass(frozen=True)
class Settled:
    """A prompt's history up to its last reply, whose repairs no later message can change.

    The next turn renders only what follows, if it has the same `key` and the same messages.
    """

    key: object = None
    given: list[Item] = field(default_factory=list)  # With that reply.
    stretch: Stretch = field(default_factory=Stretch)
