"""What every insert has: a place, a share of the room and a way to shrink."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple

from context_service.core.checkpoint import Layout
from context_service.core.fit import Fit
from context_service.core.transcript import Item


class Place(Enum):
    PREFIX = "prefix"  # After the system message. It may change only at a step.
    REQUEST = "request"  # In the user's last message. It may change with that message.
    END = "end"  # In the prompt's last message. It may change on every turn.


class Block(NamedTuple):
    """An insert's text for one prompt, and the list fields of `FitReport` that it fills."""

    text: str = ""
    report: Mapping[str, Sequence[Any]] = {}


class Insert:
    """One is made for each attempt. `shown` holds the messages that the prompt has so far."""

    name = ""  # Its key in `Layout.inserts`, if it chooses anything at a step.
    place = Place.PREFIX

    def __init__(self, fit: Fit) -> None:
        self.fit = fit

    def share(self, layout: Layout) -> int:
        """Return the tokens that a step keeps free for it."""
        return 0

    def choose(self, layout: Layout, shown: Sequence[Item], tokens: int) -> Sequence[Any]:
        """Choose, at a step, what to send in `tokens` until the next. The layout stores it."""
        return ()

    def block(self, layout: Layout, shown: Sequence[Item], tokens: int) -> Block:
        """Return this turn's block. Outside the prefix, it must shrink to `tokens`."""
        raise NotImplementedError
